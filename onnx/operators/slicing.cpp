// Operators that cut parts out of a tensor, or add borders to it.

#include <limits>

#include "onnx/operators/operands.h"
#include "onnx/operators/operator.h"
#include "ops/composing.h"
#include "tarry/indexing.h"

namespace tarry::onnx {
namespace {

/// The dimensions that `axes` names, or with none the first `count`. There must be `count` of them.
Shape listed_dims(std::span<const std::int64_t> axes, std::size_t count, const Shape& shape) {
  check_rank(static_cast<std::int64_t>(count));
  Shape list = to_shape(axes);
  while (axes.empty() && std::cmp_less(list.rank(), count)) list.push_back(list.rank());
  if (std::cmp_not_equal(list.rank(), count))
    reject(ErrorKind::Value, "it has the axes {}, and values for {}", list, count);
  return dim_list(list, shape);
}

/// Exporters spell an open end as a huge number. It stays open, so that the result has the axis's size by
/// construction. An end that only happens to be the size is not, or the plan would depend on that chance.
Slice to_slice(std::int64_t start, std::int64_t stop, std::int64_t step, std::int64_t size) {
  const std::int64_t huge = std::max<std::int64_t>(std::numeric_limits<std::int32_t>::max(), size + 1);
  if (step > 0 ? start == 0 && stop >= huge : start == -1 && stop <= -huge) return {.step = step};
  // Unlike NumPy's, a backward slice that starts before the first element has that element.
  return {std::max(start, -size), stop, step};
}

Outputs slice_axes(Invocation& node) {
  const std::vector<std::int64_t> starts = node.integers(1, "starts");
  const std::vector<std::int64_t> ends = node.integers(2, "ends");
  const std::vector<std::int64_t> axes = node.integers(3, "axes");
  const std::vector<std::int64_t> steps =
      node.has(4) ? node.integers(4) : std::vector<std::int64_t>(starts.size(), 1);
  if (!node.has(1) && !node.attributes.has("starts")) reject(ErrorKind::Value, "it needs starts and ends");
  if (ends.size() != starts.size() || steps.size() != starts.size())
    reject(ErrorKind::Value, "it has {} starts, {} ends and {} steps", starts.size(), ends.size(),
           steps.size());
  const Tensor x = node.tensor(0);
  std::vector<Index> subscript(x.ndim(), Slice{});
  for (std::size_t place = 0; const std::int64_t dim : listed_dims(axes, starts.size(), x.shape())) {
    subscript[dim] = to_slice(starts[place], ends[place], steps[place], x.shape(static_cast<int>(dim)));
    ++place;
  }
  return slice(x, subscript);
}

/// From opset 18 the last part may be shorter.
std::vector<std::int64_t> equal_parts(const Invocation& node, std::int64_t length) {
  const std::int64_t count = node.output_count();
  require_at_least(count, 1, "the number of outputs");
  if (node.opset() < 18 && length % count != 0)
    reject(ErrorKind::Value, "an axis of {} does not split into {} equal parts", length, count);
  const std::int64_t most = (length + count - 1) / count;
  std::vector<std::int64_t> sizes(count);
  for (std::int64_t& size : sizes) {
    size = std::min(most, length);
    length -= size;
  }
  return sizes;
}

Outputs split_axis(Invocation& node) {
  std::vector<std::int64_t> sizes = node.integers(1, "split");
  const Tensor x = node.tensor(0);
  const int dim = axis_of(node, x, 0);
  if (sizes.empty()) sizes = equal_parts(node, x.shape(dim));
  for (const std::int64_t count :
       {std::ssize(sizes), node.attributes.integer("num_outputs", std::ssize(sizes))}) {
    if (count != node.output_count())
      reject(ErrorKind::Value, "it has {} outputs for {} parts", node.output_count(), count);
  }
  std::int64_t total = 0;
  for (const std::int64_t size : sizes) {
    require_at_least(size, 0, "the size of a part");
    total = add_sizes(total, size);
  }
  if (total != x.shape(dim))
    reject(ErrorKind::Value, "its parts add up to {}, and not to axis {} of shape {}", total, dim, x.shape());
  Data parts;
  for (std::int64_t start = 0; const std::int64_t size : sizes)
    parts.emplace_back(range_of(x, dim, std::exchange(start, start + size), size));
  return parts;
}

/// `widths` has a pair for each dimension. A negative width crops, before anything is added.
Tensor crop_and_pad(const Tensor& x, std::vector<PadWidth> widths, PadMode mode, const Operand& value) {
  Shape shape = x.shape();
  for (int dim = 0; dim < x.ndim(); ++dim) {
    const auto [before, after] = widths[dim];
    shape[dim] = add_sizes(shape[dim], add_sizes(before, after));
    if (shape[dim] < 0)
      reject(ErrorKind::Value, "pads of {} and {} are more than axis {} of shape {}", before, after, dim,
             x.shape());
  }
  const auto filled = [&] { return broadcast_to(to_tensor(value, x.dtype(), x.device()), shape); };
  Tensor cropped = x;
  Selection inside(shape);
  for (int dim = 0; dim < x.ndim(); ++dim) {
    const PadWidth cut{std::min<std::int64_t>(widths[dim].before, 0),
                       std::min<std::int64_t>(widths[dim].after, 0)};
    const std::int64_t kept = x.shape(dim) + cut.before + cut.after;
    if (kept < 0 && mode != PadMode::Constant)
      reject(ErrorKind::Value, "its pads leave nothing of axis {} of shape {} to repeat", dim, x.shape());
    if (kept < 0) return filled();
    if (kept < x.shape(dim)) cropped = range_of(cropped, dim, -cut.before, kept);
    widths[dim] = {widths[dim].before - cut.before, widths[dim].after - cut.after};
    inside.range(dim, widths[dim].before, kept);
  }
  if (mode == PadMode::Constant && value.tensor() != nullptr)
    return primitive::update(filled(), cropped, inside);
  return pad(cropped, widths, mode, value.number());
}

Outputs pad_axes(Invocation& node) {
  const std::vector<std::int64_t> pads = node.integers(1, "pads");
  const std::vector<std::int64_t> axes = node.has(3) ? node.integers(3) : std::vector<std::int64_t>();
  const Tensor x = node.tensor(0);
  const std::size_t count = node.has(3) ? axes.size() : x.ndim();
  if (pads.size() != 2 * count) reject(ErrorKind::Value, "it has {} pads for {} axes", pads.size(), count);
  std::vector<PadWidth> widths(x.ndim());
  for (std::size_t place = 0; const std::int64_t dim : listed_dims(axes, count, x.shape())) {
    widths[dim] = {pads[place], pads[count + place]};
    ++place;
  }
  const auto mode =
      static_cast<PadMode>(node.attributes.choice("mode", {"constant", "reflect", "edge", "wrap"}));
  if (mode != PadMode::Constant || !node.has(2))
    return crop_and_pad(x, std::move(widths), mode, node.attributes.real("value", 0));
  require_dtype(node, 2, x.dtype());
  return crop_and_pad(x, std::move(widths), mode, scalar_input(node, 2));
}

Outputs center_crop_pad(Invocation& node) {
  const std::vector<std::int64_t> sizes = node.integers(1);
  const Tensor x = node.tensor(0);
  const std::span<const std::int64_t> axes = node.attributes.integers("axes");
  if (axes.empty() && std::ssize(sizes) != x.ndim())
    reject(ErrorKind::Value, "it has {} sizes for shape {}", sizes.size(), x.shape());
  std::vector<PadWidth> widths(x.ndim());
  for (std::size_t place = 0; const std::int64_t dim : listed_dims(axes, sizes.size(), x.shape())) {
    require_at_least(sizes[place], 0, "a size");
    const std::int64_t growth = sizes[place++] - x.shape(static_cast<int>(dim));
    widths[dim] = {growth / 2, growth - growth / 2};
  }
  return crop_and_pad(x, std::move(widths), PadMode::Constant, 0);
}

}  // namespace

std::span<const Operator> slicing_operators() {
  static constexpr Operator kRows[] = {
      {"CenterCropPad", center_crop_pad},
      {"Pad", pad_axes},
      {"Slice", slice_axes},
      {"Split", split_axis},
  };
  return kRows;
}

}  // namespace tarry::onnx
