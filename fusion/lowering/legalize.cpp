#include "fusion/lowering/legalize.h"

#include <algorithm>
#include <utility>

#include "fusion/lowering/value_builder.h"
#include "fusion/tuning.h"
#include "graph/dtype_traits.h"

namespace tarry::fusion {
namespace {

/// The floats that back ends convert, but do no arithmetic on.
bool is_narrow(DType dtype) { return is_16_bit_float(dtype); }

DType arithmetic_dtype(DType dtype) { return is_narrow(dtype) ? DType::Float32 : dtype; }

/// A storage-only dtype is only moved and bitcast, so it needs no type of its own.
DType legal_dtype(DType dtype) { return is_storage_only(dtype) ? DType::UInt8 : dtype; }

/// On bools, `+` and `max` are `or`, and `*` and `min` are `and`.
ScalarOp legal_op(ScalarOp op, DType dtype) {
  if (dtype != DType::Bool) return op;
  if (op == ScalarOp::Add || op == ScalarOp::Maximum) return ScalarOp::Or;
  return op == ScalarOp::Multiply || op == ScalarOp::Minimum ? ScalarOp::And : op;
}

/// Makes from one op on narrow floats the legal values that compute it.
class NarrowFloats {
 public:
  explicit NarrowFloats(ValueBuilder& values) : values_(values) {}

  /// Whether `value` computes with them, and does not only move them.
  bool applies_to(const Value& value) const {
    if (value.kind != ValueKind::Apply || value.op == ScalarOp::Bitcast || value.op == ScalarOp::Where)
      return false;
    bool found = is_narrow(value.dtype);
    Value::for_each_input(value, [&](ValueId input) { found |= is_narrow(values_[input].dtype); });
    return found;
  }

  ValueId expand(Value value) {
    if (value.op == ScalarOp::Cast) return cast(value.operands[0], value.dtype);
    if (value.op == ScalarOp::Negative || value.op == ScalarOp::Abs) return change_sign(value);
    const DType dtype = std::exchange(value.dtype, arithmetic_dtype(value.dtype));
    Value::for_each_input(value, [&](ValueId& input) { input = cast(input, DType::Float32); });
    return cast(values_.add(value), dtype);
  }

 private:
  /// By way of float32, and yet rounded as if in one step.
  ValueId cast(ValueId x, DType dtype) {
    if (values_[x].dtype == dtype) return x;
    if (is_narrow(dtype)) x = guard_against_double_rounding(x, dtype);
    return values_.cast(values_.cast(x, DType::Float32), dtype);
  }

  /// Only the sign bit changes, so there is nothing to widen or to round.
  ValueId change_sign(const Value& value) {
    const DType word = bits_dtype(value.dtype);
    const std::uint64_t sign = std::uint64_t{1} << (bit_width(word) - 1);
    const bool clears = value.op == ScalarOp::Abs;
    const ValueId bits = values_.apply(ScalarOp::Bitcast, word, {value.operands[0]});
    const ValueId mask = values_.literal(clears ? sign - 1 : sign, word);
    const ValueId changed = values_.apply(clears ? ScalarOp::And : ScalarOp::Xor, word, {bits, mask});
    return values_.apply(ScalarOp::Bitcast, value.dtype, {changed});
  }

  /// A value that float32 holds exactly, and that rounds to `dtype` as `x` does. The float64 1 + 2^-8 + 2^-30
  /// needs this: float32 would make it 1 + 2^-8, a tie in bfloat16, which then rounds down and not up.
  ValueId guard_against_double_rounding(ValueId x, DType dtype) {
    const DType from = values_[x].dtype;
    const bool fits_float32 = from == DType::Float32 || size_of(from) <= 2;
    // An integer that float32 cannot hold overflows float16, however it is rounded.
    if (fits_float32 || (is_integer(from) && dtype == DType::Float16)) return x;

    constexpr int kFloat64Digits = 53;
    ValueId wide = values_.cast(x, DType::Float64);
    if (is_integer(from) && size_of(from) == 8) {  // Even the cast to float64 may round.
      const ValueId limit =
          values_.cast(values_.literal(std::uint64_t{1} << kFloat64Digits, DType::Int64), DType::Float64);
      const ValueId size = values_.apply(ScalarOp::Abs, DType::Float64, {wide});
      const ValueId is_exact = values_.apply(ScalarOp::Less, DType::Bool, {size, limit});
      const ValueId shortened = values_.cast(round_to_odd(x, 64 - kFloat64Digits), DType::Float64);
      wide = values_.apply(ScalarOp::Where, DType::Float64, {is_exact, wide, shortened});
    }
    // Two more than float16 has, and few enough for those subnormals of float32 that bfloat16 can tell from
    // 0.
    constexpr int kDigits = 13;
    return round_to_odd(wide, kFloat64Digits - kDigits);
  }

  /// Clears the low `count` bits of a 64-bit value, and sets the one above them if any of them was set. A
  /// later rounding to fewer digits then still sees on which side of a tie the value lay (Boldo and
  /// Melquiond, "Emulation of FMA and correctly rounded sums: proved algorithms using rounding to odd").
  ValueId round_to_odd(ValueId x, int count) {
    const auto word = [&](ScalarOp op, ValueId a, ValueId b) {
      return values_.apply(op, DType::UInt64, {a, b});
    };
    const std::uint64_t low = (std::uint64_t{1} << count) - 1;
    const ValueId dropped = values_.literal(low, DType::UInt64);
    const ValueId kept = values_.literal(~low, DType::UInt64);
    const ValueId bits = values_.apply(ScalarOp::Bitcast, DType::UInt64, {x});
    const ValueId carried = word(ScalarOp::Add, word(ScalarOp::And, bits, dropped), dropped);
    const ValueId odd = word(ScalarOp::And, word(ScalarOp::Or, bits, carried), kept);
    return values_.apply(ScalarOp::Bitcast, values_[x].dtype, {odd});
  }

  ValueBuilder& values_;
};

/// Builds the values again in order, each as the legal ones that compute it. Any dtype that back ends lack is
/// expanded here: a complex one would map each old value to two new ones, its real and imaginary parts.
void legalize_dtypes(Step& step) {
  Program& program = step.program;
  const auto is_concerned = [](const Value& value) {
    return is_narrow(value.dtype) || legal_op(value.op, value.dtype) != value.op;
  };
  if (std::ranges::none_of(program.values, is_concerned)) return;

  std::vector<Value> old_values = std::exchange(program.values, {});
  std::vector<ValueId> new_ids;
  const auto renumber = [&](ValueId& id) { id = new_ids[id]; };
  ValueBuilder values(step);
  NarrowFloats narrow_floats(values);
  for (Value& value : old_values) {
    Value::for_each_input(value, renumber);
    value.op = legal_op(value.op, value.dtype);
    new_ids.push_back(narrow_floats.applies_to(value) ? narrow_floats.expand(value) : values.add(value));
  }

  for (Axis& axis : program.axes) renumber(axis.extent);
  for (Store& store : program.stores) {
    renumber(store.offset);
    renumber(store.value);
  }
  if (Gemm& gemm = program.gemm) {
    for (ValueId* const id : {&gemm.value, &gemm.left.value, &gemm.right.value}) renumber(*id);
  }
}

/// A plain float sum drifts as it grows, and at last stalls: in float32, 2^24 + 1 is 2^24.
Accumulation accumulation_for(const Value& value, bool is_gemm) {
  const bool is_float_sum = value.op == ScalarOp::Add && is_float(value.dtype);
  // A tiled GEMM is summed in blocks already, those of its tiling along K.
  if (!is_float_sum || is_gemm) return {.dtype = value.dtype};
  // A scan needs its total at every step, so it cannot wait for the end of a block. It gets more digits.
  if (value.kind == ValueKind::Scan) return {.dtype = DType::Float64};
  return {.dtype = value.dtype, .block = kSumBlock};
}

}  // namespace

void legalize(Step& step) {
  legalize_dtypes(step);

  Program& program = step.program;
  for (ValueId id = 0; id < std::ssize(program.values); ++id) {
    Value& value = program.values[id];
    value.dtype = legal_dtype(value.dtype);
    if (value.accumulates()) value.accumulation = accumulation_for(value, id == program.gemm.value);
  }
  for (DType& dtype : program.buffers) dtype = legal_dtype(dtype);
  for (Store& store : program.stores) store.combine = legal_op(store.combine, program.buffers[store.buffer]);
}

}  // namespace tarry::fusion
