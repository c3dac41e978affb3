#include <algorithm>
#include <bit>

#include "kernels/cpu/launch/kernel.h"
#include "kernels/cpu/launch/stage_arguments.h"
#include "kernels/cpu/microkernels/float_gemm.h"
#include "kernels/cpu/thresholds.h"
#include "kernels/cpu/tuning.h"
#include "runtime/thread_pool.h"

namespace tarry::cpu {
namespace {

constexpr std::int64_t kLeastRows = kLeastFusedRegisterTiles * Microkernels::kRows;
constexpr std::int64_t kMostRows = kMostFusedRegisterTiles * Microkernels::kRows;

class TileFusedKernel final : public Kernel {
 public:
  explicit TileFusedKernel(const Step& step) : stages_(step.stages), parts_(stages_.size()) {
    parallel_for_or_throw(std::ssize(parts_), [&](std::int64_t index) {
      parts_[index].kernel = make_kernel(stages_[index].program);
    });
  }

  void launch(Executor& /*executor*/, const Launch& launch) override {
    std::int64_t longest_row = 1;
    for (std::size_t index = 0; index < parts_.size(); ++index) {
      parts_[index].bind(stages_[index], launch);
      longest_row = std::max(longest_row, parts_[index].row_bytes);
    }
    // A task is a block of rows, within one matrix of the batch.
    const Program& first = stages_.front().program;
    const std::int64_t batches = points(first, first.gemm.batch);
    const std::int64_t rows = points(first, first.gemm.rows);
    const std::int64_t most_rows =
        std::max(kLeastRows, std::min({kMostPassedBytes / longest_row, kMostRows,
                                       batches * rows / thresholds().target.costs.parallel_tasks}));
    const std::int64_t block = round_up(divide_up(rows, divide_up(rows, most_rows)), Microkernels::kRows);
    const std::int64_t blocks = divide_up(rows, block);

    Workspace workspace;
    const std::int64_t started_offset = workspace.reserve(1);
    double work = 0;
    for (std::size_t index = 0; index < parts_.size(); ++index) {
      Part& part = parts_[index];
      part.arguments_offset =
          workspace.reserve(std::ssize(part.arguments) * std::int64_t{sizeof(std::int64_t)});
      part.result_offset = workspace.reserve(block * part.row_bytes);
      work += part.kernel->prepare_rows({part.arguments.data(), part.buffers.data(), nullptr},
                                        stages_[index].row_axes, block, workspace);
    }
    const int threads = CompiledProgram::threads_for(work);
    workspace.allocate(threads);
    for (int thread = 0; thread < threads; ++thread) workspace.of(thread)[started_offset] = std::byte{0};

    parallel_for(batches * blocks, threads, [&](std::int64_t task, int thread) {
      std::byte* const memory = workspace.of(thread);
      const std::int64_t from = task % blocks * block;
      const Span span{task / blocks * rows + from, task / blocks * rows + std::min(rows, from + block)};
      const bool is_first = std::exchange(memory[started_offset], std::byte{1}) == std::byte{0};
      for (std::size_t index = 0; index < parts_.size(); ++index)
        run(index, span, launch.faults, memory, is_first);
    });
  }

 private:
  /// One stage, compiled.
  struct Part : StageArguments {
    std::unique_ptr<ProgramKernel> kernel;
    // Of the present launch.
    std::int64_t arguments_offset = 0;
    std::int64_t result_offset = 0;
  };

  std::int64_t points(const Program& program, AxisList axes) const {
    std::int64_t count = 1;
    for (const AxisId axis : axes)
      count *= program.integer(program.axes[axis].extent, parts_.front().arguments.data());
    return count;
  }

  /// A stage indexes a passed tensor as if all of it were in memory. So its base address is set back by the
  /// rows before this block, and the block's own rows land in the thread's workspace.
  void run(std::size_t index, Span rows, Fault* faults, std::byte* memory, bool is_first) const {
    const Stage& stage = stages_[index];
    const Part& part = parts_[index];
    auto* const arguments = reinterpret_cast<std::int64_t*>(memory + part.arguments_offset);
    std::ranges::copy(part.arguments, arguments);
    for (std::size_t slot = 0; slot < part.buffers.size(); ++slot) {
      if (stage.arguments[slot] >= 0) continue;
      const Part& writer = stage.arguments[slot] == Stage::kToNext ? part : parts_[index - 1];
      arguments[slot] =
          std::bit_cast<std::int64_t>(memory + writer.result_offset) - rows.from * writer.row_bytes;
    }
    part.kernel->run_rows({arguments, part.buffers.data(), faults + stage.first_fault}, stage.row_axes, rows,
                          memory, is_first);
  }

  const std::vector<Stage>& stages_;
  std::vector<Part> parts_;
};

}  // namespace

std::unique_ptr<Kernel> make_tile_fused_kernel(const Step& step) {
  return std::make_unique<TileFusedKernel>(step);
}

}  // namespace tarry::cpu
