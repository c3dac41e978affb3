#pragma once

#include "ops/selection.h"

namespace tarry::nn {

/// `extent` with a number for each of `axes`. A single number stands for all of them.
Shape for_each_axis(const Shape& extent, int axes, std::int64_t least, const char* what);

/// Windows over the last axes of a tensor. A convolution is a product over a view of them, and a pool a
/// reduction.
struct Windows {
  Windows(int axes, const Shape& size, const Shape& stride, const Shape& padding, const Shape& dilation);

  Tensor padded(const Tensor& x, Scalar fill) const;
  /// Adds the dimensions that go from window to window.
  void across(Selection& view) const;
  /// Adds the dimensions that go through one window.
  void within(Selection& view) const;

  Shape size, stride, padding, dilation;
};

}  // namespace tarry::nn
