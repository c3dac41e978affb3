#pragma once

#include <cstdint>

#include "ops/nn/filters.h"
#include "tarry/list.h"

// Resizing, one axis at a time. Indices and weights are computed in the graph, so a new size is only a new
// launch argument. Unless the filter is the nearest, the tensor must be float32 or float64.

namespace tarry::nn {

/// A ratio of lengths. With its parts kept apart, a coordinate that should be whole is exactly that.
struct Ratio {
  double numerator = 1;
  double denominator = 1;

  static Ratio of(std::int64_t numerator, std::int64_t denominator) {
    return {static_cast<double>(numerator), static_cast<double>(denominator)};
  }
  /// The fraction that a rounded number stands for, such as 3/5 for 0.6. `epsilon` is that of its dtype.
  static Ratio behind(double number, double epsilon);
  Ratio inverse() const { return {denominator, numerator}; }
  double value() const { return numerator / denominator; }
};

/// Pixel `i` of the result lies at coordinate `(i + offset) * step + shift` of the input.
struct Placement {
  Ratio step;
  double offset = 0;
  double shift = 0;

  /// The outer edges of the first pixels meet.
  static Placement half_pixel(Ratio step) { return {step, 0.5, -0.5}; }
  /// The centres of the first pixels meet, and so do those of the last.
  static Placement aligned_corners(std::int64_t length, std::int64_t count) {
    return {count > 1 ? Ratio::of(length - 1, count - 1) : Ratio{0, 1}};
  }
};

struct Resampling {
  int dim;
  std::int64_t count;  ///< The new size.
  Placement placement;
  Filter filter;
};

/// Resizes several axes, in the order that does the least work.
Tensor resample(const Tensor& x, List<Resampling> axes);

/// `x` at a float64 vector of coordinates along `dim`.
Tensor sample_along(const Tensor& x, int dim, const Tensor& coordinates, const Filter& filter);

/// The number of whole pixels in a scaled length. Refuses one that no axis can have.
std::int64_t whole_pixels(double length);

}  // namespace tarry::nn
