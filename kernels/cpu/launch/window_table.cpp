#include "kernels/cpu/launch/window_table.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "kernels/cpu/microkernels/depthwise.h"

namespace tarry::cpu {
namespace {

/// The part of `span` in which `0 <= first + step * position < limit`. The step is not negative.
Span where_within(Span span, std::int64_t first, std::int64_t step, std::int64_t limit) {
  const auto first_to_reach = [&](std::int64_t level) {
    if (first >= level) return span.from;
    if (step == 0) return span.to;
    return std::clamp(step == 1 ? level - first : divide_up(level - first, step), span.from, span.to);
  };
  return {first_to_reach(0), first_to_reach(limit)};
}

}  // namespace

void WindowTable::prepare(const Launch& launch, const GemmTiles& tiles, std::int64_t most_pixels) {
  const Program& program = code_.program;
  runs_ = code_.points(program.gemm.k, launch) / depthwise_.taps;
  pitch_ = positions(round_up(most_pixels, kDepthwisePixels));
  element_bytes_ = size_of(program.buffers[depthwise_.image.buffer]);
  row_extents_.clear();
  for (const AxisId axis : program.gemm.rows) row_extents_.push_back(code_.extent(axis, launch));
  offset_.location = depthwise_.image;
  prepare_index(offset_, launch, tiles);
  bounds_.resize(depthwise_.bounds.size());
  for (std::size_t number = 0; Index & bound : bounds_) {
    const Value& within = program.values[depthwise_.bounds[number++]];
    bound.location.offset = within.operands[0];
    bound.limit = program.integer(within.operands[1], launch.arguments);
    prepare_index(bound, launch, tiles);
  }

  const std::int64_t fill = bounds_.empty() ? 0 : program.integer(depthwise_.fill, launch.arguments);
  padding_.assign(code_.points(program.gemm.columns, launch) * element_bytes_, std::byte{0});
  for (std::size_t at = 0; fill != 0 && at < padding_.size(); at += element_bytes_)
    std::memcpy(&padding_[at], &fill, element_bytes_);
}

void WindowTable::prepare_index(Index& index, const Launch& launch, const GemmTiles& tiles) const {
  const Gemm& gemm = code_.program.gemm;
  const bool slides = depthwise_.slides();
  index.step = code_.step_of(index.location, slides ? gemm.k.back() : gemm.rows.back(), launch.arguments);
  index.of_run.resize(runs_);
  tiles.list_offsets(index.location, AxisList(gemm.k).first(gemm.k.size() - (slides ? 1 : 0)), {0, runs_},
                     index.of_run.data());
  for (std::int64_t& value : index.of_run) value += code_.start_of(index.location, launch.arguments);
  index.row_steps.clear();
  for (const AxisId axis : gemm.rows)
    index.row_steps.push_back(code_.step_of(index.location, axis, launch.arguments));
}

void WindowTable::fill(const Launch& launch, Span pixels, std::int64_t* table) const {
  // How far the offset and each bound have moved, from the first window to that of the first pixel.
  std::int64_t moved = 0;
  std::int64_t* const firsts = table + runs_ * pitch_;
  std::fill_n(firsts, bounds_.size(), 0);
  for (std::int64_t rest = pixels.from, axis = std::ssize(row_extents_) - 1; rest > 0; --axis) {
    const std::int64_t counter = rest % row_extents_[axis];
    rest /= row_extents_[axis];
    moved += counter * offset_.row_steps[axis];
    for (std::size_t number = 0; const Index& bound : bounds_)
      firsts[number++] += counter * bound.row_steps[axis];
  }
  const std::int64_t window = launch.arguments[depthwise_.image.buffer] + moved * element_bytes_;
  const std::int64_t step = offset_.step * element_bytes_;
  const auto padding = std::bit_cast<std::int64_t>(padding_.data());

  for (std::int64_t run = 0; run < runs_; ++run, table += pitch_) {
    Span inside{0, positions(pixels.size())};
    for (std::size_t number = 0; const Index& bound : bounds_)
      inside = where_within(inside, firsts[number++] + bound.of_run[run], bound.step, bound.limit);
    std::fill(table, table + inside.from, padding);
    std::int64_t address = window + offset_.of_run[run] * element_bytes_ + inside.from * step;
    for (std::int64_t position = inside.from; position < inside.to; ++position, address += step)
      table[position] = address;
    // The pixels that only round up the last register tile read the padding too.
    std::fill(table + inside.to, table + positions(round_up(pixels.size(), kDepthwisePixels)), padding);
  }
}

}  // namespace tarry::cpu
