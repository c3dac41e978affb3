#include "ops/nn/filters.h"

#include <limits>

#include "ops/composing.h"

namespace tarry::nn {
namespace {

// The pieces of Keys' cubic, for distances up to 1, and from 1 to 2.
Tensor cubic_near(const Tensor& distance, double a) {
  return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
}
Tensor cubic_far(const Tensor& distance, double a) { return a * (distance - 1) * square(distance - 2); }

}  // namespace

Tensor Filter::weight_at(const Tensor& distance) const {
  if (kind == Linear) return maximum(1 - distance, 0);
  return where(distance <= 1, cubic_near(distance, cubic_a), cubic_far(minimum(distance, 2), cubic_a));
}

std::vector<Tap> taps_at(const Tensor& coordinates, const Filter& filter) {
  const Tensor left = floor(detach(coordinates));
  const Tensor to_left = coordinates - left;
  const Tensor to_right = 1 - to_left;
  if (filter.kind == Filter::Linear) return {{left, to_right}, {left + 1, to_left}};
  return {{left - 1, cubic_far(to_left + 1, filter.cubic_a)},
          {left, cubic_near(to_left, filter.cubic_a)},
          {left + 1, cubic_near(to_right, filter.cubic_a)},
          {left + 2, cubic_far(to_right + 1, filter.cubic_a)}};
}

DType index_dtype(std::int64_t length) {
  return length <= std::numeric_limits<std::int32_t>::max() ? DType::Int32 : DType::Int64;
}

Tensor clamped_index(const Tensor& pixels, std::int64_t length, DType dtype) {
  // The conversion comes first, since it saturates and turns NaN into 0.
  return clip(astype(pixels, dtype), 0, length - 1);
}

Tensor is_inside(const Tensor& coordinates, std::int64_t length) {
  return (coordinates >= 0) & (coordinates <= length - 1);
}

}  // namespace tarry::nn
