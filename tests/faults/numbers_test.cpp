// Plain numbers beside tensors that cannot hold them, and conversions that must round only once.

#include <cmath>

#include "tests/faults/common.h"

namespace tarry::testing {
namespace {

using enum DType;

Tensor halves(const Nested& numbers) { return asarray(numbers, Float16); }

FAULT_TEST("a number beside a 16-bit float is used in float32, and the result is rounded once") {
  const Tensor small = halves({0.01});
  const Tensor large = halves({30000});
  check_values(small * 65536, {655.5});
  check_values(large / 100000, {0.300048828125});
  check_values(70000 - large, {40000});
  check_values(large * 1e-8, {0.0003001689910888671875}, 1e-6);
  check_values(halves({1}) + 2049, {2050});
  check_values(asarray({1}, BFloat16) + 257, {258});
  check_values(100000 % large, {10000});
  check_values(floor_divide(100000, large), {3});
  check_values(pow(100000, halves({0.5})), {316.25});
  check_values(atan2(large, 90000), {0.32177734375});
  check_values(fma(small, 1e7, -1e5), {21.359375});
  check_values(logaddexp(halves({-65504}), -70000), {-65504});
  check_values(scatter(small, asarray({0}), 65536, 0, ScatterMode::Multiply), {655.5});
  check_values(index_add(large, asarray({0}), -70000), {-40000});
  CHECK((small * 65536).dtype() == Float16);
  CHECK(kernels_for(small * 0.1) == 1);
  check_against_oracle([&] { return Tensors{small * 65536, 0.1 / large, maximum(small, 0.1)}; });
}

FAULT_TEST("the gradient of a scaled 16-bit loss uses the number itself") {
  Tensor x = halves({0.5});
  x.set_requires_grad();
  (x * 65536).backward(halves({0.25}));
  check_values(x.grad(), {16384});
}

FAULT_TEST("a 16-bit float is compared with a number at its own precision, but not within its own range") {
  const Tensor x = halves({0, 0.1, 65504, INFINITY});
  check_values(x == 0.1, {0, 1, 0, 0});
  check_values(x > 70000, {0, 0, 0, 1});
  check_values(x == 70000, {0, 0, 0, 0});
  check_values(x < 1e-8, {1, 0, 0, 0});
  check_values(isclose(x, 66000, 0.01), {0, 0, 1, 0});
  check_values(clip(x, -1e5, 0.25), {0, 0.0999755859375, 0.25, 0.25});
}

FAULT_TEST("integers are compared with any number exactly") {
  const Tensor bytes = asarray({0, 255}, UInt8);
  for (const Tensor& always : {less(bytes, 256), greater(bytes, -1), 256 >= bytes, -1 <= bytes, bytes != -1,
                               bytes != NAN, bytes < INFINITY, bytes != 0.5}) {
    check_values(always, {1, 1});
  }
  for (const Tensor& never : {bytes >= 256, less(bytes, -1), greater(bytes, 1e30), bytes == 256, bytes == -1,
                              bytes <= NAN, isclose(bytes, 256)}) {
    check_values(never, {0, 0});
  }
  check_values(bytes < 254.5, {1, 0});
  check_values(bytes >= 0.5, {0, 1});
  check_values(bytes == 255.0, {0, 1});
  check_values(asarray({16777216, 16777217}) > 16777216.0, {0, 1});
  check_values(asarray({INT64_MAX}) < (std::uint64_t{1} << 63), {1});
  check_values(asarray({INT64_MAX}) < 0x1p63, {1});
  check_error([&] { eval(take(bytes, asarray({2})) < -1); }, ErrorKind::Index);
}

FAULT_TEST("a bound that can never be reached may be out of an integer's range") {
  const Tensor bytes = asarray({0, 255}, UInt8);
  check_values(clip(bytes, -5, 4095), {0, 255});
  check_values(clip(bytes, 3, 4095), {3, 255});
  check_values(minimum(256, bytes), {0, 255});
  CHECK(clip(bytes, 0, 4095).dtype() == UInt8);
  check_error([&] { clip(bytes, 256, 4095); }, ErrorKind::Value, "256 is out of range for uint8");
  check_error([&] { minimum(bytes, -1); }, ErrorKind::Value, "-1 is out of range for uint8");
}

/// In a kernel and on the host.
void check_rounds(Scalar number, DType from, DType to, double expected) {
  INFO(number.to_double() << " from " << to_string(from) << " to " << to_string(to));
  const Tensor x = from_numbers({number}, {1}, from);
  check_against_oracle([&] { return astype(x, to); });
  check_values(astype(x, to), {expected});
  check_values(full({}, number, to), {expected});
}

TEST_CASE("a conversion to a 16-bit float rounds once") {
  check_rounds(1 + 0x1p-11 + 0x1p-30, Float64, Float16, 1 + 0x1p-10);
  check_rounds(1 + 0x1p-11, Float64, Float16, 1);
  check_rounds(-1 - 0x3p-11 + 0x1p-52, Float64, Float16, -1 - 0x1p-10);
  check_rounds(65520 - 0x1p-20, Float64, Float16, 65504);
  check_rounds(0x1p-25 + 0x1p-70, Float64, Float16, 0x1p-24);
  check_rounds(1 + 0x1p-8 + 0x1p-40, Float64, BFloat16, 1 + 0x1p-7);
  check_rounds(0x1p-134 + 0x1p-180, Float64, BFloat16, 0x1p-133);
  check_rounds(-1e300, Float64, BFloat16, -INFINITY);
  check_rounds(NAN, Float64, BFloat16, NAN);
  check_rounds((1 << 30) + (1 << 22) + 1, Int32, BFloat16, 0x1p30 + 0x1p23);
  constexpr std::int64_t kPastTie = (std::int64_t{1} << 62) + (std::int64_t{1} << 54) + 1;
  check_rounds(kPastTie, Int64, BFloat16, 0x1p62 + 0x1p55);
  check_rounds(-kPastTie, Int64, BFloat16, -0x1p62 - 0x1p55);
  check_rounds(-257, Int64, BFloat16, -256);
  check_rounds(2 * std::uint64_t{kPastTie}, UInt64, BFloat16, 0x1p63 + 0x1p56);
  CHECK(tarry::Float16(1 + 0x1p-11 + 0x1p-30).bits == 0x3c01);
}

TEST_CASE("a number that names no enumerator is an error") {
  const Tensor x = ones({2, 32});
  const auto dtype = static_cast<DType>(77);
  const std::function<void()> with_dtype[] = {
      [&] { zeros({2}, dtype); },
      [&] { astype(x, dtype); },
      [&] { bitcast(x, dtype); },
      [&] { asarray({1}, dtype); },
      [&] { from_bytes({}, {0}, dtype); },
      [&] { arange(0, {}, 1, dtype); },
      [&] { sum(x, {}, false, dtype); },
      [&] { cumulative_sum(x, 0, dtype); },
      [&] { random::normal(0, 1, {2}, {.dtype = dtype}); },
      [&] { borrow({.dtype = dtype, .shape = {0}}); },
      [&] { x.read_into({}, dtype); },
      [&] { result_type(Int8, dtype); },
      [&] { can_cast(Int8, dtype); },
      [&] { finfo(dtype); },
      [&] { iinfo(dtype); },
  };
  for (const auto& call : with_dtype) check_error(call, ErrorKind::Type, "77 is no dtype");

  const std::function<void()> with_mode[] = {
      [&] { pad(x, {{1, 1}}, static_cast<PadMode>(77)); },
      [&] { scatter(x, asarray({{0}}), 1, 0, static_cast<ScatterMode>(77)); },
      [&] { searchsorted(x[0], x, static_cast<Side>(77)); },
      [&] { quantize(x, static_cast<BlockFormat>(77)); },
      [&] { QuantizedTensor::from_blocks(zeros({18}, UInt8), static_cast<BlockFormat>(77)); },
      [&] { nn::rope(x, 0, 100, static_cast<nn::RopePairs>(77)); },
      [&] { nn::cross_entropy(x, x, {.reduction = static_cast<nn::Reduction>(77)}); },
      [&] { set_log_callback({}, static_cast<LogLevel>(77)); },
  };
  for (const auto& call : with_mode) check_error(call, ErrorKind::Value, "77");

  const Device device{static_cast<DeviceKind>(77)};
  check_error([&] { zeros({2}, Float32, device); }, ErrorKind::Device, "77");
  check_error([&] { x.to_device(device); }, ErrorKind::Device, "77");
}

}  // namespace
}  // namespace tarry::testing
