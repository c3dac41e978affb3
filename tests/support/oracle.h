#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tarry/tensor.h"
#include "tests/support/outcome.h"

namespace tarry::testing {

/// The custom op of the random programs. It rotates each operand by its one attribute.
inline constexpr std::string_view kRotateEach = "rotate_each";

/// What the oracle allows a tensor to be.
struct Expected {
  enum class Fails : std::uint8_t { No, Perhaps, Yes };

  Shape shape;
  DType dtype;
  std::vector<Outcome> elements{};  ///< In row-major order.
  /// It depends on a fold whose result can change with the order of its terms, and so with the plan.
  bool reordered = false;
  /// Reading it throws, since an index is out of range.
  Fails fails = Fails::No;
};

/// Interprets the pending ops behind the tensors, one at a time and an element at a time. It runs no kernel
/// and leaves them pending. No other thread may be using their streams.
std::vector<Expected> oracle(std::span<const Tensor> tensors);

/// The bits of each element, in row-major order. Computes the tensor.
std::vector<std::uint64_t> bits_of(const Tensor& tensor);

/// Describes the first element that is not allowed. Empty if all are.
std::string first_mismatch(const Expected& expected, std::span<const std::uint64_t> actual);

/// Describes the first element on which two runs of one program differ, where they are promised not to.
std::string first_difference(const Expected& expected, std::span<const std::uint64_t> first,
                             std::span<const std::uint64_t> second);

}  // namespace tarry::testing
