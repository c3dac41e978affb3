#include "kernels/cpu/jit/ir.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "graph/dtype_traits.h"
#include "kernels/cpu/tuning.h"

namespace tarry::cpu {
namespace {

int bits_of(DType dtype) { return dtype == DType::Bool ? 1 : bit_width(dtype); }
bool is_machine_float(DType dtype) { return is_float(dtype) && !is_16_bit_float(dtype); }
bool is_literal(const Reg& x) { return !x.name.starts_with('%'); }

/// The names of one instruction for floats, signed and unsigned integers.
struct Spellings {
  std::string_view floats;
  std::string_view with_sign;
  std::string_view without_sign;
};

Reg binary(Spellings spellings, const Reg& a, const Reg& b, std::optional<DType> result = std::nullopt) {
  const int lanes = std::max(a.lanes, b.lanes);
  const auto name = is_float(a.dtype)    ? spellings.floats
                    : is_signed(a.dtype) ? spellings.with_sign
                                         : spellings.without_sign;
  const Reg left = splat(a, lanes);
  const Reg right = splat(b, lanes);
  return a.ir->emit(result.value_or(a.dtype), lanes, fmt::format("{} {}, {}", name, typed(left), right.name));
}

Reg cast(std::string_view instruction, const Reg& x, DType dtype) {
  if (type_of(x.dtype) == type_of(dtype)) return {x.ir, x.name, dtype, x.lanes};
  return x.ir->emit(dtype, x.lanes,
                    fmt::format("{} {} to {}", instruction, typed(x), type_of(dtype, x.lanes)));
}

/// Gives all the operands as many lanes as the widest has.
void splat_alike(std::vector<Reg>& operands) {
  const int lanes = std::ranges::max(operands, {}, &Reg::lanes).lanes;
  for (Reg& operand : operands) operand = splat(operand, lanes);
}

}  // namespace

Reg Reg::like(Scalar number) const { return ir->literal(number, dtype); }

Reg Variable::get() const {
  return slot.ir->emit(slot.dtype, slot.lanes,
                       fmt::format("load {}, ptr {}", type_of(slot.dtype, slot.lanes), slot.name));
}
void Variable::set(const Reg& value) const {
  slot.ir->emit(fmt::format("store {}, ptr {}", typed(splat(value, slot.lanes)), slot.name));
}

Reg operator+(const Reg& a, const Reg& b) {
  return a.known && b.known ? a.like(std::plus<std::uint64_t>()(*a.known, *b.known))
                            : binary({"fadd", "add", "add"}, a, b);
}
Reg operator-(const Reg& a, const Reg& b) {
  return a.known && b.known ? a.like(std::minus<std::uint64_t>()(*a.known, *b.known))
                            : binary({"fsub", "sub", "sub"}, a, b);
}
Reg operator*(const Reg& a, const Reg& b) {
  return a.known && b.known ? a.like(std::multiplies<std::uint64_t>()(*a.known, *b.known))
                            : binary({"fmul", "mul", "mul"}, a, b);
}
Reg operator/(const Reg& a, const Reg& b) { return binary({"fdiv", "sdiv", "udiv"}, a, b); }
Reg operator%(const Reg& a, const Reg& b) { return binary({"frem", "srem", "urem"}, a, b); }
Reg operator&(const Reg& a, const Reg& b) {
  return a.known && b.known ? a.like(std::bit_and<std::uint64_t>()(*a.known, *b.known))
                            : binary({"", "and", "and"}, a, b);
}
Reg operator|(const Reg& a, const Reg& b) { return binary({"", "or", "or"}, a, b); }
Reg operator^(const Reg& a, const Reg& b) { return binary({"", "xor", "xor"}, a, b); }
Reg operator<<(const Reg& a, const Reg& b) { return binary({"", "shl", "shl"}, a, b); }
Reg operator>>(const Reg& a, const Reg& b) { return binary({"", "ashr", "lshr"}, a, b); }
Reg operator<(const Reg& a, const Reg& b) {
  if (a.known && b.known) return a.ir->literal(*a.known < *b.known, DType::Bool);
  return binary({"fcmp olt", "icmp slt", "icmp ult"}, a, b, DType::Bool);
}
Reg operator<=(const Reg& a, const Reg& b) {
  return binary({"fcmp ole", "icmp sle", "icmp ule"}, a, b, DType::Bool);
}
Reg operator>(const Reg& a, const Reg& b) { return b < a; }
Reg operator>=(const Reg& a, const Reg& b) { return b <= a; }
Reg equal(const Reg& a, const Reg& b) {
  return binary({"fcmp oeq", "icmp eq", "icmp eq"}, a, b, DType::Bool);
}
Reg is_nan(const Reg& x) { return binary({"fcmp uno", "", ""}, x, x, DType::Bool); }
Reg operator~(const Reg& x) { return x ^ -1; }
Reg operator-(const Reg& x) {
  return is_float(x.dtype) ? x.ir->emit(x.dtype, x.lanes, "fneg " + typed(x)) : x.like(0) - x;
}

Reg select(const Reg& condition, const Reg& yes, const Reg& no) {
  if (condition.known && yes.lanes == no.lanes) return *condition.known != 0 ? yes : no;
  std::vector operands{condition, yes, no};
  splat_alike(operands);
  return yes.ir->emit(
      yes.dtype, operands[0].lanes,
      fmt::format("select {}, {}, {}", typed(operands[0]), typed(operands[1]), typed(operands[2])));
}

Reg any_lane(const Reg& condition) {
  if (condition.lanes == 1) return condition;
  return condition.ir->call(DType::Bool, 1, "llvm.vector.reduce.or." + suffix_of(condition), {condition});
}

Reg intrinsic(std::string_view name, std::vector<Reg> operands) {
  splat_alike(operands);
  const Reg& first = operands.front();
  return first.ir->call(first.dtype, first.lanes, fmt::format("llvm.{}.{}", name, suffix_of(first)),
                        operands);
}

Reg convert(const Reg& x, DType dtype) {
  const bool widens = bits_of(dtype) > bits_of(x.dtype);
  if (is_float(x.dtype) && is_float(dtype)) return cast(widens ? "fpext" : "fptrunc", x, dtype);
  if (is_float(x.dtype)) return cast(is_signed(dtype) ? "fptosi" : "fptoui", x, dtype);
  if (is_float(dtype)) return cast(is_signed(x.dtype) ? "sitofp" : "uitofp", x, dtype);
  return cast(!widens ? "trunc" : is_signed(x.dtype) ? "sext" : "zext", x, dtype);
}

Reg bitcast(const Reg& x, DType dtype) { return cast("bitcast", x, dtype); }

Reg splat(const Reg& x, int lanes) {
  if (x.lanes == lanes) return x;
  if (is_literal(x)) return {x.ir, fmt::format("splat ({})", typed(x)), x.dtype, lanes};
  // LLVM would hoist a splat of bools as narrow integers, and pack each mask that meets it to their width. A
  // comparison it moves back to its use.
  if (x.dtype == DType::Bool && !x.ir->set().has_mask_registers)
    return splat(-convert(x, DType::Int32), lanes) < 0;
  const std::string type = type_of(x.dtype, lanes);
  const Reg first =
      x.ir->emit(x.dtype, lanes, fmt::format("insertelement {} poison, {}, i64 0", type, typed(x)));
  return x.ir->emit(
      x.dtype, lanes,
      fmt::format("shufflevector {}, {} poison, <{} x i32> zeroinitializer", typed(first), type, lanes));
}

Reg pick_lanes(const Reg& a, const Reg& b, std::span<const int> picks) {
  return a.ir->emit(a.dtype, static_cast<int>(picks.size()),
                    fmt::format("shufflevector {}, {}, <{} x i32> <i32 {}>", typed(a), typed(b), picks.size(),
                                fmt::join(picks, ", i32 ")));
}

Reg slice(const Reg& x, int first, int count, int step) {
  if (count == x.lanes && step == 1) return x;
  if (count == 1) return x.ir->emit(x.dtype, 1, fmt::format("extractelement {}, i64 {}", typed(x), first));
  std::vector<int> picks(count);
  for (int lane = 0; lane < count; ++lane) picks[lane] = first + lane * step;
  return pick_lanes(x, x, picks);
}

Reg in_pieces(std::vector<Reg> operands, int lanes,
              const std::function<Reg(const std::vector<Reg>&)>& apply) {
  splat_alike(operands);
  const int total = operands.front().lanes;
  std::vector<int> picks(std::max(total, lanes));
  std::iota(picks.begin(), picks.end(), 0);
  if (total <= lanes) {
    for (int& pick : picks) pick %= total;
    for (Reg& operand : operands) {
      if (total < lanes) operand = total == 1 ? splat(operand, lanes) : pick_lanes(operand, operand, picks);
    }
    return slice(apply(operands), 0, total);
  }
  const auto half = [&](int first) {
    std::vector<Reg> part = operands;
    for (Reg& operand : part) operand = slice(operand, first, total / 2);
    return in_pieces(part, lanes, apply);
  };
  const Reg low = half(0);
  return pick_lanes(low, half(total / 2), picks);
}

std::string type_of(DType dtype, int lanes) {
  const std::string element = !is_machine_float(dtype)  ? fmt::format("i{}", bits_of(dtype))
                              : dtype == DType::Float32 ? "float"
                                                        : "double";
  return lanes == 1 ? element : fmt::format("<{} x {}>", lanes, element);
}

std::string typed(const Reg& x) { return type_of(x.dtype, x.lanes) + ' ' + x.name; }

std::string suffix_of(const Reg& x) {
  return fmt::format("{}{}{}", x.lanes == 1 ? "" : fmt::format("v{}", x.lanes),
                     is_machine_float(x.dtype) ? 'f' : 'i', bits_of(x.dtype));
}

std::string Ir::module() const {
  return fmt::format(
      "{0}{1}\nattributes #0 = {{ nounwind \"min-legal-vector-width\"=\"{2}\" "
      "\"prefer-vector-width\"=\"{2}\" "
      "}}\n",
      functions_, fmt::join(declarations_, "\n"), 8 * set_.vector_bytes);
}

void Ir::function(std::string_view name, const std::function<void()>& body) {
  words_read_.clear();
  body();
  functions_ += fmt::format("define void @{}(ptr %words) #0 {{\nentry:\n{}{}  ret void\n}}\n\n", name,
                            std::exchange(entry_, {}), std::exchange(body_, {}));
}

Reg Ir::word(int position) {
  const Reg word{this, fmt::format("%word{}", position)};
  if (words_read_.insert(position).second) {
    entry_ += fmt::format(
        "  {0}.at = getelementptr i64, ptr %words, i64 {1}\n  {0} = load i64, ptr {0}.at\n"
        "  {0}.ptr = inttoptr i64 {0} to ptr\n",
        word.name, position);
  }
  return word;
}

Pointer Ir::pointer_word(int position) { return {word(position).name + ".ptr"}; }

void Ir::call_entry(const Pointer& entry, const std::vector<Reg>& words) {
  const int count = static_cast<int>(words.size());
  Reg all = splat(literal(0), count);
  for (int position = 0; position < count; ++position) {
    all = emit(all.dtype, count,
               fmt::format("insertelement {}, {}, i64 {}", typed(all), typed(words[position]), position));
  }
  emit(fmt::format("call void {}(ptr {})", entry.name, variable(all).slot.name));
}

Reg Ir::emit(DType dtype, int lanes, std::string_view instruction) {
  Reg result{this, fmt::format("%v{}", names_++), dtype, lanes};
  fmt::format_to(std::back_inserter(body_), "  {} = {}\n", result.name, instruction);
  return result;
}

void Ir::emit(std::string_view instruction) {
  fmt::format_to(std::back_inserter(body_), "  {}\n", instruction);
}

Reg Ir::call(DType dtype, int lanes, std::string_view function, const std::vector<Reg>& operands) {
  std::vector<std::string> types;
  std::vector<std::string> arguments;
  for (const Reg& operand : operands) {
    types.push_back(type_of(operand.dtype, operand.lanes));
    arguments.push_back(typed(operand));
  }
  declare(fmt::format("declare {} @{}({}) nounwind willreturn memory(none)", type_of(dtype, lanes), function,
                      fmt::join(types, ", ")));
  return emit(dtype, lanes,
              fmt::format("call {} @{}({})", type_of(dtype, lanes), function, fmt::join(arguments, ", ")));
}

Reg Ir::literal(Scalar number, DType dtype) {
  const std::uint64_t bits = number.bits_as(dtype);
  if (dtype == DType::Int64 || dtype == DType::Bool) return {this, fmt::to_string(bits), dtype, 1, bits};
  if (!is_machine_float(dtype)) return {this, fmt::to_string(bits), dtype};
  // LLVM spells a float as the bits of the double that equals it.
  return {this,
          fmt::format("0x{:016X}", std::bit_cast<std::uint64_t>(Scalar::from_bits(bits, dtype).to_double())),
          dtype};
}

Reg Ir::vector(std::span<const Scalar> numbers, DType dtype) {
  std::vector<std::string> elements;
  for (const Scalar number : numbers) elements.push_back(typed(literal(number, dtype)));
  return {this, fmt::format("<{}>", fmt::join(elements, ", ")), dtype, static_cast<int>(numbers.size())};
}

Reg Ir::iota(DType dtype, int lanes) {
  return call(dtype, lanes, "llvm.experimental.stepvector." + suffix_of({this, "", dtype, lanes}), {});
}

Variable Ir::variable(const Reg& initial) {
  Variable variable{{this, fmt::format("%slot{}", names_++), initial.dtype, initial.lanes}};
  entry_ += fmt::format("  {} = alloca {}\n", variable.slot.name, type_of(initial.dtype, initial.lanes));
  variable.set(initial);
  return variable;
}

std::string Ir::label() { return fmt::format("b{}", names_++); }

void Ir::begin(const std::string& label) { body_ += label + ":\n"; }

void Ir::branch(const Reg& condition, const std::function<void()>& yes, const std::function<void()>& no) {
  const std::string then = label();
  const std::string after = label();
  const std::string otherwise = no ? label() : after;
  emit(fmt::format("br {}, label %{}, label %{}", typed(condition), then, otherwise));
  begin(then);
  yes();
  emit("br label %" + after);
  if (no) {
    begin(otherwise);
    no();
    emit("br label %" + after);
  }
  begin(after);
}

void Ir::repeat(const std::function<Reg()>& condition, const std::function<void()>& body) {
  const std::string step = label();
  const std::string after = label();
  const auto test = [&] {
    emit(fmt::format("br {}, label %{}, label %{}", typed(condition()), step, after));
  };
  test();
  begin(step);
  body();
  test();
  begin(after);
}

void Ir::count(const Reg& from, const Reg& to, std::int64_t step,
               const std::function<void(const Reg&)>& body) {
  if (from.known && to.known && *to.known - *from.known <= kMostUnrolledSteps * step) {
    for (std::int64_t now = *from.known; now < *to.known; now += step) body(literal(now));
    return;
  }
  const Variable counter = variable(from);
  repeat([&] { return counter.get() < to; },
         [&] {
           const Reg now = counter.get();
           body(now);
           counter.set(now + step);
         });
}

}  // namespace tarry::cpu
