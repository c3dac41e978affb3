// The conversions that kernels do, against the host's. tests/python checks both against ml_dtypes.

#include <cmath>
#include <numeric>

#include "tests/ops/support.h"
#include "tests/support/oracle.h"

namespace tarry::testing {
namespace {

Tensor every_pattern(DType dtype) {
  std::vector<std::uint64_t> bits(std::size_t{1} << (8 * size_of(dtype)));
  std::iota(bits.begin(), bits.end(), 0);
  return from_bits(bits, {std::ssize(bits)}, dtype);
}

void check_against_host(const Tensor& x, DType dtype) {
  const std::vector<std::uint64_t> given = bits_of(x);
  const std::vector<std::uint64_t> found = bits_of(astype(x, dtype));
  const auto is_nan = [&](std::uint64_t bits) {
    return std::isnan(Scalar::from_bits(bits, dtype).to_double());
  };
  std::vector<std::uint64_t> wrong;
  for (std::size_t place = 0; place < given.size(); ++place) {
    const Scalar number = Scalar::from_bits(given[place], x.dtype());
    const std::uint64_t expected = number.bits_as(dtype);
    // The sign of a NaN is not promised, even where it becomes a zero.
    const bool is_same_zero = std::isnan(number.to_double()) &&
                              Scalar::from_bits(expected, dtype).to_double() == 0 &&
                              Scalar::from_bits(found[place], dtype).to_double() == 0;
    if (found[place] != expected && !(is_nan(found[place]) && is_nan(expected)) && !is_same_zero)
      wrong.push_back(given[place]);
  }
  INFO(to_string(x.dtype()) << " to " << to_string(dtype));
  CAPTURE(wrong);
  CHECK(wrong.empty());
}

TEST_CASE("every byte of a storage-only dtype converts as on the host") {
  for (const DType from : kStorageOnlyDTypes) {
    for (const DType to : {DType::Float32, DType::Int8, DType::Float8E5M2FNUZ}) {
      if (to != from) check_against_host(every_pattern(from), to);
    }
  }
}

TEST_CASE("every bfloat16 converts to a storage-only dtype as on the host") {
  const Tensor x = every_pattern(DType::BFloat16);
  for (const DType to : kStorageOnlyDTypes) check_against_host(x, to);
}

TEST_CASE("every dtype's hard cases convert to storage-only dtypes as on the host") {
  for (const DType from : kAllDTypes) {
    for (const DType to : {DType::Float8E4M3FN, DType::Float8E8M0FNU, DType::Int4})
      check_against_host(special_values(from), to);
  }
}

TEST_CASE("a conversion to a storage-only dtype rounds once") {
  const Tensor near_ties = floats({1.0625 + 0x1p-40, 1.1875 - 0x1p-40, 0x1p-10 + 0x1p-50}, DType::Float64);
  check_values(astype(near_ties, DType::Float8E4M3FN), {1.125, 1.125, 0x1p-9});
  constexpr std::int64_t kTie = std::int64_t{3} << 60;
  check_values(astype(from_vector<std::int64_t>({kTie - 1, kTie}, {2}), DType::Float8E8M0FNU),
               {0x1p61, 0x1p62});
}

TEST_CASE("a write checks an index that is the bits of a storage-only value") {
  Tensor x = counting({4});
  const Tensor fifteen = bitcast(full({1}, -1, DType::Int4), DType::Int8);
  check_error([&] { slice_assign(x, {fifteen}, 9); }, ErrorKind::Index, "15");
  check_values(x, {0, 1, 2, 3});
}

TEST_CASE("conversions of storage-only dtypes fuse with the ops round them") {
  const Tensor x = sample({8, 40});
  const Tensor weights = stored(astype(sample({40, 8}), DType::Int4));
  const auto rounded = [&] { return astype(astype(x * 2, DType::Float8E4M3FN).mT(), DType::Float32) + 1; };
  CHECK(kernels_for(rounded()) == 1);
  check_against_oracle(rounded);
  check_against_oracle([&] { return matmul(x, astype(weights, DType::Float32) * 0.25); });
  check_against_oracle([&] { return take(concat({weights, flip(weights, 0)}), arange(0, 80, 7), 0); });
}

}  // namespace
}  // namespace tarry::testing
