#include "ops/nn/windows.h"

#include "ops/composing.h"

namespace tarry::nn {

Shape for_each_axis(const Shape& extent, int axes, std::int64_t least, const char* what) {
  if (extent.rank() != 1 && extent.rank() != axes)
    reject(ErrorKind::Value, "{} {} is not for {} axes", what, extent, axes);
  for (const std::int64_t size : extent) require_at_least(size, least, what);
  return extent.rank() == axes ? extent : Shape::filled(axes, extent[0]);
}

Shape last_sizes(const Tensor& x, int count) { return Shape(std::span(x.shape().end() - count, count)); }

Tensor padded_range(const Tensor& x, int dim, std::int64_t start, std::int64_t count) {
  const std::int64_t length = x.shape(dim);
  const std::int64_t first = std::clamp<std::int64_t>(start, 0, length);
  const std::int64_t kept = std::clamp<std::int64_t>(start + count, 0, length) - first;
  const Tensor part = kept == length ? x : range_of(x, dim, first, kept);
  Shape shape = x.shape();
  shape[dim] = count;
  return kept == count ? part
                       : primitive::surround(part, Selection::along(shape, dim, first - start, kept), 0);
}

Windows::Windows(int axes, const Shape& size, const Shape& stride, const Shape& dilation)
    : size(for_each_axis(size, axes, 1, "the window")),
      stride(for_each_axis(stride, axes, 1, "the stride")),
      dilation(for_each_axis(dilation, axes, 1, "the dilation")),
      before(Shape::filled(axes, 0)),
      after(before),
      overhang(before) {}

std::int64_t Windows::span(int axis) const {
  return add_sizes(multiply_sizes(size[axis] - 1, dilation[axis]), 1);
}

std::int64_t Windows::span(int axis, std::int64_t count) const {
  return add_sizes(multiply_sizes(count - 1, stride[axis]), span(axis));
}

void Windows::set_padding(const Padding& padding, const Tensor& x, OddPadding odd) {
  before = for_each_axis(padding, axes(), 0, "the padding");
  after = padding.after ? for_each_axis(*padding.after, axes(), 0, "the padding") : before;
  for (int axis = 0; padding.is_same && axis < axes(); ++axis) {
    const std::int64_t length = x.shape(axis - axes());
    require_at_least(length, 1, "the size of a spatial axis");
    const std::int64_t count = (length - 1) / stride[axis] + 1;
    share_padding(axis, std::max<std::int64_t>(span(axis, count) - length, 0), odd);
  }
}

void Windows::share_padding(int axis, std::int64_t total, OddPadding odd) {
  before[axis] = odd == OddPadding::After ? total / 2 : total - total / 2;
  after[axis] = total - before[axis];
}

void Windows::require_narrow_padding() const {
  for (int axis = 0; axis < axes(); ++axis) {
    if (const std::int64_t width = std::max(before[axis], after[axis]); width >= span(axis))
      reject(ErrorKind::Value, "a padding of {} is not narrower than the window {}", width, size);
  }
}

void Windows::keep_partial_window(const Tensor& x) {
  for (int axis = 0; axis < axes(); ++axis) {
    const std::int64_t input_end = add_sizes(before[axis], x.shape(axis - axes()));
    const std::int64_t slack = add_sizes(input_end, after[axis]) - span(axis);
    // How far it is from the last start that fits to the next multiple of the stride.
    const std::int64_t rest = slack % stride[axis];
    const std::int64_t missing = rest > 0 ? stride[axis] - rest : -rest;
    if (add_sizes(slack, missing) < input_end) overhang[axis] = missing;
  }
}

Tensor Windows::padded(const Tensor& x, Scalar fill) const {
  std::vector<PadWidth> widths;
  widths.reserve(axes());
  for (int axis = 0; axis < axes(); ++axis)
    widths.push_back({before[axis], add_sizes(after[axis], overhang[axis])});
  return pad(x, widths, PadMode::Constant, fill);
}

Shape Windows::counts(const Shape& padded) const {
  Shape all;
  for (int axis = 0; axis < axes(); ++axis) {
    const std::int64_t slack = padded[padded.rank() - axes() + axis] - span(axis);
    if (slack < 0) reject(ErrorKind::Value, "a window of {} does not fit the padded shape {}", size, padded);
    all.push_back(slack / stride[axis] + 1);
  }
  return all;
}

void Windows::across(Selection& view) const {
  const Shape count = counts(view.source);
  for (int axis = 0; axis < axes(); ++axis) {
    const int dim = view.source.rank() - axes() + axis;
    // A pointwise window keeps the axis whole, so the optimizer knows that it has the image's length.
    size[axis] == 1 && stride[axis] == 1 ? view.keep(dim) : view.range(dim, 0, count[axis], stride[axis]);
  }
}

void Windows::within(Selection& view) const {
  for (int axis = 0; axis < axes(); ++axis) {
    const int dim = view.source.rank() - axes() + axis;
    size[axis] == 1 ? view.broadcast() : view.range(dim, 0, size[axis], dilation[axis]);
  }
}

Tensor Windows::of(const Tensor& x, Scalar fill) const {
  const Tensor image = padded(x, fill);
  Selection view(image.shape());
  across(view.keep(0, x.ndim() - axes()));
  within(view);
  return primitive::view(image, view);
}

Shape Windows::inner_axes() const {
  Shape inner;
  for (int axis = -axes(); axis < 0; ++axis) inner.push_back(axis);
  return inner;
}

}  // namespace tarry::nn
