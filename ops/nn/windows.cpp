#include "ops/nn/windows.h"

#include "ops/composing.h"

namespace tarry::nn {

Shape for_each_axis(const Shape& extent, int axes, std::int64_t least, const char* what) {
  if (extent.rank() != 1 && extent.rank() != axes)
    reject(ErrorKind::Value, "{} {} is not for {} axes", what, extent, axes);
  for (const std::int64_t size : extent) require_at_least(size, least, what);
  return extent.rank() == axes ? extent : Shape::filled(axes, extent[0]);
}

Windows::Windows(int axes, const Shape& size, const Shape& stride, const Shape& padding,
                 const Shape& dilation)
    : size(for_each_axis(size, axes, 1, "the window")),
      stride(for_each_axis(stride, axes, 1, "the stride")),
      padding(for_each_axis(padding, axes, 0, "the padding")),
      dilation(for_each_axis(dilation, axes, 1, "the dilation")) {}

Tensor Windows::padded(const Tensor& x, Scalar fill) const {
  std::vector<PadWidth> widths;
  for (const std::int64_t width : padding) widths.push_back({width, width});
  return pad(x, widths, PadMode::Constant, fill);
}

void Windows::across(Selection& view) const {
  for (int axis = 0; axis < size.rank(); ++axis) {
    const int dim = view.source.rank() - size.rank() + axis;
    const std::int64_t slack = view.source[dim] - 1 - multiply_sizes(size[axis] - 1, dilation[axis]);
    if (slack < 0)
      reject(ErrorKind::Value, "a window of {} does not fit the padded shape {}", size, view.source);
    view.range(dim, 0, slack / stride[axis] + 1, stride[axis]);
  }
}

void Windows::within(Selection& view) const {
  for (int axis = 0; axis < size.rank(); ++axis) {
    view.range(view.source.rank() - size.rank() + axis, 0, size[axis], dilation[axis]);
  }
}

}  // namespace tarry::nn
