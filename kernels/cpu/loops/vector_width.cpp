#include "kernels/cpu/loops/vector_width.h"

#include <algorithm>
#include <bit>

#include "kernels/cpu/isa/vector_ops.h"
#include "kernels/cpu/loops/pieces.h"
#include "kernels/cpu/tuning.h"

namespace tarry::cpu {
namespace {

struct Body {
  int cost = 0;
  int widest_element = 1;
  int accumulators = 0;
};

void measure(const Program& program, const Loop& loop, const Loop& vector, Body& body) {
  const AxisId lanes = vector.axis;
  body.accumulators = std::max(body.accumulators, static_cast<int>(loop.accumulators.size()));
  for (const Statement& statement : loop.body) {
    if (statement.kind == Statement::Kind::Loop) {
      measure(program, program.loops[statement.id], vector, body);
      continue;
    }
    const bool is_store = statement.kind == Statement::Kind::Store;
    const Value& value = program.values[is_store ? program.stores[statement.id].value : statement.id];
    if (value.kind == ValueKind::Affine || value.kind == ValueKind::Axis) continue;
    const DType held = value.accumulates() ? value.accumulation.dtype : value.dtype;
    if (is_store || value.varies.has(lanes))
      body.widest_element = std::max(body.widest_element, size_of(held));
    if (statement.kind != Statement::Kind::Compute || !value.varies.has(lanes)) continue;
    const bool gathers = value.kind == ValueKind::Load &&
                         std::ranges::count(vector.short_rows, statement, &ShortRow::access) == 0 &&
                         program.small_step(value.operands[0], lanes) == 0;
    // A narrow one by a divisor that the lanes share is a multiplication.
    const bool divides_integers =
        is_integer(value.dtype) && (value.op == ScalarOp::Divide || value.op == ScalarOp::Fmod) &&
        (size_of(value.dtype) == 8 || program.values[value.operands[1]].varies.has(lanes));
    body.cost += program.is_shift(statement.id) ? kShiftCodeCost
                 : gathers                      ? kGatherCodeCost
                 : divides_integers             ? kMostInterleavedCost
                                                : cost_of(value);
  }
}

}  // namespace

VectorWidth vector_width(const Program& program, const Loop& loop, const InstructionSet& set) {
  Body body;
  measure(program, loop, loop, body);
  // Accumulators may take half of the registers.
  int registers = kMostInterleavedRegisters;
  while (registers > 1 && (registers * body.cost > kMostInterleavedCost ||
                           2 * registers * body.accumulators > set.vector_registers))
    registers /= 2;

  int narrow = set.vector_bytes / std::max(narrowest_masked_element(set), body.widest_element);
  int wide = std::min(registers * set.vector_bytes / body.widest_element, 8 * set.lanes());
  if (!joined_regions(program, loop).empty()) wide = std::min(wide, std::max(narrow, kWidestPartitionedStep));
  // A short known loop needs no lanes beyond its extent.
  if (const Value& extent = program.values[program.axes[loop.axis].extent];
      extent.kind == ValueKind::Literal) {
    narrow = std::min(narrow, static_cast<int>(std::bit_ceil(std::max<std::uint64_t>(extent.bits, 2))));
    wide = std::clamp(static_cast<int>(std::bit_floor(extent.bits)), narrow, wide);
  }
  return {wide, narrow};
}

}  // namespace tarry::cpu
