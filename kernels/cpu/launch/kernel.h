#pragma once

#include <memory>

#include "kernels/cpu/launch/compiled_program.h"

namespace tarry::cpu {

/// The kernel for one program. As a stage of a tile-fused kernel it is not launched, but run on a block of
/// rows at a time, through these two functions.
class ProgramKernel : public Kernel {
 public:
  /// Reserves each thread's memory for a launch, and estimates the work of all the rows, in additions.
  virtual double prepare_rows(const Launch& launch, AxisList row_axes, std::int64_t most_rows,
                              Workspace& workspace) = 0;
  /// `is_first` says that the thread's memory holds nothing of this launch yet.
  virtual void run_rows(const Launch& launch, AxisList row_axes, Span rows, std::byte* memory,
                        bool is_first) const = 0;
};

/// For a plain loop nest. It cuts the parallel axes into boxes, and the threads call the generated code on
/// each.
std::unique_ptr<ProgramKernel> make_nest_kernel(const Program& program);
std::unique_ptr<ProgramKernel> make_gemm_kernel(const Program& program);
std::unique_ptr<ProgramKernel> make_depthwise_kernel(const Program& program);

inline std::unique_ptr<ProgramKernel> make_kernel(const Program& program) {
  if (program.gemm.depthwise) return make_depthwise_kernel(program);
  return program.gemm ? make_gemm_kernel(program) : make_nest_kernel(program);
}

/// Each task takes a block of rows through all the stages, so what they pass on stays in that thread's cache.
/// In `tanh(a @ b) @ c`, the first product is then never in memory whole.
std::unique_ptr<Kernel> make_tile_fused_kernel(const Step& step);

}  // namespace tarry::cpu
