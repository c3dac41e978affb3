#include "kernels/cpu/loops/gemm_access.h"

#include <algorithm>
#include <span>

namespace tarry::cpu {
namespace {

/// Whether the innermost loop of a nest is over one of these axes.
bool runs_along(const Program& program, const Block& nest, std::span<const AxisId> axes) {
  AxisId innermost = kNoAxis;
  for (const Block* block = &nest;;) {
    const auto inner = std::ranges::find(*block, Statement::Kind::Loop, &Statement::kind);
    if (inner == block->end()) break;
    innermost = program.loops[inner->id].axis;
    block = &program.loops[inner->id].body;
  }
  return std::ranges::count(axes, innermost) > 0;
}

bool is_contiguous_matrix(const Program& program, bool along_k) {
  const Gemm& gemm = program.gemm;
  if (!gemm.right.is_plain_in_place() || gemm.k.size() != 1 || gemm.columns.size() != 1) return false;
  const AxisId inner = along_k ? gemm.k.front() : gemm.columns.front();
  return program.stride(gemm.right.in_place->offset, inner) == Program::Stride::Unit;
}

}  // namespace

GemmAccess::GemmAccess(const Program& program)
    : left_along_k(runs_along(program, program.gemm.left.tile, program.gemm.k)),
      right_along_k(!program.gemm.right.panels &&
                    runs_along(program, program.gemm.right.tile, program.gemm.k)),
      body_along_rows(!program.gemm.columns.empty() && runs_along(program, program.body, program.gemm.rows)),
      // The quantised microkernels always take a tile.
      left_in_place(program.gemm.depthwise ||
                    (program.gemm.left.is_plain_in_place() && !program.gemm.is_quantized() &&
                     (left_along_k || program.gemm.k.size() > 1))),
      right_is_matrix(is_contiguous_matrix(program, right_along_k)),
      right_is_computed(!right_is_matrix && !program.gemm.right.panels) {}

}  // namespace tarry::cpu
