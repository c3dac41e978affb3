#include "kernels/cuda/launch/attention_kernel.h"

#include <algorithm>
#include <bit>

#include "kernels/cuda/emit/attention_source.h"
#include "kernels/cuda/launch/launch_config.h"
#include "kernels/cuda/launch/launcher.h"

namespace tarry::cuda {
namespace {

class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(const Gpu& gpu, const Step& step) : gpu_(gpu), step_(step) {}

  void launch(Executor& executor, const Launch& launch) override {
    if (sizes_.differ(step_.program, launch.arguments)) {
      choose(launch);
      sizes_.remember(step_.program, launch.arguments);
    }
    words_.clear();
    for (const Stage& stage : step_.stages) append_words(stage, launch, words_);
    chosen_->launch(executor, {{blocks_}, {kTileThreads}}, words_);
  }

 private:
  static void append_words(const Stage& stage, const Launch& launch, std::vector<std::int64_t>& words) {
    for (const int argument : stage.arguments) words.push_back(argument < 0 ? 0 : launch.arguments[argument]);
    if (stage.program.fault_count > 0)
      words.push_back(std::bit_cast<std::int64_t>(launch.faults + stage.first_fault));
  }

  /// Picks the variant and the grid for these sizes.
  void choose(const Launch& launch) {
    IndexWidth width = IndexWidth::Narrow;
    for (const Stage& stage : step_.stages) {
      words_.clear();
      append_words(stage, launch, words_);
      width = std::max(width, width_needed(stage.program, find_indices(stage.program), words_.data()));
    }
    // The loop leaves the last stage's arguments in `words_`.
    const Program& last = step_.stages.back().program;
    const auto points = [&](const std::vector<AxisId>& axes) { return points_of(last, axes, words_.data()); };
    const std::int64_t columns = points(last.gemm.columns);
    const TileSide side = columns > static_cast<int>(TileSide::Small) ? TileSide::Large : TileSide::Small;
    blocks_ = points(last.gemm.batch) * divide_up(points(last.gemm.rows), kAttentionRows) *
              divide_up(columns, static_cast<int>(side));
    chosen_ =
        &variants_.get({side, width}, gpu_, [&] { return attention_source(step_.stages, side, width); });
  }

  const Gpu& gpu_;
  const Step& step_;
  Variants<std::pair<TileSide, IndexWidth>> variants_;
  std::vector<std::int64_t> words_;

  SizeWatch sizes_;
  Launcher* chosen_ = nullptr;
  std::int64_t blocks_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> make_attention_kernel(const Gpu& gpu, const Step& step) {
  return std::make_unique<AttentionKernel>(gpu, step);
}

}  // namespace tarry::cuda
