#include "kernels/cpu/launch/quantized_kernel.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "kernels/cpu/gemm_tuning.h"
#include "kernels/cpu/launch/gemm_blocks.h"
#include "kernels/cpu/launch/kernel.h"
#include "kernels/cpu/launch/quantized_panels.h"
#include "kernels/cpu/microkernels/quantized_gemm.h"
#include "runtime/thread_pool.h"

namespace tarry::cpu {
namespace {

struct OperandGrids {
  BlockGrid quants;
  BlockGrid scales;
};

/// One launch's sizes and strides, and how it is cut into tasks.
struct Geometry {
  OperandGrids left;  ///< Only if it is quantised.
  OperandGrids right;
  std::int64_t blocks;
  Side rows;
  Side columns;
  int threads;
};

QuantizedForm form_of(const Program& program) {
  const Gemm& gemm = program.gemm;
  QuantizedForm form{.format = gemm.right.format->format,
                     .right_scale = program.buffers[gemm.right.scales.buffer]};
  if (gemm.left.is_quantized()) form.left_scale = program.buffers[gemm.left.scales.buffer];
  return form;
}

class QuantizedKernel final : public Kernel {
 public:
  explicit QuantizedKernel(const Program& program)
      : code_(program),
        gemm_(program.gemm),
        format_(*gemm_.right.format),
        microkernels_(quantized_microkernels(form_of(program), code_.set)),
        panels_(code_.set, microkernels_.columns) {}

  void launch(Executor& executor, const Launch& launch) override {
    fit(launch);
    const Geometry& at = *geometry_;
    const QuantizedPanels::Scales scales = panels_.scales(at.right.scales, launch, at.threads);
    // An infinite scale makes values of inf, -inf and NaN (for a quant of 0), whose sum differs from the
    // scale times the sum of the quants. Only decoding each value gives the right answer.
    if (scales.has_infinite || (gemm_.left.is_quantized() && has_infinite_scale(at.left.scales, launch))) {
      if (!as_floats_) as_floats_ = make_gemm_kernel(code_.program);  // It shares this one's code.
      return as_floats_->launch(executor, launch);
    }
    const BufferRef quants = panels_.quants(at.right.quants, format_, launch, at.threads);
    run_tasks(launch, quants->data, scales.data);
  }

 private:
  /// Works the geometry out again, unless the sizes and the threads are as they were.
  void fit(const Launch& launch) {
    const std::span sizes(launch.arguments + code_.program.buffers.size(), code_.program.size_count);
    if (std::exchange(threads_, threads()) == threads_ && std::ranges::equal(sizes, sizes_)) return;
    sizes_.assign(sizes.begin(), sizes.end());

    const OperandGrids right = grids(gemm_.right, gemm_.columns, launch);
    Side rows(code_.points(gemm_.rows, launch), kQuantizedTaskRows, 1);
    Side columns(right.quants.lines, kQuantizedTaskResults / rows.block, microkernels_.columns);
    const std::int64_t quants = columns.size * right.quants.blocks * format_.values;
    // In additions, a quant costs about 3 to fetch and a quarter for each row.
    const int threads = CompiledProgram::threads_for(static_cast<double>(quants) * (3.0 + rows.size / 4.0));
    const std::int64_t tasks_each = std::clamp<std::int64_t>(
        quants * rows.size / threads / kLeastQuantizedTaskWork, 1, kMostQuantizedTasksPerThread);
    if (threads > 1) columns.cut(std::max(columns.blocks(), divide_up(threads * tasks_each, rows.blocks())));
    rows.block = std::min(rows.size, round_up(rows.block, microkernels_.rows));
    const OperandGrids left =
        gemm_.left.is_quantized() ? grids(gemm_.left, gemm_.rows, launch) : OperandGrids{};
    geometry_ = {left, right, right.quants.blocks, rows, columns, threads};
  }

  /// The plan promises that the last of some axes has the stride for them all.
  OperandGrids grids(const GemmOperand& operand, AxisList lines, const Launch& launch) const {
    const Program& program = code_.program;
    const AxisList blocks = gemm_.axes_over_blocks();
    const auto grid = [&](Location location) {
      const auto step = [&](AxisList axes) {
        return axes.empty() ? 0 : code_.step_of(location, axes.back(), launch.arguments);
      };
      return BlockGrid{.buffer = location.buffer,
                       .dtype = program.buffers[location.buffer],
                       .start = code_.start_of(location, launch.arguments),
                       .lines = code_.points(lines, launch),
                       .line_step = step(lines),
                       .blocks = code_.points(blocks, launch),
                       .block_step = step(blocks)};
    };
    return {grid(*operand.in_place), grid(operand.scales)};
  }

  void run_tasks(const Launch& launch, const std::byte* quants, const std::byte* scales) const {
    const Geometry& at = *geometry_;
    constexpr std::int64_t kFloatBytes = sizeof(float);
    const std::int64_t pitch = at.columns.block + code_.set.lanes();
    const std::int64_t left_row_bytes =
        gemm_.left.is_quantized() ? at.blocks * std::int64_t{sizeof(BlockSummary)}
                                  : (at.blocks * format_.values + GemmTiles::kPadding) * kFloatBytes;
    Workspace workspace;
    const std::int64_t words_place =
        workspace.reserve(code_.word_count() * std::int64_t{sizeof(std::int64_t)});
    const std::int64_t left_place = workspace.reserve(microkernels_.rows * left_row_bytes);
    const std::int64_t result_place = workspace.reserve(at.rows.block * pitch * kFloatBytes);
    const std::int64_t transposed_place = workspace.reserve(
        code_.body_along_rows ? (at.rows.block + GemmTiles::kPadding) * pitch * kFloatBytes : 0);
    workspace.allocate(at.threads);

    // It captures by value, so that another thread finds it all in a cache line or two of this one's stack.
    const auto run = [=, this, &at, &workspace](std::int64_t task, int thread) {
      std::byte* const memory = workspace.of(thread);
      const Span rows = at.rows[task / at.columns.blocks()];
      const Span columns = at.columns[task % at.columns.blocks()];
      const std::int64_t blocks_before = columns.from * at.blocks;
      const GemmTiles tiles(code_, launch, reinterpret_cast<std::int64_t*>(memory + words_place), 0);
      multiply(launch, tiles, rows, memory + left_place,
               {.blocks = at.blocks,
                .panels = divide_up(columns.size(), microkernels_.columns),
                .quants = quants + blocks_before * format_.quant_bytes(),
                .scales = scales + blocks_before * size_of(at.right.scales.dtype),
                .result = memory + result_place,
                .result_pitch = pitch});
      tiles.finish(rows, columns, {memory + result_place, pitch, 1}, memory + transposed_place);
    };
    parallel_for(at.rows.blocks() * at.columns.blocks(), at.threads, run);
  }

  /// Calls a microkernel for every few rows. `words` lacks only the left operand.
  void multiply(const Launch& launch, const GemmTiles& tiles, Span rows, std::byte* scratch,
                QuantizedWords words) const {
    for (std::int64_t first = rows.from; first < rows.to; first += microkernels_.rows) {
      const Span own{first, std::min(first + microkernels_.rows, rows.to)};
      if (gemm_.left.is_quantized()) {
        set_left_quants(launch, own, reinterpret_cast<BlockSummary*>(scratch), words);
      } else {
        const Matrix floats = tiles.pack_left(own, {0, words.blocks * format_.values}, scratch);
        words.left = floats.data;
        words.left_row_step = floats.row_step;
        words.left_block_step = format_.values;
      }
      call(microkernels_.by_rows[own.size() - 1], words);
      words.result = static_cast<float*>(words.result) + own.size() * words.result_pitch;
    }
  }

  void set_left_quants(const Launch& launch, Span rows, BlockSummary* summaries,
                       QuantizedWords& words) const {
    const auto& [quants, scales] = geometry_->left;
    for (std::int64_t row = rows.from; row < rows.to; ++row) {
      call(microkernels_.summarize,
           SummarizeWords{words.blocks, quants.at(launch, row), quants.block_step, scales.at(launch, row),
                          scales.block_step, summaries + (row - rows.from) * words.blocks});
    }
    words.left = quants.at(launch, rows.from);
    words.left_row_step = quants.line_step;
    words.left_block_step = quants.block_step;
    words.summaries = summaries;
  }

  const GemmCode code_;
  const Gemm& gemm_;
  const detail::BlockLayout& format_;  ///< Of the right operand.
  const QuantizedMicrokernels& microkernels_;
  QuantizedPanels panels_;
  std::unique_ptr<Kernel> as_floats_;  ///< Made at the first infinite scale.

  // Of the last launch.
  int threads_ = 0;
  std::vector<std::int64_t> sizes_;
  std::optional<Geometry> geometry_;
};

}  // namespace

std::unique_ptr<Kernel> make_quantized_kernel(const Program& program) {
  return std::make_unique<QuantizedKernel>(program);
}

}  // namespace tarry::cpu
