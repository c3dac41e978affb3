#include "kernels/cpu/launch/attention/kernel.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "kernels/cpu/attention_tuning.h"
#include "kernels/cpu/launch/attention/visible_keys.h"
#include "kernels/cpu/launch/stage_arguments.h"
#include "kernels/cpu/loops/attention/mask_emitter.h"
#include "kernels/cpu/loops/attention/softmax_emitter.h"
#include "kernels/cpu/loops/attention/words.h"
#include "kernels/cpu/thresholds.h"
#include "runtime/thread_pool.h"

namespace tarry::cpu {
namespace {

/// The first GEMM's epilogue is a part of the softmax.
Program without_epilogue(Program program) {
  program.body.clear();
  return program;
}

struct SoftmaxCode {
  explicit SoftmaxCode(const std::vector<Stage>& stages)
      : code(compile(instruction_set(), softmax_source(stages, instruction_set()))),
        scores(code->function<Entry>("scores")),
        pass_nan_on(code->function<Entry>("pass_nan_on")),
        exponentials(code->function<Entry>("exponentials")),
        weights(code->function<Entry>("weights")),
        rescale(code->function<Entry>("rescale")) {}

  std::shared_ptr<const Code> code;
  Entry* scores;
  Entry* pass_nan_on;
  Entry* exponentials;
  Entry* weights;
  Entry* rescale;
};

struct AttentionCode {
  explicit AttentionCode(const Step& step)
      : stages(step.stages), product(without_epilogue(stages[0].program)) {
    parallel_for_or_throw(4, [&](std::int64_t part) {
      if (part == 0) softmax = std::make_unique<SoftmaxCode>(stages);
      if (part == 1) first = std::make_unique<GemmCode>(product);
      if (part == 2 && !stages[0].mask_axes.empty()) mask = std::make_unique<MaskCode>(stages);
      if (part == 3) last = std::make_unique<GemmCode>(stages[2].program);
    });
  }

  const std::vector<Stage>& stages;
  const Program product;
  std::unique_ptr<const GemmCode> first;
  std::unique_ptr<const SoftmaxCode> softmax;
  std::unique_ptr<const MaskCode> mask;  ///< Null if no key can be hidden.
  std::unique_ptr<const GemmCode> last;
};

/// It follows the machine and not `threads()`, so that the result's bits do not depend on that setting.
std::int64_t most_rows_in_block(const GemmCode& first, const Launch& launch) {
  const Gemm& gemm = first.program.gemm;
  const std::int64_t rows = first.points(gemm.batch, launch) * first.points(gemm.rows, launch);
  return std::min(kMostAttentionRows, divide_up(rows, thresholds().target.costs.parallel_tasks));
}

/// The blocks of one launch, and where each thread keeps what it needs for them.
struct Layout {
  Layout(const AttentionCode& code, const std::array<Launch, 3>& launches, Workspace& workspace)
      : launches(launches),
        scores(*code.first, launches[0], most_rows_in_block(*code.first, launches[0])),
        results(*code.last, launches[2], scores.rows.block),
        matrix_place(workspace.reserve(sizeof(std::int64_t))),
        totals_place(workspace.reserve(scores.rows.block * std::int64_t{sizeof(RowTotals)})),
        keys_place(workspace.reserve(scores.packed_bytes(scores.columns.size))),
        values_place(workspace.reserve(results.packed_bytes(results.columns.size))) {
    results.rows = scores.rows;
    for (GemmBlocks* const blocks : {&scores, &results}) {
      blocks->columns.cut(1);
      blocks->reserve(workspace);
    }
    for (std::size_t stage = 0; stage < calls_places.size(); ++stage)
      calls_places[stage] = workspace.reserve(StageCalls::bytes_for(code.stages[stage]));
    if (!code.mask) return;
    std::int64_t masks = 1;
    for (const AxisId axis : code.stages[0].mask_axes& set_of(code.product.gemm.batch))
      masks *= code.first->extent(axis, launches[0]);
    finder.emplace(*code.mask, code.stages[0], scores, masks, workspace);
  }

  double work() const {
    return scores.work() + results.work() + kAttentionMatrixWork * static_cast<double>(scores.batches);
  }

  /// The matrix whose keys and values the thread has packed.
  std::int64_t& packed_matrix(std::byte* memory) const {
    return *reinterpret_cast<std::int64_t*>(memory + matrix_place);
  }

  const std::array<Launch, 3>& launches;
  GemmBlocks scores;
  GemmBlocks results;
  std::int64_t matrix_place;
  std::int64_t totals_place;
  std::int64_t keys_place;
  std::int64_t values_place;
  std::array<std::int64_t, 3> calls_places{};
  std::optional<VisibleKeyFinder> finder;
};

/// One block of rows, on one thread.
class Task {
 public:
  Task(const AttentionCode& code, const Layout& layout, std::int64_t batch, std::int64_t block,
       std::byte* memory)
      : code_(*code.softmax),
        layout_(layout),
        batch_(batch),
        block_(block),
        rows_(layout.scores.rows[block]),
        first_row_(batch * layout.scores.rows.size + rows_.from),
        memory_(memory),
        totals_(reinterpret_cast<RowTotals*>(memory + layout.totals_place)),
        first_(layout.scores.tiles(layout.launches[0], batch, memory)),
        last_(layout.results.tiles(layout.launches[2], batch, memory)),
        calls_{calls_of(code, 0), calls_of(code, 1), calls_of(code, 2)} {}

  void run() {
    if (std::exchange(layout_.packed_matrix(memory_), batch_) != batch_) {
      layout_.scores.pack_right(first_, memory_ + layout_.keys_place, memory_);
      layout_.results.pack_right(last_, memory_ + layout_.values_place, memory_);
    }
    const std::optional<Matrix> sums = try_with_shortcuts();
    layout_.results.finish(last_, rows_, layout_.results.columns[0], sums ? *sums : compute_as_written(),
                           memory_);
  }

 private:
  StageCalls calls_of(const AttentionCode& code, int stage) const {
    return {code.stages[stage], layout_.launches[stage], memory_ + layout_.calls_places[stage]};
  }

  VisibleKeys all_keys() const { return {{0, layout_.scores.columns.size}}; }

  /// Nothing if a result is not finite, which is how each shortcut shows that it does not apply.
  std::optional<Matrix> try_with_shortcuts() {
    sum_scores(layout_.finder ? layout_.finder->find({batch_, block_, calls_[0], calls_[2]}, memory_)
                              : all_keys());
    const Side groups(rows_.size(), kSoftmaxPassBytes / (visible_.keys.size() * std::int64_t{sizeof(float)}),
                      1);
    for (std::int64_t group = 0; group < groups.blocks(); ++group) {
      pass(calls_[0], code_.scores, groups[group]);
      pass(calls_[1], code_.exponentials, groups[group]);
    }
    const Matrix sums = sum_values();
    float largest = 0;
    call(code_.rescale, RescaleWords{reinterpret_cast<float*>(sums.data), sums.row_step, rows_.size(),
                                     layout_.results.columns.size, totals_, &largest});
    return std::isfinite(largest) ? std::optional(sums) : std::nullopt;
  }

  Matrix compute_as_written() {
    sum_scores(all_keys());
    pass(calls_[0], code_.scores, {0, rows_.size()});
    for (Entry* const function : {code_.pass_nan_on, code_.exponentials, code_.weights})
      pass(calls_[1], function, {0, rows_.size()});
    return sum_values();
  }

  void sum_scores(const VisibleKeys& visible) {
    visible_ = visible;
    scores_ = layout_.scores.sum_columns(first_, rows_, visible.keys, memory_ + layout_.keys_place, memory_);
  }

  /// `rows` counts from the block's first.
  void pass(const StageCalls& calls, Entry* function, Span rows) const {
    ScoreRows argument{};
    calls.on_rows(function, {first_row_ + rows.from, first_row_ + rows.to}, [&](std::int64_t row) {
      argument = {reinterpret_cast<float*>(scores_.data) + (row - first_row_) * scores_.row_step,
                  scores_.row_step,
                  totals_ + (row - first_row_),
                  visible_.keys.from,
                  visible_.keys.to,
                  visible_.highest_hidden};
      return &argument;
    });
  }

  Matrix sum_values() const {
    return layout_.results.sum_steps(last_, scores_, rows_.size(), visible_.keys,
                                     memory_ + layout_.values_place, memory_);
  }

  const SoftmaxCode& code_;
  const Layout& layout_;
  const std::int64_t batch_;
  const std::int64_t block_;
  const Span rows_;               ///< In its matrix.
  const std::int64_t first_row_;  ///< In the whole batch.
  std::byte* const memory_;
  RowTotals* const totals_;
  const GemmTiles first_;
  const GemmTiles last_;
  const std::array<StageCalls, 3> calls_;
  VisibleKeys visible_{};
  Matrix scores_{};
};

class AttentionKernel final : public Kernel {
 public:
  explicit AttentionKernel(const Step& step) : code_(step) {}

  void launch(Executor& /*executor*/, const Launch& launch) override {
    std::array<Launch, 3> launches{};
    for (std::size_t index = 0; index < launches.size(); ++index) {
      StageArguments& own = arguments_[index];
      own.bind(code_.stages[index], launch);
      launches[index] = {own.arguments.data(), own.buffers.data(),
                         launch.faults + code_.stages[index].first_fault};
    }
    Workspace workspace;
    const Layout layout(code_, launches, workspace);
    const int threads = CompiledProgram::threads_for(layout.work());
    workspace.allocate(threads);
    for (int thread = 0; thread < threads; ++thread) {
      layout.packed_matrix(workspace.of(thread)) = -1;
      if (layout.finder) layout.finder->forget(workspace.of(thread));
    }

    const std::int64_t batches = layout.scores.batches;
    const std::int64_t blocks = layout.scores.rows.blocks();
    parallel_for(batches * blocks, threads, [&](std::int64_t task, int thread) {
      // Each matrix starts at another block, so that the threads scan different parts of a mask.
      const std::int64_t batch = task / blocks;
      Task(code_, layout, batch, (task + batch * blocks / batches) % blocks, workspace.of(thread)).run();
    });
  }

 private:
  const AttentionCode code_;
  std::array<StageArguments, 3> arguments_;
};

}  // namespace

std::unique_ptr<Kernel> make_attention_kernel(const Step& step) {
  return std::make_unique<AttentionKernel>(step);
}

std::string attention_source(const Step& step) {
  const InstructionSet& set = instruction_set();
  const std::vector<Stage>& stages = step.stages;
  return emit(without_epilogue(stages[0].program), set).ir + "\n" +
         (stages[0].mask_axes.empty() ? "" : mask_source(stages, set) + "\n") + softmax_source(stages, set) +
         "\n" + emit(stages[2].program, set).ir;
}

}  // namespace tarry::cpu
