#include "onnx/operators/windows.h"

namespace tarry::onnx {
namespace {

enum class AutoPad : std::uint8_t { NotSet, Valid, SameUpper, SameLower };

AutoPad auto_pad(const Attributes& attributes) {
  if (attributes.text("auto_pad", "").empty()) return AutoPad::NotSet;
  return static_cast<AutoPad>(attributes.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}));
}

}  // namespace

int spatial_axes(const Tensor& x) {
  const int axes = x.ndim() - 2;
  if (axes < 1 || axes > nn::kMostSpatialAxes) {
    reject(ErrorKind::Value, "the shape {} must have a batch, channels, and 1 to {} spatial axes", x.shape(),
           nn::kMostSpatialAxes);
  }
  return axes;
}

Shape per_axis(const Attributes& attributes, std::string_view name, int axes,
               std::optional<std::int64_t> otherwise) {
  const std::span<const std::int64_t> list = attributes.integers(name);
  if (list.empty() && otherwise) return Shape::filled(axes, *otherwise);
  if (std::ssize(list) != axes)
    reject(ErrorKind::Value, "its attribute '{}' has {} numbers, and needs {}", name, list.size(), axes);
  return Shape(list);
}

nn::Windows unpadded_windows(const Attributes& attributes, const Shape& size) {
  const int axes = size.rank();
  return {axes, size, per_axis(attributes, "strides", axes, 1), per_axis(attributes, "dilations", axes, 1)};
}

nn::Padding padding_of(const Attributes& attributes, int axes) {
  switch (auto_pad(attributes)) {
    case AutoPad::Valid: return 0;
    case AutoPad::SameUpper:
    case AutoPad::SameLower: return nn::Padding::same();
    case AutoPad::NotSet: break;
  }
  const Shape pads = per_axis(attributes, "pads", 2 * axes, 0);
  return nn::Padding::uneven(Shape(std::span(pads.begin(), axes)),
                             Shape(std::span(pads.begin() + axes, axes)));
}

nn::OddPadding odd_padding_of(const Attributes& attributes) {
  return auto_pad(attributes) == AutoPad::SameUpper ? nn::OddPadding::After : nn::OddPadding::Before;
}

Shape kernel_shape(const Attributes& attributes, const Shape& weight, const Tensor& x) {
  const int axes = spatial_axes(x);
  if (weight.rank() != x.ndim())
    reject(ErrorKind::Value, "an input of shape {} does not fit a weight of shape {}", x.shape(), weight);
  const Shape size(std::span(weight.begin() + 2, axes));
  if (!attributes.integers("kernel_shape").empty() && per_axis(attributes, "kernel_shape", axes) != size)
    reject(ErrorKind::Value, "its attribute 'kernel_shape' does not fit a weight of shape {}", weight);
  return size;
}

nn::Windows windows_over(const Attributes& attributes, const Tensor& x, const Shape& size) {
  nn::Windows windows = unpadded_windows(attributes, size);
  windows.set_padding(padding_of(attributes, size.rank()), x, odd_padding_of(attributes));
  return windows;
}

}  // namespace tarry::onnx
