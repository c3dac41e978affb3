#include "fusion/scheduling/refusals.h"

#include <algorithm>

#include "graph/vector_access.h"

namespace tarry::fusion {
namespace {

bool is_known(const Program& program, AxisId axis) {
  return program.values[program.axes[axis].extent].kind == ValueKind::Literal;
}

std::string_view why_no_vectors(const Program& program) {
  if (!program.serial.empty()) return "its steps must run in order, and no other axis is worth vectorising";
  const bool are_all_known =
      std::ranges::all_of(program.loops, [&](const Loop& loop) { return is_known(program, loop.axis); });
  return are_all_known ? "its loops are too short"
                       : "along each axis, gathers and scatters would cost more than vectors save";
}

void explain_accesses(Step& step) {
  for (const VectorAccess& access : accesses_in(step.program, step.program.body)) {
    if (access.pattern == AccessPattern::Strided)
      step.refuse({Strategy::ContiguousVectors,
                   "a buffer is strided along the vector axis, and any other loop order would cost more"});
    if (access.pattern == AccessPattern::Indexed)
      step.refuse({Strategy::ContiguousVectors, "an index is looked up or divided along the vector axis"});
  }
}

void explain_strips(Step& step, const Loop& loop) {
  const Program& program = step.program;
  const Loop* const rows = only_inner_loop(program, loop);
  if (rows == nullptr || !program.parallel.has(loop.axis) || is_known(program, rows->axis)) return;
  if (program.parallel.has(rows->axis)) {
    step.refuse({Strategy::RowTiles,
                 "what its rows share is too costly to compute again, or they are not stored contiguously"});
  } else if (program.axes[rows->axis].partial != kNoAxis) {
    step.refuse({Strategy::UnrollAndJam, "it stores more than the split-K partials"});
  }
}

}  // namespace

void explain_slow_loops(Step& step, const Target& target) {
  const Program& program = step.program;
  // A GEMM's microkernel is vectorised whatever its epilogue does, and one element needs no vectors.
  if (!program.gemm && !program.loops.empty() && std::ranges::none_of(program.loops, &Loop::vectorized))
    step.refuse({Strategy::Vectors, why_no_vectors(program)});
  explain_accesses(step);
  for (const Loop& loop : program.loops) {
    if (target.can.loop_tiling && loop.vectorized && loop.tiling == Loop::Tiling::None)
      explain_strips(step, loop);
  }
}

}  // namespace tarry::fusion
