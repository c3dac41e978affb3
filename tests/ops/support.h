#pragma once

#include <limits>

#include "tarry/tarry.h"
#include "tests/support/harness.h"

namespace tarry::testing {

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// A computed tensor of `first`, `first + 1`, ...
Tensor counting(const Shape& shape, DType dtype = DType::Float32, int first = 0);
Tensor floats(const Values& values, DType dtype = DType::Float32);

void expect(const Tensor& tensor, const Shape& shape, const Values& expected, double tolerance = 0,
            std::source_location where = std::source_location::current());

/// One use of an op, for the checks that every op gets.
struct Usage {
  enum class Takes : std::uint8_t { Anything, Numbers, Floats };

  std::string name;
  /// The first size of the first shape is one that may be 0, and so is any size equal to it.
  std::vector<Shape> shapes;
  std::function<Tensor(const Tensors&)> call;
  Takes takes = Takes::Anything;
  Spread spread{-2, 2};
};

/// The ops that work on single elements.
std::vector<Usage> elementwise_usages();
/// All the others, but for those that read back.
std::vector<Usage> structured_usages();

}  // namespace tarry::testing
