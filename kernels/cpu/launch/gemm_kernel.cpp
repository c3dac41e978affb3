// Shares the blocks of a float GEMM among threads, and decides where its panels live: with the weight for
// good, with a thread for some of its tasks, or in scratch for one use.

#include <algorithm>
#include <bit>

#include "kernels/cpu/gemm_tuning.h"
#include "kernels/cpu/launch/gemm_blocks.h"
#include "kernels/cpu/launch/kernel.h"
#include "kernels/cpu/thresholds.h"
#include "runtime/buffer_pool.h"
#include "runtime/thread_pool.h"

namespace tarry::cpu {
namespace {

/// Panels that a thread packs for itself, and uses for as long as its tasks want the same ones.
class ThreadPanels {
 public:
  ThreadPanels(Workspace& workspace, std::int64_t bytes)
      : key_place_(workspace.reserve(sizeof(std::int64_t))), place_(workspace.reserve(bytes)) {}

  void forget(std::byte* memory) const { key(memory) = -1; }
  Panels panels(std::int64_t wanted, Span columns, std::byte* memory) const {
    return {memory + place_, columns, std::exchange(key(memory), wanted) == wanted};
  }

 private:
  std::int64_t& key(std::byte* memory) const { return *reinterpret_cast<std::int64_t*>(memory + key_place_); }

  std::int64_t key_place_;
  std::int64_t place_;
};

class GemmKernel final : public ProgramKernel {
 public:
  explicit GemmKernel(const Program& program) : code_(program) {}

  void launch(Executor& /*executor*/, const Launch& launch) override {
    GemmBlocks blocks(code_, launch, kBlockRows);
    Side& rows = blocks.rows;
    Side& columns = blocks.columns;
    const int threads = CompiledProgram::threads_for(blocks.work());
    if (wants_split_k(blocks)) return launch_split_k(blocks, launch, threads);
    if (threads > 1) cut_for_threads(blocks, threads);
    const bool may_keep = !code_.program.gemm.right.panels && rows.blocks() > 1 && fit_thread_panels(blocks);

    Workspace workspace;
    blocks.reserve(workspace);
    workspace.allocate(threads);
    const BufferRef packed = blocks.packed_weight(launch, workspace, threads);

    const bool keeps = may_keep && !packed;
    Workspace kept_space;
    const ThreadPanels kept(kept_space, keeps ? blocks.packed_bytes(columns.block) : 0);
    kept_space.allocate(threads);
    for (int thread = 0; thread < threads; ++thread) kept.forget(kept_space.of(thread));

    // Consecutive tasks share their columns if the thread keeps its panels. Otherwise they share their rows,
    // so that the left operand stays in the cache.
    const std::int64_t tasks = rows.blocks() * columns.blocks();
    parallel_for(blocks.batches * tasks, threads, [&](std::int64_t task, int thread) {
      std::byte* const memory = workspace.of(thread);
      // A convolution's groups go innermost, since they read and write the same pixels.
      if (packed) task = task % blocks.batches * tasks + task / blocks.batches;
      const Span row_span = rows[keeps ? task % rows.blocks() : task % tasks / columns.blocks()];
      const Span column_span = columns[keeps ? task % tasks / rows.blocks() : task % columns.blocks()];
      const Panels panels = packed ? blocks.weight_panels(packed->data + task / tasks * blocks.weight_bytes())
                            : keeps ? kept.panels(task / rows.blocks(), column_span, kept_space.of(thread))
                                    : Panels{};
      blocks.compute(blocks.tiles(launch, task / tasks, memory), row_span, column_span, panels, memory);
    });
  }

  double prepare_rows(const Launch& launch, AxisList /*row_axes*/, std::int64_t most_rows,
                      Workspace& workspace) override {
    GemmBlocks& blocks = stage_.emplace(code_, launch, most_rows);
    blocks.rows.block = most_rows;
    blocks.reserve(workspace);
    stage_panels_.emplace(workspace,
                          code_.program.gemm.right.panels ? 0 : blocks.packed_bytes(blocks.columns.size));
    return blocks.work();
  }

  /// A thread mostly stays on one matrix of the batch, and keeps its right operand packed meanwhile.
  void run_rows(const Launch& launch, AxisList /*row_axes*/, Span rows, std::byte* memory,
                bool is_first) const override {
    const GemmBlocks& blocks = *stage_;
    if (is_first) stage_panels_->forget(memory);
    for (std::int64_t batch = rows.from / blocks.rows.size; batch * blocks.rows.size < rows.to; ++batch) {
      const GemmTiles tiles = blocks.tiles(launch, batch, memory);
      const Panels panels = stage_panels_->panels(batch, {0, blocks.columns.size}, memory);
      const std::int64_t first = batch * blocks.rows.size;
      const Span own{std::max(rows.from, first) - first, std::min(rows.to - first, blocks.rows.size)};
      for (std::int64_t block = 0; block < blocks.columns.blocks(); ++block)
        blocks.compute(tiles, own, blocks.columns[block], panels, memory);
    }
  }

 private:
  /// Cuts the result into a few blocks for each thread, and if it can, into as many for one as for another.
  static void cut_for_threads(GemmBlocks& blocks, int threads) {
    Side& rows = blocks.rows;
    Side& columns = blocks.columns;
    const auto count = [&] { return rows.blocks() * columns.blocks(); };
    const std::int64_t wanted =
        blocks.is_grouped() ? threads : divide_up(threads * kBlocksPerThread, blocks.batches);
    const std::int64_t most_row_blocks = divide_up(rows.units(), kLeastBlockRegisterTiles);
    if (count() < wanted && rows.size * kMostColumnsPerRowToCutRows >= columns.size)
      rows.cut(std::min(round_up(divide_up(wanted, columns.blocks()), threads), most_row_blocks));
    if (count() < wanted) columns.cut(divide_up(wanted, rows.blocks()));
    if (count() < wanted) rows.cut(std::min(divide_up(wanted, columns.blocks()), most_row_blocks));
    if (blocks.batches * count() % threads == 0) return;
    if (round_up(rows.blocks(), threads) <= most_row_blocks && rows.blocks() >= columns.blocks()) {
      rows.cut(round_up(rows.blocks(), threads));
    } else {
      columns.cut(round_up(columns.blocks(), threads));
    }
  }

  /// Whether a block's panels fit the cache. It narrows the blocks to make them, if that is free: a left
  /// operand that is not in place would be packed again for each.
  bool fit_thread_panels(GemmBlocks& blocks) const {
    Side& columns = blocks.columns;
    const std::int64_t most_panels = kThreadPanelBytes / blocks.packed_bytes(1);
    if (code_.left_in_place && most_panels > 0 && columns.block > most_panels * columns.unit)
      columns.cut(divide_up(columns.size, most_panels * columns.unit));
    return columns.block <= most_panels * columns.unit;
  }

  /// It follows the machine and not `threads()`, so that the result's bits do not depend on that setting.
  static std::int64_t partial_count() { return thresholds().target.costs.parallel_tasks; }

  /// For a small result with a long K, such as a weight's gradient over a large batch. If the result were cut
  /// instead, each thread would read the whole of one operand.
  static bool wants_split_k(const GemmBlocks& blocks) {
    return blocks.batches * blocks.rows.blocks() * blocks.columns.blocks() == 1 &&
           blocks.k.blocks() >= partial_count() && blocks.columns.size <= kMostSplitKColumns;
  }

  void launch_split_k(GemmBlocks& blocks, const Launch& launch, int threads) const {
    Workspace workspace;
    blocks.reserve(workspace);
    workspace.allocate(threads);
    const BufferRef partials = host_pool().allocate(partial_count() * blocks.result_bytes());
    const auto start = [&](std::int64_t partial) { return blocks.k.blocks() * partial / partial_count(); };
    parallel_for(partial_count(), threads, [&](std::int64_t partial, int thread) {
      blocks.sum_partial(blocks.tiles(launch, 0, workspace.of(thread)), {start(partial), start(partial + 1)},
                         partials->data + partial * blocks.result_bytes(), workspace.of(thread));
    });
    blocks.finish_partials(blocks.tiles(launch, 0, workspace.of(0)), partials->data, partial_count(),
                           workspace.of(0));
  }

  GemmCode code_;
  // Of the present launch, if this is a stage of a tile-fused kernel.
  std::optional<GemmBlocks> stage_;
  std::optional<ThreadPanels> stage_panels_;
};

}  // namespace

std::unique_ptr<ProgramKernel> make_gemm_kernel(const Program& program) {
  return std::make_unique<GemmKernel>(program);
}

}  // namespace tarry::cpu
