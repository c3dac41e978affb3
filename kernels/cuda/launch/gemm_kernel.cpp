#include "kernels/cuda/launch/gemm_kernel.h"

#include <algorithm>

#include "kernels/cuda/launch/launch_config.h"
#include "kernels/cuda/thresholds.h"

namespace tarry::cuda {

GemmKernel::GemmKernel(const Gpu& gpu, const Program& program)
    : gpu_(gpu), program_(program), indices_(find_indices(program)), library_(gpu, program) {
  tiled(TileSide::Small, IndexWidth::Narrow);
}

Launcher& GemmKernel::tiled(TileSide side, IndexWidth width) {
  return tiled_.get({side, width}, gpu_, [&] { return tiled_gemm_source(program_, side, width); });
}

void GemmKernel::launch(Executor& executor, const Launch& launch) {
  const Gemm& gemm = program_.gemm;
  const auto points = [&](const std::vector<AxisId>& axes) {
    return points_of(program_, axes, launch.arguments);
  };
  const std::int64_t batches = points(gemm.batch);
  const std::int64_t rows = points(gemm.rows);
  const std::int64_t columns = points(gemm.columns);
  const std::int64_t k = points(gemm.k);
  const bool is_large =
      static_cast<double>(batches * rows * columns) * static_cast<double>(k) >= thresholds().library_work;
  if (is_large && has_blas() && library_.run(executor, launch)) return;

  if (sizes_.differ(program_, launch.arguments)) {
    const auto tiles = [&](TileSide side) {
      return batches * divide_up(rows, static_cast<int>(side)) * divide_up(columns, static_cast<int>(side));
    };
    // Large tiles must be well filled and still leave no multiprocessor idle. In float64 they would spill.
    const bool large = program_.values[gemm.value].dtype == DType::Float32 &&
                       std::min(rows, columns) >= static_cast<int>(TileSide::Large) &&
                       tiles(TileSide::Large) >= multiprocessors_to_fill(gpu_.multiprocessors);
    const TileSide side = large ? TileSide::Large : TileSide::Small;
    const bool too_many = std::max({rows, columns, k}) > kLargestNarrowIndex;
    chosen_ = &tiled(side, too_many ? IndexWidth::Wide : width_needed(program_, indices_, launch.arguments));
    blocks_ = tiles(side);
    sizes_.remember(program_, launch.arguments);
  }
  chosen_->launch(executor, {{blocks_}, {kTileThreads}}, program_, launch);
}

}  // namespace tarry::cuda
