#include "kernels/cuda/product_kernel.h"

#include <algorithm>

#include "kernels/cuda/spread.h"
#include "kernels/cuda/thresholds.h"

namespace tarry::cuda {

ProductKernel::ProductKernel(const Gpu& gpu, const Program& program)
    : gpu_(gpu), program_(program), indices_(find_indices(program)), library_(gpu, program) {
  tiled(TileSide::Small, IndexWidth::Narrow);
}

Launcher& ProductKernel::tiled(TileSide side, IndexWidth width) {
  return tiled_.get({side, width}, gpu_, [&] { return tiled_product_source(program_, side, width); });
}

void ProductKernel::launch(Executor& executor, const Launch& launch) {
  const Product& product = program_.product;
  const auto points = [&](const std::vector<AxisId>& axes) {
    return points_of(program_, axes, launch.arguments);
  };
  const std::int64_t batches = points(product.batch);
  const std::int64_t rows = points(product.rows);
  const std::int64_t columns = points(product.columns);
  const std::int64_t depth = points(product.depth);
  const bool is_large =
      static_cast<double>(batches * rows * columns) * static_cast<double>(depth) >= thresholds().library_work;
  if (is_large && has_blas() && library_.run(executor, launch)) return;

  if (sizes_.differ(program_, launch.arguments)) {
    const auto tiles = [&](TileSide side) {
      return batches * divide_up(rows, static_cast<int>(side)) * divide_up(columns, static_cast<int>(side));
    };
    // Large tiles must be well filled and still leave no multiprocessor idle. In float64 they would spill.
    const bool large = program_.values[product.value].dtype == DType::Float32 &&
                       std::min(rows, columns) >= static_cast<int>(TileSide::Large) &&
                       tiles(TileSide::Large) >= multiprocessors_to_fill(gpu_.multiprocessors);
    const TileSide side = large ? TileSide::Large : TileSide::Small;
    const bool too_many = std::max({rows, columns, depth}) > kLargestNarrowIndex;
    chosen_ = &tiled(side, too_many ? IndexWidth::Wide : width_needed(program_, indices_, launch.arguments));
    blocks_ = tiles(side);
    sizes_.remember(program_, launch.arguments);
  }
  chosen_->launch(executor, {{blocks_}, {kTileThreads}}, program_, launch);
}

}  // namespace tarry::cuda
