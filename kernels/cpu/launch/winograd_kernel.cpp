#include "kernels/cpu/launch/winograd_kernel.h"

#include <algorithm>
#include <numeric>

#include "kernels/cpu/gemm_tuning.h"
#include "kernels/cpu/launch/gemm_blocks.h"
#include "kernels/cpu/microkernels/winograd.h"
#include "runtime/buffer_pool.h"
#include "runtime/thread_pool.h"

namespace tarry::cpu {
namespace {

constexpr std::int64_t kTaps = 9;
constexpr std::int64_t kFloatBytes = sizeof(float);

/// Tiles that lie side by side in one image.
struct Run {
  std::int64_t first_tile;  ///< Counted from the start of its block.
  std::int64_t tiles;
  std::int64_t first_pixel;  ///< Among the GEMM's rows.
  std::int64_t height;       ///< In pixels: 2, or 1 at an odd edge.
  std::int64_t width;
};

/// The work of one launch. `memory` is always a thread's part of the workspace.
class WinogradLaunch {
 public:
  WinogradLaunch(const GemmCode& code, const WinogradTransforms& transforms, const Launch& launch)
      : code_(code),
        gemm_(code.program.gemm),
        transforms_(transforms),
        launch_(launch),
        plain_(code, launch, kBlockRows),
        height_(code.extent(gemm_.rows.end()[-2], launch)),
        width_(code.extent(gemm_.rows.back(), launch)),
        panel_width_(plain_.columns.unit),
        tiles_(plain_.rows.size / (height_ * width_) * divide_up(height_, 2) * divide_up(width_, 2),
               kWinogradBlockTiles, Microkernels::kRows),
        channels_(plain_.k.size / kTaps, kWinogradFilterElements / panel_width_, code.microkernels.lanes),
        // A line more keeps the components out of each other's cache sets.
        input_step_(tiles_.block * channels_.block + GemmTiles::kPadding),
        filter_step_(channels_.block * panel_width_ + GemmTiles::kPadding),
        sum_step_(tiles_.block * panel_width_ + GemmTiles::kPadding) {
    // The tiles are cut the same way for any number of threads, since a run may be computed again.
    if (tiles_.blocks() > 1 || plain_.columns.size <= panel_width_) tiles_.cut(round_up(tiles_.blocks(), 2));
  }

  void run() {
    const int threads = CompiledProgram::threads_for(plain_.work() / 2);
    Workspace workspace;
    reserve(workspace);
    workspace.allocate(threads);
    const BufferRef packed = gemm_.right.panels ? BufferRef() : pack(workspace, threads);
    filters_ =
        packed ? packed->data : plain_.tiles(launch_, 0, workspace.of(0)).buffer(gemm_.right.panels.value());
    for (int thread = 0; thread < threads; ++thread) block_held(workspace.of(thread)) = -1;

    const std::int64_t panels = divide_up(plain_.columns.size, panel_width_);
    parallel_for(tiles_.blocks() * panels, threads, [&](std::int64_t task, int thread) {
      std::byte* const memory = workspace.of(thread);
      const GemmTiles operands = plain_.tiles(launch_, 0, memory);
      const std::int64_t block = task / panels;
      const std::int64_t column = task % panels * panel_width_;
      const Span columns{column, std::min(column + panel_width_, plain_.columns.size)};
      if (std::exchange(block_held(memory), block) != block) transform_input(operands, tiles_[block], memory);
      sum(tiles_[block].size(), columns, memory);
      finish(operands, tiles_[block], columns, memory);
    });
  }

 private:
  void reserve(Workspace& workspace) {
    plain_.reserve(workspace);
    const auto components = [&](std::int64_t step) {
      return workspace.reserve(kWinogradComponents * step * kFloatBytes);
    };
    block_place_ = workspace.reserve(sizeof(std::int64_t));
    offsets_place_ = workspace.reserve((tiles_.block + channels_.block) * std::int64_t{sizeof(std::int64_t)});
    input_place_ = components(channels_.blocks() * input_step_);
    filter_place_ = components(filter_step_);
    sum_place_ = components(sum_step_);
  }

  /// The filters in panels: the copy that is kept with a weight, or one for this launch.
  BufferRef pack(const Workspace& workspace, int threads) const {
    if (BufferRef kept = plain_.packed_weight(launch_, workspace, threads)) return kept;
    BufferRef fresh = host_pool().allocate(plain_.weight_bytes());
    plain_.pack_weight(launch_, workspace, threads, fresh->data);
    return fresh;
  }

  /// The block of tiles whose transformed input a thread has.
  std::int64_t& block_held(std::byte* memory) const {
    return *reinterpret_cast<std::int64_t*>(memory + block_place_);
  }
  static float* floats(std::byte* memory) { return reinterpret_cast<float*>(memory); }
  float* inputs(std::int64_t channel_block, std::byte* memory) const {
    return floats(memory + input_place_) + channel_block * kWinogradComponents * input_step_;
  }

  void for_each_run(Span tiles, const auto& visit) const {
    const std::int64_t across = divide_up(width_, 2);
    const std::int64_t down = divide_up(height_, 2);
    for (std::int64_t tile = tiles.from; tile < tiles.to;) {
      const std::int64_t count = std::min(across - tile % across, tiles.to - tile);
      const std::int64_t y = tile / across % down * 2;
      const std::int64_t x = tile % across * 2;
      visit(Run{tile - tiles.from, count, (tile / across / down * height_ + y) * width_ + x,
                std::min<std::int64_t>(2, height_ - y), std::min(2 * count, width_ - x)});
      tile += count;
    }
  }

  void transform_input(const GemmTiles& operands, Span tiles, std::byte* memory) const {
    const Location image = gemm_.left.in_place.value();
    const auto step_of = [&](AxisId axis) { return code_.step_of(image, axis, launch_.arguments); };
    for_each_run(tiles, [&](const Run& run) {
      std::int64_t corner = 0;
      operands.list_offsets(image, gemm_.rows, {run.first_pixel, run.first_pixel + 1}, &corner);
      for (std::int64_t block = 0; block < channels_.blocks(); ++block) {
        call(transforms_.input,
             WinogradInputWords{.pixels = floats(operands.origin(image)) + corner + channels_[block].from,
                                .row_step = step_of(gemm_.rows.end()[-2]),
                                .column_step = step_of(gemm_.rows.back()),
                                .last_row = run.height + 1,
                                .last_column = 3 - run.width % 2,
                                .tiles = run.tiles,
                                .channels = channels_[block].size(),
                                .components = inputs(block, memory) + run.first_tile * channels_.block,
                                .tile_step = channels_.block,
                                .component_step = input_step_});
      }
    });
  }

  const float* taps_at(std::int64_t column, std::int64_t channel) const {
    return floats(filters_) + column * plain_.k.size + channel * panel_width_;
  }

  void sum(std::int64_t tile_count, Span columns, std::byte* memory) const {
    auto* const row_offsets = reinterpret_cast<std::int64_t*>(memory + offsets_place_);
    auto* const k_offsets = row_offsets + tile_count;
    for (std::int64_t tile = 0; tile < tile_count; ++tile) row_offsets[tile] = tile * channels_.block;
    std::iota(k_offsets, k_offsets + channels_.block, 0);
    const std::int64_t tap_step = channels_.size * panel_width_;
    float* const filters = floats(memory + filter_place_);

    for (std::int64_t block = 0; block < channels_.blocks(); ++block) {
      const Span own = channels_[block];
      call(transforms_.filter, WinogradFilterWords{taps_at(columns.from, own.from), tap_step,
                                                   own.size() * panel_width_, filters, filter_step_});
      const float* const next = own.to < channels_.size
                                    ? taps_at(columns.from, own.to)
                                    : taps_at(columns.to < plain_.columns.size ? columns.to : 0, 0);
      for (std::int64_t component = 0; component < kWinogradComponents; ++component) {
        const MultiplyWords words{.k = own.size(),
                                  .left = inputs(block, memory) + component * input_step_,
                                  .row_offsets = row_offsets,
                                  .k_offsets = k_offsets,
                                  .panel = filters + component * filter_step_,
                                  .panel_width = panel_width_,
                                  .result = floats(memory + sum_place_) + component * sum_step_,
                                  .result_pitch = panel_width_,
                                  .accumulates = block};
        // The first nine components each fetch a tap of the next filters.
        const NextPanel tap = component < kTaps ? NextPanel::packed(next + component * tap_step, own.size(),
                                                                    panel_width_ * kFloatBytes, tile_count)
                                                : NextPanel{next};
        plain_.multiply(code_.microkernels, words, tile_count, columns.size(), tap);
      }
    }
  }

  void finish(const GemmTiles& operands, Span tiles, Span columns, std::byte* memory) const {
    // The filters are no longer needed, and a run's pixels take less room.
    float* const pixels = floats(memory + filter_place_);
    for_each_run(tiles, [&](const Run& run) {
      const std::int64_t row_step = 2 * run.tiles * panel_width_;
      bool is_finite = true;
      call(transforms_.output,
           WinogradOutputWords{floats(memory + sum_place_) + run.first_tile * panel_width_, sum_step_,
                               run.tiles, columns.size(), panel_width_, pixels, row_step, &is_finite});
      for (std::int64_t row = 0; row < run.height; ++row) {
        const std::int64_t first = run.first_pixel + row * width_;
        const Span rows{first, first + run.width};
        if (is_finite) {
          plain_.finish(operands, rows, columns,
                        {reinterpret_cast<std::byte*>(pixels + row * row_step), panel_width_, 1}, memory);
        } else {
          plain_.compute(operands, rows, columns, plain_.weight_panels(filters_), memory);
        }
      }
    });
  }

  const GemmCode& code_;
  const Gemm& gemm_;
  const WinogradTransforms& transforms_;
  const Launch& launch_;
  GemmBlocks plain_;
  const std::int64_t height_;  ///< Of the result.
  const std::int64_t width_;
  const std::int64_t panel_width_;
  Side tiles_;
  const Side channels_;  ///< Of the input.
  // From one component to the next.
  const std::int64_t input_step_;
  const std::int64_t filter_step_;
  const std::int64_t sum_step_;
  std::byte* filters_ = nullptr;
  // Where each of these is in a thread's memory.
  std::int64_t block_place_ = 0;
  std::int64_t offsets_place_ = 0;
  std::int64_t input_place_ = 0;
  std::int64_t filter_place_ = 0;
  std::int64_t sum_place_ = 0;
};

static_assert(2 * kWinogradBlockTiles <= kBlockRows / 2,
              "a run's row must fit in any block of the plain GEMM");
static_assert(4 * kWinogradBlockTiles <= kWinogradComponents * 16,
              "a run's pixels must fit where the filters of 16 channels were");

class WinogradKernel final : public Kernel {
 public:
  explicit WinogradKernel(const Program& program)
      : code_(program), transforms_(winograd_transforms(code_.set)) {}

  void launch(Executor& /*executor*/, const Launch& launch) override {
    WinogradLaunch(code_, transforms_, launch).run();
  }

 private:
  GemmCode code_;
  const WinogradTransforms& transforms_;
};

}  // namespace

std::unique_ptr<Kernel> make_winograd_kernel(const Program& program) {
  return std::make_unique<WinogradKernel>(program);
}

}  // namespace tarry::cpu
