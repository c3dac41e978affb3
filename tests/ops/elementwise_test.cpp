#include <cmath>
#include <numbers>

#include "tests/ops/support.h"

namespace tarry::testing {
namespace {

TEST_CASE("math functions are the ones that they are named after") {
  const Tensor x = floats({0.625});
  const Tensor y = floats({1.75});
#define TARRY_UNARY(name, at, value) check_values(name(at), {std::name(value)}, 3e-7);
#define TARRY_SMALL(name) TARRY_UNARY(name, x, 0.625)
#define TARRY_BINARY(name) check_values(name(x, -y), {std::name(0.625, -1.75)}, 3e-7);
  // clang-format off
  TARRY_SMALL(acos) TARRY_SMALL(asin) TARRY_SMALL(asinh) TARRY_SMALL(atan) TARRY_SMALL(atanh) TARRY_SMALL(cbrt)
  TARRY_SMALL(cos) TARRY_SMALL(cosh) TARRY_SMALL(erf) TARRY_SMALL(exp) TARRY_SMALL(exp2) TARRY_SMALL(expm1)
  TARRY_SMALL(log) TARRY_SMALL(log10) TARRY_SMALL(log1p) TARRY_SMALL(log2) TARRY_SMALL(sin) TARRY_SMALL(sinh)
  TARRY_SMALL(sqrt) TARRY_SMALL(tan) TARRY_SMALL(tanh) TARRY_SMALL(erfc) TARRY_UNARY(acosh, y, 1.75)
  TARRY_BINARY(atan2) TARRY_BINARY(copysign) TARRY_BINARY(hypot) TARRY_BINARY(pow)
  // clang-format on
#undef TARRY_BINARY
#undef TARRY_SMALL
#undef TARRY_UNARY
                      check_values(exp10(floats({2})), {100}, 3e-7);
  check_values(rsqrt(floats({4, 0})), {0.5, kInf});
  check_values(reciprocal(asarray({4, 0})), {0.25, kInf});
  check_values(fma(floats({1 + 0x1p-12}), 1 + 0x1p-12, -1), {0x1p-11 + 0x1p-24});
  check_values(fma(asarray({2, 3}), 4, 1), {9, 13});
}

TEST_CASE("rounding, signs and classes of floats") {
  const Tensor x = floats({-2.5, -0.0, 0.5, 1.5, kInf, kNaN});
  check_values(round(x), {-2, -0.0, 0, 2, kInf, kNaN});
  check_values(floor(x), {-3, -0.0, 0, 1, kInf, kNaN});
  check_values(ceil(x), {-2, -0.0, 1, 2, kInf, kNaN});
  check_values(trunc(x), {-2, -0.0, 0, 1, kInf, kNaN});
  check_values(abs(x), {2.5, 0, 0.5, 1.5, kInf, kNaN});
  check_values(square(x), {6.25, 0, 0.25, 2.25, kInf, kNaN});
  check_values(sign(x), {-1, 0, 1, 1, 1, kNaN});
  check_values(signbit(x[Slice{0, 5}]), {1, 1, 0, 0, 0});
  check_values(isnan(x), {0, 0, 0, 0, 0, 1});
  check_values(isinf(-x), {0, 0, 0, 0, 1, 0});
  check_values(isfinite(x), {1, 1, 1, 1, 0, 0});
  check_values(!x, {0, 1, 0, 0, 0, 0});
  check_values(sign(asarray({-7, 0, 7})), {-1, 0, 1});
  check_values(sign(asarray({0, 200}, DType::UInt8)), {0, 1});
  check_values(signbit(asarray({-7, 0})), {1, 0});
}

TEST_CASE("operators") {
  const Tensor a = asarray({-6, 5, 3});
  check_values(a + 1, {-5, 6, 4});
  check_values(1 - a, {7, -4, -2});
  check_values(a * a, {36, 25, 9});
  check_values(a / 2, {-3, 2.5, 1.5});
  check_values(stack({a & 3, a | 1, a ^ 1, ~a, a << 1, a >> 1}),
               {2, 1, 3, -5, 5, 3, -5, 4, 2, 5, -6, -4, -12, 10, 6, -3, 2, 1});
  check_values(stack({a == 3, a != 3, a < 3, a <= 3, a > 3, 3 >= a}),
               {0, 0, 1, 1, 1, 0, 1, 0, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1});
  const Tensor p = asarray({0, 0, 2, 2});
  const Tensor q = asarray({false, true, false, true});
  check_values(stack({logical_and(p, q), logical_or(p, q), logical_xor(p, q)}),
               {0, 0, 0, 1, 0, 1, 1, 1, 0, 1, 1, 0});
  check_values(where(q, 1, 2.5), {2.5, 1, 2.5, 1});
  check_values(add(1, 2), {3});

  Tensor b = a;
  b += asarray({1}, DType::Int8);
  check_values(b, {-5, 6, 4});
  check_values(a, {-6, 5, 3});
}

TEST_CASE("division rounds down, and agrees with the remainder") {
  for (const DType dtype : {DType::Int8, DType::Float32}) {
    const Tensor a = asarray({-9, 9, -9, 9}, dtype);
    const Tensor b = asarray({4, -4, -4, 4}, dtype);
    check_values(floor_divide(a, b), {-3, -3, 2, 2});
    check_values(a % b, {3, -3, -1, 1});
  }
  check_values(floor_divide(asarray({7}), 0), {0});
  check_values(asarray({7}) % 0, {0});
  const Tensor a = floats({1, kInf, 1, -1, -0.0, 4, 1}, DType::Float64);
  const Tensor b = floats({0.1, 2, kInf, kInf, 3, -2, 0}, DType::Float64);
  check_values(floor_divide(a, b), {9, kInf, 0, -0.0, -0.0, -2, kInf});
  check_values(a % b, {std::fmod(1, 0.1), kNaN, 1, kInf, 0, -0.0, kNaN});
}

TEST_CASE("powers") {
  check_values(pow(asarray({3, -2, 0, 5, -1, 1}, DType::Int16), asarray({9, 3, 0, -1, -3, -2}, DType::Int16)),
               {19683, -8, 1, 0, -1, 1});
  check_values(pow(asarray({3}, DType::UInt8), 6), {729 % 256});
  check_values(pow(asarray({3}), 0), {1});
  check_values(pow(asarray({4}), 0.5), {2}, 3e-7);
  check_values(pow(floats({-0.0, -kInf, -1, 9}), 0.5), {0, kInf, kNaN, 3});
  check_values(pow(2, floats({3, -kInf})), {8, 0}, 3e-7);
  check_values(pow(floats({-2, -0.0}), 3), {-8, -0.0});
  check_values(pow(floats({-2, -0.0}), -1), {-0.5, -kInf});
}

TEST_CASE("logaddexp, nextafter, clip and isclose") {
  check_values(
      logaddexp(floats({0, 1000, kInf, -kInf, -kInf, kNaN}), floats({0, 1000, kInf, -kInf, 2, kInf})),
      {std::numbers::ln2, 1000 + std::numbers::ln2, kInf, -kInf, 2, kNaN}, 3e-7);
  check_values(nextafter(floats({1, 1, -1, 0, -0.0, kInf, 1}), floats({2, 0, 0, -1, 0, 0, kNaN})),
               {1 + 0x1p-23, 1 - 0x1p-24, -1 + 0x1p-24, -0x1p-149, 0, finfo(DType::Float32).max, kNaN});
  check_values(nextafter(floats({1}, DType::BFloat16), 2), {1 + 0x1p-7});
  check_values(clip(floats({-3, 0.5, 3, kNaN}), -1, 1), {-1, 0.5, 1, kNaN});
  check_values(clip(floats({0, 0}), {}, floats({kNaN, -1})), {kNaN, -1});
  CHECK(clip(ones({1}, DType::Int8), zeros({1}, DType::Int32)).dtype() == DType::Int8);
  const Tensor a = floats({1, 1, kInf, kInf, 1, kNaN});
  const Tensor b = floats({1.000001, 1.1, kInf, -kInf, kInf, kNaN});
  check_values(isclose(a, b), {1, 0, 1, 0, 0, 0});
  CHECK(allclose(a, a, 0, 0, true));
  CHECK_FALSE(allclose(a, a));
}

TEST_CASE("promotion") {
  using enum DType;
  const auto of = [](DType dtype) { return ones({1}, dtype); };
  CHECK((of(Int8) + of(UInt8)).dtype() == Int16);
  CHECK((of(Int64) + of(Float16)).dtype() == Float16);
  CHECK((of(Float16) * of(BFloat16)).dtype() == Float32);
  CHECK((of(UInt8) + 1).dtype() == UInt8);
  CHECK((of(UInt8) + 1.0).dtype() == Float32);
  CHECK((of(Bool) + 1).dtype() == Int64);
  CHECK((of(BFloat16) * 0.1).dtype() == BFloat16);
  CHECK(exp(of(Int64)).dtype() == Float32);
  CHECK(floor(of(Int16)).dtype() == Int16);
  CHECK(fma(2.0, of(Int8), of(Float16)).dtype() == Float16);
  CHECK(nn::softmax(of(Float16)).dtype() == Float16);

  CHECK(can_cast(UInt8, Int16));
  CHECK_FALSE(can_cast(Int8, UInt64));
  CHECK_FALSE(can_cast(Float16, BFloat16));
  CHECK_FALSE(can_cast(Int8, Float64));
  CHECK(finfo(Float16).max == 65504);
  CHECK(finfo(BFloat16).eps == 0x1p-7);
  CHECK(finfo(Float64).smallest_normal == std::numeric_limits<double>::min());
  CHECK(iinfo(Int16).min == -32768);
  CHECK(iinfo(UInt64).max == std::numeric_limits<std::uint64_t>::max());
}

}  // namespace
}  // namespace tarry::testing
