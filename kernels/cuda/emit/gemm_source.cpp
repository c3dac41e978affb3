#include "kernels/cuda/emit/gemm_source.h"

#include "kernels/cuda/device/library.h"
#include "kernels/cuda/emit/arithmetic.h"
#include "kernels/cuda/emit/point_writer.h"
#include "kernels/cuda/tuning.h"

namespace tarry::cuda {

std::string tiled_gemm_source(const Program& program, TileSide side, IndexWidth width) {
  const Gemm& gemm = program.gemm;
  SourceText out;
  PointWriter points(program, out);
  const int blocks =
      side == TileSide::Small && program.values[gemm.value].dtype == DType::Float32 ? kSmallTileBlocks : 1;
  out.add(kernel_opening(fmt::format("{}, {}", kTileThreads, blocks), points.printer().parameters()));
  out.add("Index task = blockIdx.x;");
  out.line("const Index first_column = tile_start(task, {}, kSide);", points.count(gemm.columns));
  out.line("const Index first_row = tile_start(task, {}, kSide);", points.count(gemm.rows));
  points.counters({"task", gemm.batch});
  points.left_operand("left", "kSide", "first_row");
  points.right_operand("right", "kSide", "first_column");
  points.epilogue();
  out.line("gemm_tile(left, right, {}, finish);", points.count(gemm.k));
  out.add("}");
  return link_with_library(fmt::format("{}using Real = {};\nconstexpr int kSide = {};\n", index_types(width),
                                       type_name(program.values[gemm.value].dtype), static_cast<int>(side)),
                           out.text());
}

}  // namespace tarry::cuda
