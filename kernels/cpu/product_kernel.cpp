#include <algorithm>
#include <bit>

#include "kernels/cpu/kernel.h"
#include "kernels/cpu/packed_weights.h"
#include "kernels/cpu/product_blocks.h"
#include "kernels/cpu/thresholds.h"
#include "runtime/buffer_pool.h"
#include "runtime/thread_pool.h"

namespace tarry::cpu {
namespace {

constexpr std::int64_t kBlockRows = 192;
constexpr std::int64_t kTasksPerThread = 6;
constexpr std::int64_t kWidestDeepResult = 256;

class ProductKernel final : public ProgramKernel {
 public:
  explicit ProductKernel(const Program& program) : code_(program) {}

  void launch(Executor& /*executor*/, const Launch& launch) override {
    ProductBlocks blocks(code_, launch, kBlockRows);
    Side& rows = blocks.rows;
    Side& columns = blocks.columns;
    const int threads = CompiledProgram::threads_for(blocks.work());
    if (is_deep(blocks)) return launch_in_parts(blocks, launch, threads);
    const std::int64_t wanted = threads == 1 ? 1 : divide_up(threads * kTasksPerThread, blocks.batches);
    if (rows.blocks() * columns.blocks() < wanted) columns.cut(divide_up(wanted, rows.blocks()));
    if (rows.blocks() * columns.blocks() < wanted)
      rows.cut(std::min(divide_up(wanted, columns.blocks()), divide_up(rows.size, 4 * rows.unit)));

    Workspace workspace;
    blocks.reserve(workspace);
    workspace.allocate(threads);
    const BufferRef packed = packed_weight(blocks, launch, workspace, threads);
    const std::int64_t tasks = rows.blocks() * columns.blocks();
    parallel_for(blocks.batches * tasks, threads, [&](std::int64_t task, int thread) {
      std::byte* const memory = workspace.of(thread);
      blocks.compute(blocks.tiles(launch, task / tasks, memory), rows[task % tasks / columns.blocks()],
                     columns[task % columns.blocks()], packed ? packed->data : nullptr, memory);
    });
  }

  double prepare_rows(const Launch& launch, AxisList /*row_axes*/, std::int64_t most_rows,
                      Workspace& workspace) override {
    ProductBlocks& blocks = stage_.emplace(code_, launch, most_rows);
    blocks.rows.block = most_rows;
    blocks.reserve(workspace);
    packed_batch_place_ = workspace.reserve(sizeof(std::int64_t));
    packed_place_ = workspace.reserve(blocks.packed_bytes());
    return blocks.work();
  }

  /// A thread mostly stays on one matrix of the batch, and keeps its right operand packed meanwhile.
  void run_rows(const Launch& launch, AxisList /*row_axes*/, Span rows, std::byte* memory,
                bool is_first) const override {
    const ProductBlocks& blocks = *stage_;
    auto& packed_batch = *reinterpret_cast<std::int64_t*>(memory + packed_batch_place_);
    if (is_first) packed_batch = -1;
    for (std::int64_t batch = rows.from / blocks.rows.size; batch * blocks.rows.size < rows.to; ++batch) {
      const ProductTiles tiles = blocks.tiles(launch, batch, memory);
      if (std::exchange(packed_batch, batch) != batch) {
        for (std::int64_t piece = 0; piece < blocks.packed_pieces(); ++piece)
          blocks.pack_piece(tiles, piece, memory + packed_place_, memory);
      }
      const std::int64_t first = batch * blocks.rows.size;
      const Span own{std::max(rows.from, first) - first, std::min(rows.to - first, blocks.rows.size)};
      for (std::int64_t block = 0; block < blocks.columns.blocks(); ++block) {
        blocks.compute(tiles, own, blocks.columns[block], memory + packed_place_, memory);
      }
    }
  }

 private:
  static std::int64_t part_count() { return thresholds().target.parallel_tasks; }

  /// Cutting a small result for the threads would have each read the whole of an operand.
  static bool is_deep(const ProductBlocks& blocks) {
    return blocks.batches * blocks.rows.blocks() * blocks.columns.blocks() == 1 &&
           blocks.depth.blocks() >= part_count() && blocks.columns.size <= kWidestDeepResult;
  }

  void launch_in_parts(ProductBlocks& blocks, const Launch& launch, int threads) const {
    Workspace workspace;
    blocks.reserve(workspace);
    workspace.allocate(threads);
    const BufferRef parts = host_pool().allocate(part_count() * blocks.result_bytes());
    const auto start = [&](std::int64_t part) { return blocks.depth.blocks() * part / part_count(); };
    parallel_for(part_count(), threads, [&](std::int64_t part, int thread) {
      blocks.sum_part(blocks.tiles(launch, 0, workspace.of(thread)), {start(part), start(part + 1)},
                      parts->data + part * blocks.result_bytes(), workspace.of(thread));
    });
    blocks.finish_parts(blocks.tiles(launch, 0, workspace.of(0)), parts->data, part_count());
  }

  /// A right operand that is one matrix in memory may be a weight, which is packed once.
  BufferRef packed_weight(const ProductBlocks& blocks, const Launch& launch, const Workspace& workspace,
                          int threads) const {
    const std::int64_t width = code_.multipliers.columns;
    if (blocks.batches > 1 || blocks.packed_bytes() < thresholds().least_packed_bytes ||
        blocks.columns.size < width)
      return {};
    const auto matrix = blocks.tiles(launch, 0, workspace.of(0)).plain_right();
    if (!matrix) return {};
    const std::vector<std::int64_t> layout{std::bit_cast<std::int64_t>(matrix->data),
                                           matrix->row_step,
                                           matrix->column_step,
                                           blocks.depth.size,
                                           blocks.columns.size,
                                           width,
                                           code_.element_bytes};
    Buffer& source = *launch.buffers[code_.program.values[code_.program.product.right].slot];
    return packed_copy(source, layout, blocks.packed_bytes(), [&](std::byte* packed) {
      parallel_for(blocks.packed_pieces(), threads, [&](std::int64_t piece, int thread) {
        blocks.pack_piece(blocks.tiles(launch, 0, workspace.of(thread)), piece, packed, workspace.of(thread));
      });
    });
  }

  ProductCode code_;
  // Of the present launch, as a stage.
  std::optional<ProductBlocks> stage_;
  std::int64_t packed_batch_place_ = 0;
  std::int64_t packed_place_ = 0;
};

}  // namespace

std::unique_ptr<ProgramKernel> make_product_kernel(const Program& program) {
  return std::make_unique<ProductKernel>(program);
}

}  // namespace tarry::cpu
