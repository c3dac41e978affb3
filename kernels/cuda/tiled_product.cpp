#include "kernels/cuda/tiled_product.h"

#include "kernels/cuda/arithmetic.h"
#include "kernels/cuda/helpers.h"
#include "kernels/cuda/point_writer.h"

namespace tarry::cuda {

std::string tiled_product_source(const Program& program, TileSide side, IndexWidth width) {
  const Product& product = program.product;
  SourceText out;
  PointWriter points(program, out);
  // Left to itself the assembler aims at four blocks, and for that computes addresses again in the main loop.
  const int blocks = side == TileSide::Small && program.values[product.value].dtype == DType::Float32 ? 2 : 1;
  out.add(kernel_opening(fmt::format("{}, {}", kTileThreads, blocks), points.spell().parameters()));
  out.add("Index task = blockIdx.x;");
  out.line("const Index first_column = tile_start(task, {}, kSide);", points.count(product.columns));
  out.line("const Index first_row = tile_start(task, {}, kSide);", points.count(product.rows));
  points.counters({"task", product.batch});
  points.left_operand("left", "kSide", "first_row");
  points.right_operand("right", "kSide", "first_column");
  points.epilogue();
  out.line("multiply(left, right, {}, finish);", points.count(product.depth));
  out.add("}");
  return with_helpers(fmt::format("{}using Real = {};\nconstexpr int kSide = {};\n", index_types(width),
                                  type_name(program.values[product.value].dtype), static_cast<int>(side)),
                      out.text());
}

}  // namespace tarry::cuda
