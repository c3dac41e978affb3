#pragma once

#include <array>
#include <cstdint>
#include <source_location>

#include "tarry/tensor.h"

// Computed tensors on the default device, to test with. Making one launches no kernel.

namespace tarry::testing {

inline constexpr std::array kFloatDTypes{DType::Float16, DType::BFloat16, DType::Float32, DType::Float64};
inline constexpr std::array kIntegerDTypes{DType::Int8,  DType::Int16,  DType::Int32,  DType::Int64,
                                           DType::UInt8, DType::UInt16, DType::UInt32, DType::UInt64};
/// All that have arithmetic.
inline constexpr std::array kAllDTypes{DType::Bool,   DType::Int8,    DType::Int16,    DType::Int32,
                                       DType::Int64,  DType::UInt8,   DType::UInt16,   DType::UInt32,
                                       DType::UInt64, DType::Float16, DType::BFloat16, DType::Float32,
                                       DType::Float64};
inline constexpr std::array kStorageOnlyDTypes{
    DType::Float8E4M3FN,  DType::Float8E4M3FNUZ, DType::Float8E5M2,   DType::Float8E5M2FNUZ,
    DType::Float8E8M0FNU, DType::Float6E2M3FN,   DType::Float6E3M2FN, DType::Float4E2M1FN,
    DType::Int4,          DType::UInt4,          DType::Int2,         DType::UInt2};
static_assert(kAllDTypes.size() + kStorageOnlyDTypes.size() == kDTypeCount);

/// SplitMix64, which unlike the standard distributions gives the same numbers everywhere.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : state_(seed) {}

  std::uint64_t roll();
  std::int64_t below(std::int64_t bound) { return static_cast<std::int64_t>(roll() % bound); }
  double fraction() { return static_cast<double>(roll() >> 11) * 0x1p-53; }
  bool one_in(std::int64_t chances) { return below(chances) == 0; }
  auto pick(const auto& choices) { return std::begin(choices)[below(std::ssize(choices))]; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }

 private:
  std::uint64_t state_;
};

struct Spread {
  double low = -4;  ///< For unsigned dtypes, at least 0.
  double high = 4;  ///< Integers reach it too.
  std::uint64_t seed = 0;
  bool whole = false;  ///< Floats are integers too, so that sums of them are exact.
};

/// Uniform values. They depend on the arguments and on where the call is written, and on nothing else.
Tensor sample(const Shape& shape, DType dtype = DType::Float32, Spread spread = {},
              std::source_location where = std::source_location::current());

/// A vector of the dtype's hard cases: zeros, extremes, subnormals, ties, infinities and NaN.
Tensor special_values(DType dtype);

/// From the bits of each element, in row-major order.
Tensor from_bits(std::span<const std::uint64_t> bits, const Shape& shape, DType dtype);

}  // namespace tarry::testing
