#include "fusion/scheduling/refusals.h"

#include <algorithm>

#include "graph/vector_access.h"

namespace tarry::fusion {
namespace {

std::string_view why_no_vectors(const Program& program) {
  if (!program.serial.empty()) return "its steps must run in order, and no other axis is worth vectorising";
  const bool are_all_known = std::ranges::all_of(
      program.loops, [&](const Loop& loop) { return program.has_known_extent(loop.axis); });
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

}  // namespace

void explain_slow_loops(Step& step) {
  const Program& program = step.program;
  // A GEMM's microkernel is vectorised whatever its epilogue does, and one element needs no vectors.
  if (!program.gemm && !program.loops.empty() && std::ranges::none_of(program.loops, &Loop::vectorized))
    step.refuse({Strategy::Vectors, why_no_vectors(program)});
  explain_accesses(step);
}

}  // namespace tarry::fusion
