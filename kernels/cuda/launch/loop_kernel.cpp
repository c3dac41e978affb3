#include "kernels/cuda/launch/loop_kernel.h"

#include "kernels/cuda/emit/loop_source.h"

namespace tarry::cuda {

LoopKernel::LoopKernel(const Gpu& gpu, const Program& program)
    : gpu_(gpu),
      program_(program),
      mapping_(program),
      indices_(find_indices(program)),
      narrow_(gpu, loop_source(program, mapping_, IndexWidth::Narrow)) {}

void LoopKernel::launch(Executor& executor, const Launch& launch) {
  if (sizes_.differ(program_, launch.arguments)) {
    config_ = launch_config(program_, mapping_, launch.arguments, gpu_.multiprocessors);
    width_ = config_.tasks > kLargestNarrowIndex ? IndexWidth::Wide
                                                 : width_needed(program_, indices_, launch.arguments);
    sizes_.remember(program_, launch.arguments);
  }
  if (width_ == IndexWidth::Wide && !wide_) wide_.emplace(gpu_, loop_source(program_, mapping_, width_));
  const bool aligned = config_.strides_aligned && starts_aligned(program_, mapping_, launch.arguments);
  (width_ == IndexWidth::Wide ? *wide_ : narrow_)
      .launch(executor, config_.geometry, program_, launch,
              {config_.tasks, config_.partitions, config_.column_team, aligned ? 1 : 0});
}

}  // namespace tarry::cuda
