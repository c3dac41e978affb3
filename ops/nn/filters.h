#pragma once

#include <cstdint>
#include <vector>

#include "tarry/tensor.h"

// How a value between pixels is made from the pixels round it. Pixel `i` has its centre at coordinate `i`.

namespace tarry::nn {

/// Which pixel is the nearest. The last two differ only halfway between two pixels.
enum class Rounding : std::uint8_t { Down, Up, HalfDown, HalfUp };

struct Filter {
  enum Kind : std::uint8_t { Nearest, Linear, Cubic };

  Kind kind = Nearest;
  Rounding rounding = Rounding::Down;  ///< For `Nearest`.
  double cubic_a = -0.75;              ///< The free parameter of Keys' cubic: its slope at a distance of 1.
  /// Above 1, the filter is this many times as wide, which is antialiasing.
  double stretch = 1;
  /// Pixels past an edge have no weight, and the others share it. Otherwise they repeat the edge.
  bool excludes_outside = false;

  /// The distance past which the weight is 0, before any stretching.
  int radius() const { return kind == Cubic ? 2 : 1; }
  /// The weight of a linear or cubic filter at a distance that is not negative, before any stretching.
  Tensor weight_at(const Tensor& distance) const;
};

/// One of the pixels that each coordinate reads.
struct Tap {
  Tensor pixel;  ///< Whole numbers in the coordinates' dtype. They may lie outside the image.
  Tensor weight;
};

/// The two taps of a linear filter, or the four of a cubic one, with no stretching.
std::vector<Tap> taps_at(const Tensor& coordinates, const Filter& filter);

/// The narrowest dtype for indices into `length` elements. Vectors convert and gather 32 bits faster.
DType index_dtype(std::int64_t length);
/// Pixels as indices into an axis of `length`. Whatever they hold, even NaN, the result is in range.
Tensor clamped_index(const Tensor& pixels, std::int64_t length, DType dtype);
/// Whether each coordinate is between the first pixel and the last.
Tensor is_inside(const Tensor& coordinates, std::int64_t length);

}  // namespace tarry::nn
