#include "kernels/cpu/launch/halo.h"

#include <algorithm>
#include <limits>
#include <ranges>

namespace tarry::cpu {

Halo::Halo(const Program& program, const std::int64_t* arguments, std::int64_t image_rows,
           std::int64_t row_bytes)
    : image_rows_(image_rows),
      row_length_(row_bytes / size_of(program.buffers[program.gemm.depthwise.image.buffer])),
      least_(program.integer(program.values[program.gemm.depthwise.image.offset].operands[0], arguments)),
      greatest_(least_) {
  const auto measure = [&](AxisId axis) {
    const ValueId factor = program.factor(program.gemm.depthwise.image.offset, axis);
    return RowAxis{program.integer(program.axes[axis].extent, arguments),
                   factor == kNoValue ? 0 : program.integer(factor, arguments)};
  };
  for (const AxisId axis : program.gemm.rows) axes_.push_back(measure(axis));
  for (const auto* axes : {&program.gemm.k, &program.gemm.columns}) {
    for (const AxisId axis : *axes) {
      const auto [extent, step] = measure(axis);
      (step < 0 ? least_ : greatest_) += (extent - 1) * step;
    }
  }
}

std::int64_t Halo::offset_of(std::int64_t pixel) const {
  std::int64_t offset = 0;
  for (const auto [extent, step] : axes_ | std::views::reverse) {
    offset += pixel % extent * step;
    pixel /= extent;
  }
  return offset;
}

Span Halo::rows_read(Span pixels) const {
  std::int64_t lowest = std::numeric_limits<std::int64_t>::max();
  std::int64_t highest = std::numeric_limits<std::int64_t>::min();
  // Offsets are linear along a line, so its ends have the extremes.
  for (std::int64_t first = pixels.from, end = 0; first < pixels.to; first = end) {
    end = std::min(pixels.to, (first / line() + 1) * line());
    const auto [low, high] = std::minmax({offset_of(first), offset_of(end - 1)});
    lowest = std::min(lowest, low);
    highest = std::max(highest, high);
  }
  const auto row_of = [&](std::int64_t offset) {
    return std::clamp<std::int64_t>(offset / row_length_, 0, image_rows_ - 1);
  };
  return {row_of(lowest + least_), row_of(highest + greatest_) + 1};
}

std::int64_t Halo::most_rows_read(std::int64_t pixels, std::int64_t block) const {
  std::int64_t most = 0;
  for (std::int64_t from = 0; from < pixels; from += block)
    most = std::max(most, rows_read({from, std::min(pixels, from + block)}).size());
  return most;
}

}  // namespace tarry::cpu
