#pragma once

#include <optional>

#include "kernels/cuda/emit/index_width.h"
#include "kernels/cuda/launch/launch_config.h"
#include "kernels/cuda/launch/launcher.h"

namespace tarry::cuda {

/// Runs a program with no GEMM. One compile serves every size and alignment below 2^31 elements.
class LoopKernel final : public Kernel {
 public:
  LoopKernel(const Gpu& gpu, const Program& program);
  void launch(Executor& executor, const Launch& launch) override;

 private:
  const Gpu& gpu_;
  const Program& program_;
  const Mapping mapping_;
  const std::vector<bool> indices_;
  Launcher narrow_;
  std::optional<Launcher> wide_;

  SizeWatch sizes_;
  LaunchConfig config_;
  IndexWidth width_ = IndexWidth::Narrow;
};

}  // namespace tarry::cuda
