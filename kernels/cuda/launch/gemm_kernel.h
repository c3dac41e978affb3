#pragma once

#include "kernels/cuda/emit/gemm_source.h"
#include "kernels/cuda/launch/launcher.h"
#include "kernels/cuda/launch/library_gemm.h"

namespace tarry::cuda {

/// Runs a program with a GEMM: through cuBLASLt if it is large and that can, and else in tiles.
class GemmKernel final : public Kernel {
 public:
  GemmKernel(const Gpu& gpu, const Program& program);
  void launch(Executor& executor, const Launch& launch) override;

 private:
  Launcher& tiled(TileSide side, IndexWidth width);

  const Gpu& gpu_;
  const Program& program_;
  const std::vector<bool> indices_;
  LibraryGemm library_;
  Variants<std::pair<TileSide, IndexWidth>> tiled_;

  SizeWatch sizes_;
  Launcher* chosen_ = nullptr;
  std::int64_t blocks_ = 0;
};

}  // namespace tarry::cuda
