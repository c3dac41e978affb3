#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "tarry/dtype.h"
#include "tarry/shape.h"

namespace tarry::inspect {

/// A copy of a value in main memory, in row-major order.
class Elements {
 public:
  Elements(DType dtype, const Shape& shape)
      : dtype(dtype), shape(shape), bytes(shape.elements() * size_of(dtype)) {}

  std::uint64_t bits(std::int64_t index) const;
  double number(std::int64_t index) const;
  std::string text(std::int64_t index) const;
  /// The element's index on each axis.
  Shape position(std::int64_t index) const;
  /// The element that broadcasts to `position`.
  std::int64_t index_of(const Shape& position) const;
  bool is_finite() const;
  /// Puts the elements in row-major order, where they came with this dimension last.
  void move_back_from_last(int dim);

  DType dtype;
  Shape shape;
  std::vector<std::byte> bytes;
};

/// Where two values of one shape and dtype differ most. All NaNs count as the same.
struct Difference {
  Difference(const Elements& fused, const Elements& unfused);

  bool is_none() const { return text.empty(); }

  /// As a share of the largest magnitude. It is infinite unless both elements are finite floats.
  double error = 0;
  std::string text;  ///< "1.5 fused and 1.25 unfused, at [0, 2] of float32[2, 3]".
};

/// The error that summing in another order may cause in a value that has been through this dtype.
double tolerance_for(DType dtype);

}  // namespace tarry::inspect
