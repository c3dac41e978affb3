#pragma once

#include <string>
#include <string_view>

#include "tarry/tarry.h"
#include "tests/support/harness.h"

namespace tarry::testing {

inline std::int64_t occurrences(std::string_view text, std::string_view part) {
  std::int64_t count = 0;
  for (std::size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

inline void check_has(std::string_view text, std::string_view part) {
  INFO("no '" << part << "' in:\n" << text);
  CHECK(occurrences(text, part) > 0);
}

/// Rises from above 0 to below 1. It is in memory from the start, so no profile sees it made.
inline Tensor ramp(const Shape& shape) {
  std::vector<float> elements(shape.elements());
  for (std::size_t at = 0; at < elements.size(); ++at)
    elements[at] = static_cast<float>(at + 1) / static_cast<float>(elements.size() + 1);
  return from_vector(elements, shape);
}

inline Tensors assorted_inputs() {
  return {ramp({6, 8}), stored(flip(ramp({8, 6}).mT(), 0)), from_vector<std::int64_t>({5, 0, 3}, {3})};
}

/// Every kind of op.
inline Tensors assorted_ops(const Tensors& inputs) {
  const Tensor& x = inputs[0];
  Tensor updated = x * inputs[1];
  slice_assign(updated, {Slice{1, 3}}, 2.5);
  const Tensor rows = take(cumulative_sum(updated, 1), inputs[2], 0);
  const Tensor products = matmul(rows, reshape(x, {8, 6})) + arange(6);
  const Tensor order = argsort(x, 1);
  return {max(products, 0), scatter(x, order, inputs[1], 1), where(x > 0.5, 1, x)};
}

}  // namespace tarry::testing
