#pragma once

#include <cstdint>

#include "tarry/tensor.h"

// The discrete Fourier transform as matrix products, in float64.

namespace tarry::onnx {

struct Complex {
  Tensor real;
  Tensor imaginary{};  ///< Undefined for real values.
};

/// The sign of the exponent. Neither direction divides by the length.
enum class Direction : std::int8_t { Forward = -1, Inverse = 1 };

/// The first `bins` values of the transform of each row of a matrix. Rows may have any length but 0.
Complex fourier_transform(const Complex& rows, std::int64_t bins, Direction direction);

}  // namespace tarry::onnx
