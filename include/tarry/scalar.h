#pragma once

#include <bit>
#include <concepts>
#include <cstdint>

#include "tarry/dtype.h"

namespace tarry {

/// A plain number. Beside a tensor it takes the tensor's dtype, if that is of its own kind or a wider one.
class TARRY_API Scalar {
 public:
  constexpr Scalar(std::same_as<bool> auto value) : bits_(value ? 1 : 0), held_as_(DType::Bool) {}
  constexpr Scalar(std::signed_integral auto value)
      : bits_(static_cast<std::uint64_t>(std::int64_t{value})), held_as_(DType::Int64) {}
  template <std::unsigned_integral T>
    requires(!std::same_as<T, bool>)
  constexpr Scalar(T value)
      : bits_(value), held_as_(std::uint64_t{value} >> 63 != 0 ? DType::UInt64 : DType::Int64) {}
  constexpr Scalar(std::floating_point auto value)
      : bits_(std::bit_cast<std::uint64_t>(static_cast<double>(value))), held_as_(DType::Float64) {}

  /// The element of `dtype` whose bits are the low bits of `bits`.
  static Scalar from_bits(std::uint64_t bits, DType dtype);

  /// The dtype that it has on its own: bool, int64 or float32 (uint64 past the range of int64).
  constexpr DType dtype() const { return is_float(held_as_) ? DType::Float32 : held_as_; }

  /// False for an integer that an integer dtype cannot hold.
  bool fits(DType dtype) const;
  /// Converted as `astype` converts, in the low bits of the result.
  std::uint64_t bits_as(DType dtype) const;
  double to_double() const;
  std::int64_t to_int64() const { return static_cast<std::int64_t>(bits_as(DType::Int64)); }

 private:
  std::uint64_t bits_;
  DType held_as_;
};

}  // namespace tarry
