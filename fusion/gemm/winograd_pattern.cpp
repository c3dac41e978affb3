#include "fusion/gemm/winograd_pattern.h"

#include <optional>

#include "fusion/lowering/value_builder.h"
#include "fusion/tuning.h"

namespace tarry::fusion {
namespace {

Size extent_of(const Step& step, AxisId axis, SizeTable& sizes) {
  return size_in(step, step.program.axes[axis].extent, sizes);
}

/// If the left operand is such windows, their channels.
std::optional<Size> channels_of_windows(const Step& step, SizeTable& sizes) {
  const Program& program = step.program;
  const Gemm& gemm = program.gemm;
  const ValueId offset = gemm.left.in_place.value().offset;
  const AxisId y = gemm.rows.end()[-2];
  const AxisId x = gemm.rows.back();
  for (const AxisId axis : set_of(gemm.k) | set_of({y, x})) {
    if (program.factor(offset, axis) == kNoValue) return {};
  }
  const auto step_of = [&](AxisId axis) { return size_in(step, program.factor(offset, axis), sizes); };
  const auto slides = [&](AxisId tap, AxisId pixel) {
    return extent_of(step, tap, sizes) == 3 && step_of(tap) == step_of(pixel);
  };
  if (!step_of(gemm.k.back()).is(1) || !slides(gemm.k[0], y)) return {};
  const Size last = extent_of(step, gemm.k.back(), sizes);
  if (gemm.k.size() == 3) return slides(gemm.k[1], x) ? std::optional(last) : std::nullopt;
  // Where both operands are dense, a window's columns and their channels have merged into one axis.
  return last == step_of(x) * 3 ? std::optional(step_of(x)) : std::nullopt;
}

}  // namespace

void match_winograd(Step& step, SizeTable& sizes, const Target& target) {
  Gemm& gemm = step.program.gemm;
  const bool has_window_axes = gemm.k.size() >= 2 && gemm.k.size() <= 3 && gemm.rows.size() >= 2;
  if (!target.can.winograd || !has_window_axes || !gemm.batch.empty() || !gemm.left.is_plain_in_place() ||
      gemm.left.dtype != DType::Float32 || gemm.right.dtype != DType::Float32)
    return;
  const std::optional<Size> channels = channels_of_windows(step, sizes);
  if (!channels) return;

  const Size side =
      min(extent_of(step, gemm.rows.end()[-2], sizes), extent_of(step, gemm.rows.back(), sizes));
  if (*channels < kLeastWinogradChannels) {
    step.refuse({Strategy::Winograd, "so few input channels do not repay the transforms"});
  } else if (side < kLeastWinogradSide) {
    step.refuse({Strategy::Winograd, "so few pixels do not repay transforming the filters"});
  } else {
    gemm.by_winograd = true;
  }
}

}  // namespace tarry::fusion
