#pragma once

#include "ops/selection.h"
#include "tarry/nn.h"

namespace tarry::nn {

inline constexpr int kMostSpatialAxes = 3;

/// `extent` with a number for each of `axes`. A single number stands for all of them.
Shape for_each_axis(const Shape& extent, int axes, std::int64_t least, const char* what);
Shape last_sizes(const Tensor& x, int count);
/// `count` elements from `start` along `dim`, with zeros where `x` has none.
Tensor padded_range(const Tensor& x, int dim, std::int64_t start, std::int64_t count);

/// Which end of an axis gets the odd element, when padding is shared between them.
enum class OddPadding : bool { After, Before };

/// Windows over the last axes of a tensor. A convolution is a product over a view of them, and a pool a
/// reduction.
struct Windows {
  /// With no padding.
  Windows(int axes, const Shape& size, const Shape& stride, const Shape& dilation);

  int axes() const { return size.rank(); }
  /// How far one window reaches, with its gaps.
  std::int64_t span(int axis) const;
  /// How far `count` windows reach.
  std::int64_t span(int axis, std::int64_t count) const;

  void set_padding(const Padding& padding, const Tensor& x, OddPadding odd = OddPadding::After);
  void share_padding(int axis, std::int64_t total, OddPadding odd);
  /// Refuses padding that could hold a whole window.
  void require_narrow_padding() const;
  /// For a pool's `ceil_mode`: sets `overhang`.
  void keep_partial_window(const Tensor& x);

  Tensor padded(const Tensor& x, Scalar fill) const;
  /// How many windows there are along each axis of a padded shape.
  Shape counts(const Shape& padded) const;
  /// Adds the dimensions that go from window to window.
  void across(Selection& view) const;
  /// Adds the dimensions that go through one window.
  void within(Selection& view) const;
  /// `x`, padded, as `[..., window..., place in the window...]`.
  Tensor of(const Tensor& x, Scalar fill) const;
  /// The axes of that which go through one window.
  Shape inner_axes() const;

  Shape size, stride, dilation;
  Shape before, after;  ///< The padding.
  Shape overhang;       ///< How far the last window runs past the padding.
};

}  // namespace tarry::nn
