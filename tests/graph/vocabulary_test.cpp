#include <cmath>
#include <limits>

#include "graph/dtype_traits.h"
#include "graph/layout.h"
#include "tarry/dtype_info.h"
#include "tests/support/harness.h"

namespace tarry::testing {
namespace {

using enum DType;

TEST_CASE("promotion follows the array API, in either order") {
  const std::array<DType, 3> rows[] = {{Bool, Int8, Int8},           {Int8, UInt8, Int16},
                                       {Int16, UInt8, Int16},        {Int32, UInt32, Int64},
                                       {UInt8, UInt64, UInt64},      {Int64, Float16, Float16},
                                       {Float16, BFloat16, Float32}, {BFloat16, Float64, Float64}};
  for (const auto& [a, b, promoted] : rows) {
    CHECK(result_type(a, b) == promoted);
    CHECK(result_type(b, a) == promoted);
  }
  check_error([] { result_type(UInt64, Int8); }, ErrorKind::Type, "uint64");
}

template <class T>
void check_row() {
  using Limits = std::numeric_limits<T>;
  const DTypeTraits& row = traits_of(dtype_of<T>);
  INFO(row.name);
  CHECK(row.bytes == sizeof(T));
  CHECK(row.digits == Limits::digits);
  CHECK(row.max_exponent == (Limits::is_integer ? Limits::digits : Limits::max_exponent));
  CHECK(is_float(row.dtype) == !Limits::is_integer);
  CHECK(is_signed(row.dtype) == (Limits::is_integer && Limits::is_signed));
}

TEST_CASE("the table of dtypes agrees with C++, and finfo with each float's bits") {
  std::apply([](auto... each) { (check_row<decltype(each)>(), ...); },
             std::tuple<bool, std::int8_t, std::int16_t, std::int32_t, std::int64_t, std::uint8_t,
                        std::uint16_t, std::uint32_t, std::uint64_t, float, double>());
  for (const DType dtype : kFloatDTypes) {
    const auto value = [&](std::uint64_t bits) { return Scalar::from_bits(bits, dtype).to_double(); };
    const std::uint64_t infinity = highest(dtype).bits_as(dtype);
    CHECK(finfo(dtype).max == value(infinity - 1));
    CHECK(finfo(dtype).eps == value(Scalar(1).bits_as(dtype) + 1) - 1);
    CHECK(finfo(dtype).smallest_normal == value(infinity & -infinity));
  }
}

TEST_CASE("a cast is safe exactly if it stays in its family and keeps the extreme values") {
  const auto hard_values = [](DType dtype) -> std::vector<Scalar> {
    if (is_float(dtype)) return {finfo(dtype).max, 1 + finfo(dtype).eps};
    return {lowest(dtype), highest(dtype)};
  };
  for (const DType from : kAllDTypes) {
    for (const DType to : kAllDTypes) {
      const auto is_kept = [&](Scalar value) {
        return value.fits(to) && Scalar::from_bits(value.bits_as(to), to).to_double() == value.to_double();
      };
      const bool same_family = is_float(from) == is_float(to) && is_integer(from) == is_integer(to);
      CAPTURE(from, to);
      CHECK(can_cast(from, to) == (same_family && std::ranges::all_of(hard_values(from), is_kept)));
    }
  }
}

TEST_CASE("16-bit floats round to nearest, ties to even") {
  CHECK(Scalar(1.0).bits_as(Float16) == 0x3c00);
  CHECK(Scalar(2049).bits_as(Float16) == Scalar(2048).bits_as(Float16));
  CHECK(Scalar(2051).bits_as(Float16) == Scalar(2052).bits_as(Float16));
  CHECK(Scalar(65519.0).bits_as(Float16) == 0x7bff);
  CHECK(Scalar(65520.0).bits_as(Float16) == 0x7c00);
  CHECK(Scalar(257).bits_as(BFloat16) == 0x4380);
  CHECK(Scalar(259).bits_as(BFloat16) == 0x4382);
  CHECK(std::isnan(static_cast<float>(tarry::BFloat16(std::bit_cast<float>(0x7f800001)))));
}

TEST_CASE("floats saturate into integers, and integers wrap") {
  for (const DType dtype : kIntegerDTypes) {
    CHECK(Scalar(1e30).bits_as(dtype) == highest(dtype).bits_as(dtype));
    CHECK(Scalar(-1e30).bits_as(dtype) == lowest(dtype).bits_as(dtype));
    CHECK(Scalar(NAN).bits_as(dtype) == 0);
    CHECK(Scalar(2.9).bits_as(dtype) == 2);
    CHECK(Scalar(-1).bits_as(dtype) == all_bits(dtype));
    CHECK(Scalar(-1).fits(dtype) == is_signed(dtype));
    CHECK(highest(dtype).fits(dtype));
  }
  CHECK_FALSE(Scalar(128).fits(Int8));
  CHECK_FALSE(highest(UInt64).fits(Int64));
}

TEST_CASE("a shape refuses a ninth dimension") {
  check_error([] { Shape::filled(kMaxRank + 1, 1); }, ErrorKind::Value, "at most 8");
}

TEST_CASE("a reshape keeps strides only where they can say it") {
  const auto strides = [](const Shape& from, const Shape& steps, const Shape& to) {
    return reshape_layout(from, steps, to).value_or(Layout{}).strides;
  };
  CHECK(strides({2, 3, 4}, {12, 4, 1}, {6, 2, 2}) == Shape{4, 2, 1});
  CHECK(strides({4, 6}, {1, 4}, {4, 2, 3}) == Shape{1, 12, 4});
  CHECK(strides({6}, {-2}, {2, 3}) == Shape{-6, -2});
  CHECK_FALSE(reshape_layout({4, 6}, {1, 4}, {24}));
  CHECK_FALSE(reshape_layout({2, 3}, {0, 1}, {6}));
  CHECK(is_dense({3, 1, 2}, {2, 99, 1}));
  CHECK_FALSE(is_dense({3, 2}, {1, 3}));
}

}  // namespace
}  // namespace tarry::testing
