// Shares a depthwise convolution among threads. A task is some lines of pixels by a block of channels. It
// sums a few pixels at a time into the first-level cache, from which the epilogue takes them.

#include <algorithm>
#include <cstring>

#include "kernels/cpu/depthwise_tuning.h"
#include "kernels/cpu/launch/gemm_blocks.h"
#include "kernels/cpu/launch/kernel.h"
#include "kernels/cpu/launch/packed_weights.h"
#include "kernels/cpu/launch/window_table.h"
#include "kernels/cpu/microkernels/depthwise.h"
#include "runtime/buffer_pool.h"
#include "runtime/thread_pool.h"

namespace tarry::cpu {
namespace {

class DepthwiseKernel final : public ProgramKernel {
 public:
  explicit DepthwiseKernel(const Program& program)
      : code_(program),
        table_(code_),
        microkernel_(depthwise_microkernel(program.gemm.depthwise,
                                           program.buffers[program.gemm.depthwise.image.buffer],
                                           program.values[program.gemm.value].dtype, code_.set)),
        lanes_(code_.set.vector_bytes / code_.element_bytes) {}

  void launch(Executor& /*executor*/, const Launch& launch) override {
    Workspace workspace;
    const int threads = CompiledProgram::threads_for(prepare_rows(launch, {}, 0, workspace));
    workspace.allocate(threads);
    const std::int64_t pixels = code_.points(code_.program.gemm.rows, launch);
    Side rows(pixels, pixels, line_ <= most_pixels_ ? line_ : piece_);
    if (threads > 1) rows.cut(divide_up(threads * kDepthwiseTasksPerThread, channels_.blocks()));
    parallel_for(rows.blocks() * channels_.blocks(), threads, [&](std::int64_t task, int thread) {
      compute(launch, rows[task / channels_.blocks()], channels_[task % channels_.blocks()],
              workspace.of(thread));
    });
  }

  double prepare_rows(const Launch& launch, AxisList /*row_axes*/, std::int64_t /*most_rows*/,
                      Workspace& workspace) override {
    const Gemm& gemm = code_.program.gemm;
    const std::int64_t taps = code_.points(gemm.k, launch);
    channels_ = Side(code_.points(gemm.columns, launch), kDepthwiseFilterBytes / bytes(taps), lanes_);
    most_pixels_ = round_up(divide_up(kDepthwiseSumBytes, bytes(channels_.block)), kDepthwisePixels);
    line_ = code_.extent(gemm.rows.back(), launch);
    piece_ = Side(line_, most_pixels_, kDepthwisePixels).block;

    words_.resize(code_.word_count());
    const GemmTiles tiles(code_, launch, words_.data(), 0);
    table_.prepare(launch, tiles, piece_);
    filter_ = workspace.keep(packed_filter(launch, tiles, taps));

    words_place_ = workspace.reserve(code_.word_count() * std::int64_t{sizeof(std::int64_t)});
    table_place_ = workspace.reserve(table_.bytes());
    sums_place_ = workspace.reserve(bytes(most_pixels_ * sums_pitch())) + bytes(lanes_);
    if (code_.body_along_rows)
      transposed_place_ = workspace.reserve(bytes((most_pixels_ + GemmTiles::kPadding) * channels_.block));
    return static_cast<double>(code_.points(gemm.rows, launch) * channels_.size) *
           static_cast<double>(taps + kDepthwiseEpilogueWork);
  }

  void run_rows(const Launch& launch, AxisList /*row_axes*/, Span rows, std::byte* memory,
                bool /*is_first*/) const override {
    for (std::int64_t block = 0; block < channels_.blocks(); ++block)
      compute(launch, rows, channels_[block], memory);
  }

 private:
  std::int64_t bytes(std::int64_t elements) const { return elements * code_.element_bytes; }
  /// Each row has a vector's room before it, since the last vector of channels may start before its block.
  std::int64_t sums_pitch() const { return channels_.block + lanes_; }

  /// A weight is packed once, and any other filter for this launch.
  BufferRef packed_filter(const Launch& launch, const GemmTiles& tiles, std::int64_t taps) const {
    const std::int64_t size = bytes(round_up(channels_.size, lanes_) * taps);
    const auto pack = [&](std::byte* packed) {
      const std::int64_t width = code_.microkernels.columns;
      const BufferRef room = host_pool().allocate(bytes((2 * taps + GemmTiles::kPadding) * width));
      for (std::int64_t vector = 0; vector < channels_.size; vector += lanes_) {
        const std::int64_t first = std::min(vector, channels_.size - lanes_);
        tiles.pack_panel({0, taps}, {first, first + lanes_}, width, room->data,
                         room->data + bytes(taps * width));
        for (std::int64_t tap = 0; tap < taps; ++tap, packed += bytes(lanes_))
          std::memcpy(packed, room->data + bytes(tap * width), bytes(lanes_));
      }
    };
    BufferRef filter;
    if (std::vector<std::int64_t> layout = tiles.right_layout(); !layout.empty()) {
      layout.push_back(lanes_);  // This tells it from a GEMM's panels.
      filter = packed_copy(*launch.buffers[code_.program.gemm.right.in_place->buffer], layout, size, pack);
    }
    if (filter) return filter;
    filter = host_pool().allocate(size);
    pack(filter->data);
    return filter;
  }

  void compute(const Launch& launch, Span pixels, Span channels, std::byte* memory) const {
    const GemmTiles tiles(code_, launch, reinterpret_cast<std::int64_t*>(memory + words_place_), 0);
    auto* const table = reinterpret_cast<std::int64_t*>(memory + table_place_);
    DepthwiseWords words{.table = table,
                         .table_pitch = table_.pitch(),
                         .runs = table_.runs(),
                         .first_channel = channels.from,
                         .end_channel = channels.to,
                         .filter = filter_,
                         .sums_pitch = sums_pitch()};
    for (Span summed{pixels.from, pixels.from}; summed.to < pixels.to;) {
      words.pixels = std::min({piece_, pixels.to - summed.to, line_ - summed.to % line_});
      words.sums = memory + sums_place_ + bytes(summed.size() * sums_pitch());
      table_.fill(launch, {summed.to, summed.to + words.pixels}, table);
      call(microkernel_, words);
      summed.to += words.pixels;
      if (summed.to < pixels.to && summed.size() + piece_ <= most_pixels_) continue;
      tiles.finish(summed, channels, {memory + sums_place_, sums_pitch(), 1}, memory + transposed_place_);
      summed.from = summed.to;
    }
  }

  GemmCode code_;
  WindowTable table_;
  Entry* const microkernel_;
  const std::int64_t lanes_;

  // Of the present launch.
  Side channels_{1, 1, 1};
  std::int64_t line_ = 0;         ///< The pixels along the last row axis.
  std::int64_t piece_ = 0;        ///< The most of those in one call of the microkernel.
  std::int64_t most_pixels_ = 0;  ///< Whose sums wait for the epilogue.
  const std::byte* filter_ = nullptr;
  std::vector<std::int64_t> words_;
  // Where each of these is in a thread's memory.
  std::int64_t words_place_ = 0;
  std::int64_t table_place_ = 0;
  std::int64_t sums_place_ = 0;
  std::int64_t transposed_place_ = 0;
};

}  // namespace

std::unique_ptr<ProgramKernel> make_depthwise_kernel(const Program& program) {
  return std::make_unique<DepthwiseKernel>(program);
}

}  // namespace tarry::cpu
