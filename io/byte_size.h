#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>

#include "tarry/dtype.h"
#include "tarry/shape.h"

namespace tarry {

inline constexpr std::int64_t kMostBytes = std::int64_t{1} << 60;

/// The bytes of a dense tensor, for a shape that comes from outside. Nothing if a size is negative, or if the
/// strides would overflow, as those of an empty tensor can too.
inline std::optional<std::int64_t> byte_size(const Shape& shape, DType dtype) {
  std::int64_t bytes = size_of(dtype);
  for (const std::int64_t size : shape) {
    if (size < 0 || size > kMostBytes / bytes) return std::nullopt;
    bytes *= std::max<std::int64_t>(size, 1);
  }
  return shape.elements() == 0 ? 0 : bytes;
}

inline bool is_aligned(const void* data, DType dtype) {
  return std::bit_cast<std::uintptr_t>(data) % size_of(dtype) == 0;
}

}  // namespace tarry
