
#include "graph/dtype_traits.h"
#include "graph/verifier/subject.h"
#include "graph/verifier/verifier.h"

namespace tarry {
namespace {

void require_legal_op(ScalarOp op, DType dtype, const Subject& subject) {
  using enum ScalarOp;
  subject.require(!is_16_bit_float(dtype) || op == Bitcast || op == Where,
                  "16-bit floats are only cast, bitcast or selected");
  subject.require(dtype != DType::Bool || (op != Add && op != Multiply && op != Maximum && op != Minimum),
                  "arithmetic on bools is logic");
}

void verify_legal_apply(const Program& program, const Value& value, const Subject& subject) {
  if (value.op == ScalarOp::Cast) {
    const DType from = program.values[value.operands[0]].dtype;
    return subject.require((!is_16_bit_float(from) && !is_16_bit_float(value.dtype)) ||
                               from == DType::Float32 || value.dtype == DType::Float32,
                           "a 16-bit float is cast only to or from float32");
  }
  require_legal_op(value.op, value.dtype, subject);
  Value::for_each_input(
      value, [&](ValueId input) { require_legal_op(value.op, program.values[input].dtype, subject); });
}

void verify_accumulation(const Value& value, bool is_gemm, const Subject& subject) {
  const auto [dtype, block] = value.accumulation;
  require_legal_op(value.op, value.dtype, subject);
  if (value.op != ScalarOp::Add || !is_float(value.dtype) || is_gemm) {
    subject.require(dtype == value.dtype && block == 0, "only float sums in loops accumulate specially");
  } else if (value.kind == ValueKind::Scan) {
    subject.require(dtype == DType::Float64 && block == 0, "a running float sum is kept in float64");
  } else {
    subject.require(dtype == value.dtype && block > 0, "a float sum is taken in blocks");
  }
}

}  // namespace

void verify_numerics(const Program& program) {
  for (ValueId id = 0; id < std::ssize(program.values); ++id) {
    const Value& value = program.values[id];
    Subject{"value", id}.require(!is_storage_only(value.dtype), "storage-only dtypes are bytes");
    if (value.kind == ValueKind::Apply) verify_legal_apply(program, value, {"value", id});
    if (value.accumulates()) verify_accumulation(value, id == program.gemm.value, {"value", id});
  }
  for (int id = 0; const Store& store : program.stores) {
    const Subject subject{"store", id++};
    if (store.combine != kAssign) require_legal_op(store.combine, program.buffers[store.buffer], subject);
  }
}

}  // namespace tarry
