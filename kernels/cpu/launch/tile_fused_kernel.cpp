#include <algorithm>
#include <bit>
#include <cstring>
#include <optional>

#include "kernels/cpu/depthwise_tuning.h"
#include "kernels/cpu/launch/halo.h"
#include "kernels/cpu/launch/kernel.h"
#include "kernels/cpu/launch/stage_arguments.h"
#include "kernels/cpu/microkernels/float_gemm.h"
#include "kernels/cpu/thresholds.h"
#include "kernels/cpu/tuning.h"
#include "runtime/thread_pool.h"
#include "tarry/settings.h"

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
    halo_.reset();
    if (stages_[1].program.gemm.depthwise)
      halo_.emplace(stages_[1].program, parts_[1].arguments.data(), points(0, stages_[0].row_axes),
                    parts_[0].row_bytes);
    // A task is a block of rows, within one matrix of the batch. With a halo they are the second stage's
    // rows.
    const std::size_t lead = halo_ ? 1 : 0;
    const std::int64_t batches = points(lead, stages_[lead].program.gemm.batch);
    const std::int64_t rows = points(lead, stages_[lead].program.gemm.rows);
    const std::int64_t block =
        halo_ ? block_with_halo(rows, longest_row) : plain_block(batches, rows, longest_row);
    const std::int64_t blocks = divide_up(rows, block);

    Workspace workspace;
    const std::int64_t held_offset = workspace.reserve(sizeof(Span));
    const auto held = [&](int thread) -> Span& {
      return *reinterpret_cast<Span*>(workspace.of(thread) + held_offset);
    };
    double work = 0;
    for (std::size_t index = 0; index < parts_.size(); ++index) {
      Part& part = parts_[index];
      part.arguments_offset =
          workspace.reserve(std::ssize(part.arguments) * std::int64_t{sizeof(std::int64_t)});
      part.result_offset =
          workspace.reserve((index < lead ? halo_->most_rows_read(rows, block) : block) * part.row_bytes);
      work += part.kernel->prepare_rows({part.arguments.data(), part.buffers.data(), nullptr},
                                        stages_[index].row_axes, index < lead ? kHaloStageRows : block,
                                        workspace);
    }
    const int threads = CompiledProgram::threads_for(work);
    workspace.allocate(threads);
    for (int thread = 0; thread < threads; ++thread) held(thread) = {};

    parallel_for(batches * blocks, threads, [&](std::int64_t task, int thread) {
      const std::int64_t from = task % blocks * block;
      const Span span{task / blocks * rows + from, task / blocks * rows + std::min(rows, from + block)};
      const Span passed = halo_ ? halo_->rows_read(span) : span;
      const Span before = std::exchange(held(thread), passed);
      const Task at{span, passed, launch.faults, workspace.of(thread), before.size() == 0};
      if (halo_) compute_halo(at, before);
      for (std::size_t index = lead; index < parts_.size(); ++index) run(index, span, at);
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

  struct Task {
    Span rows;
    Span first_rows;  ///< Those that the first stage passes on. They differ only with a halo.
    Fault* faults;
    std::byte* memory;
    bool is_first;  ///< Of its thread, in this launch.
  };

  std::int64_t points(std::size_t index, AxisList axes) const {
    const Program& program = stages_[index].program;
    std::int64_t count = 1;
    for (const AxisId axis : axes)
      count *= program.integer(program.axes[axis].extent, parts_[index].arguments.data());
    return count;
  }

  static std::int64_t plain_block(std::int64_t batches, std::int64_t rows, std::int64_t longest_row) {
    const std::int64_t most_rows =
        std::max(kLeastRows, std::min({kMostPassedBytes / longest_row, kMostRows,
                                       batches * rows / thresholds().target.costs.parallel_tasks}));
    return round_up(divide_up(rows, divide_up(rows, most_rows)), Microkernels::kRows);
  }

  /// Blocks are large, since each moves a halo. They are whole lines if one fits, and as many for each
  /// thread.
  std::int64_t block_with_halo(std::int64_t rows, std::int64_t longest_row) const {
    const std::int64_t bytes =
        std::max(longest_row, parts_[0].row_bytes * points(0, stages_[0].row_axes) / rows);
    const std::int64_t most_rows = std::max(kLeastRows, kHaloBlockBytes / bytes);
    const std::int64_t block = divide_up(rows, round_up(divide_up(rows, most_rows), threads()));
    return round_up(block, halo_->line() <= most_rows ? halo_->line() : kLeastRows);
  }

  /// Runs the first stage for the rows that the second will read, but for those that the thread's last task
  /// has left.
  void compute_halo(Task task, Span before) const {
    const Span wanted = task.first_rows;
    Span kept{std::max(wanted.from, before.from), std::min(wanted.to, before.to)};
    if (kept.size() > 0) {
      std::byte* const rows = task.memory + parts_[0].result_offset;
      const std::int64_t bytes = parts_[0].row_bytes;
      std::memmove(rows + (kept.from - wanted.from) * bytes, rows + (kept.from - before.from) * bytes,
                   kept.size() * bytes);
    } else {
      kept = {wanted.from, wanted.from};
    }
    for (const Span missing : {Span{wanted.from, kept.from}, Span{kept.to, wanted.to}}) {
      for (std::int64_t from = missing.from; from < missing.to; from += kHaloStageRows, task.is_first = false)
        run(0, {from, std::min(missing.to, from + kHaloStageRows)}, task);
    }
  }

  /// A stage indexes a passed tensor as if all of it were in memory. So its base address is set back by the
  /// rows before this block, and the block's own rows land in the thread's workspace.
  void run(std::size_t index, Span rows, const Task& task) const {
    std::byte* const memory = task.memory;
    const Stage& stage = stages_[index];
    const Part& part = parts_[index];
    auto* const arguments = reinterpret_cast<std::int64_t*>(memory + part.arguments_offset);
    std::ranges::copy(part.arguments, arguments);
    for (std::size_t slot = 0; slot < part.buffers.size(); ++slot) {
      if (stage.arguments[slot] >= 0) continue;
      const std::size_t writer = stage.arguments[slot] == Stage::kToNext ? index : index - 1;
      arguments[slot] = std::bit_cast<std::int64_t>(memory + parts_[writer].result_offset) -
                        (writer == 0 ? task.first_rows : task.rows).from * parts_[writer].row_bytes;
    }
    part.kernel->run_rows({arguments, part.buffers.data(), task.faults + stage.first_fault}, stage.row_axes,
                          rows, memory, task.is_first);
  }

  const std::vector<Stage>& stages_;
  std::vector<Part> parts_;
  std::optional<Halo> halo_;  ///< Of the present launch, if the second stage is a depthwise convolution.
};

}  // namespace

std::unique_ptr<Kernel> make_tile_fused_kernel(const Step& step) {
  return std::make_unique<TileFusedKernel>(step);
}

}  // namespace tarry::cpu
