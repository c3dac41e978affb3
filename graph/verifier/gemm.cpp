#include <algorithm>

#include "graph/verifier/subject.h"
#include "graph/verifier/verifier.h"

namespace tarry {
namespace {

void verify_operand(const Program& program, const GemmOperand& operand) {
  const Subject subject{"the GEMM operand at value", operand.value};
  subject.require(is_below(operand.encoded, operand.value + 1), "it has been described");
  const Value& value = program.values[operand.value];
  const Value& encoded = program.values[operand.encoded];
  subject.require(operand.dtype == encoded.dtype, "its dtype is that of its encoding");
  subject.require(program.is_plain_load(operand.encoded)
                      ? operand.in_place == Location{encoded.slot, encoded.operands[0]}
                      : !operand.in_place,
                  "it is in place just where its encoding is a plain load");
  subject.require(!operand.panels || (&operand == &program.gemm.right && encoded.kind == ValueKind::Load &&
                                      encoded.slot == *operand.panels),
                  "it is in panels only if it is the right one, and a load of them");
  switch (operand.encoding) {
    case GemmOperand::Encoding::Plain:
      return subject.require(operand.encoded == operand.value, "a plain one is its own encoding");
    case GemmOperand::Encoding::Widened:
      return subject.require(is_narrow_factor(operand.dtype, value.dtype) && value.op == ScalarOp::Cast &&
                                 value.operands[0] == operand.encoded,
                             "a widened one is a cast of a 16-bit float or an 8-bit integer");
    case GemmOperand::Encoding::Quantized: break;
  }
  subject.require(operand.format != nullptr && operand.in_place && size_of(operand.dtype) == 1,
                  "a quantised one has a format, and bytes in place");
  const auto changes_scale = [&](AxisId axis) {
    return program.values[operand.scales.offset].varies.has(axis);
  };
  subject.require(is_below(operand.scales.buffer, std::ssize(program.buffers)) &&
                      is_float(program.buffers[operand.scales.buffer]) &&
                      is_below(operand.scales.offset, operand.value) &&
                      program.is_plain(operand.scales.offset) &&
                      std::ranges::none_of(program.gemm.axes_in_block(), changes_scale),
                  "a quantised one has one float scale in place for each block");
}

}  // namespace

void verify_gemm(const Program& program) {
  const Gemm& gemm = program.gemm;
  const Subject subject{"the GEMM at value", gemm.value};
  const Value& product = program.values[gemm.value];
  subject.require(product.kind == ValueKind::Dot && set_of(gemm.k) == product.reduced,
                  "it is a dot over its k axes");
  subject.require((set_of(gemm.batch) | set_of(gemm.rows) | set_of(gemm.columns)) == program.parallel &&
                      std::ssize(gemm.batch) + std::ssize(gemm.rows) + std::ssize(gemm.columns) ==
                          program.parallel.size(),
                  "each parallel axis is one of batch, rows and columns");
  subject.require(!program.values[gemm.left.value].varies.meets(set_of(gemm.columns)) &&
                      !program.values[gemm.right.value].varies.meets(set_of(gemm.rows)),
                  "its left operand has no column axis, and its right one no row axis");
  subject.require(gemm.is_quantized() || !gemm.left.is_quantized(),
                  "its left operand is quantised only if its right one is");
  if (gemm.is_quantized()) {
    subject.require(product.dtype == DType::Float32 && gemm.batch.empty() &&
                        is_below(gemm.block_axes, std::ssize(gemm.k)),
                    "a quantised one is float32, with no batch and with axes through a block");
  }
  subject.require(!gemm.by_winograd || (gemm.left.is_plain_in_place() && gemm.batch.empty() &&
                                        gemm.rows.size() >= 2 && gemm.k.size() >= 2),
                  "one by Winograd's transform reads windows in place, and has no batch");
  verify_operand(program, gemm.left);
  verify_operand(program, gemm.right);
}

}  // namespace tarry
