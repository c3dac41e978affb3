// The other tests are worth what the oracle is worth, so these pin it to values that are known from
// elsewhere.

#include "tests/support/oracle.h"

#include <cmath>

#include "tarry/tarry.h"
#include "tests/support/arithmetic.h"
#include "tests/support/harness.h"

namespace tarry::testing {
namespace {

using enum DType;

Expected expected(const Tensor& tensor) { return oracle({&tensor, 1})[0]; }

bool allows(const Tensor& tensor, const Values& elements) {
  std::vector<std::uint64_t> bits;
  for (const double element : elements) bits.push_back(Scalar(element).bits_as(tensor.dtype()));
  return std::ssize(bits) == tensor.size() && first_mismatch(expected(tensor), bits).empty();
}

TEST_CASE("the oracle interprets each primitive, and runs nothing") {
  const Tensor x = asarray({{1, 2, 3}, {4, 5, 6}}, Float32);
  Tensor updated = x;
  slice_assign(updated, {Slice{}, Slice{0, 3, 2}}, 9);
  const Stats moved = stats_during([&] {
    CHECK(allows(10 - x * arange(3), {10, 8, 4, 10, 5, -2}));
    CHECK(allows(flatten(flip(x, 0).mT()), {4, 1, 5, 2, 6, 3}));
    CHECK(allows(updated, {9, 2, 9, 9, 5, 9}));
    CHECK(allows(take(x, asarray({-1, 0}), 1), {3, 1, 6, 4}));
    CHECK(allows(index_add(x, asarray({1, 1}), x), {1, 2, 3, 9, 12, 15}));
    CHECK(allows(matmul(x, x.mT()), {14, 32, 32, 77}));
    CHECK(allows(prod(x, 0), {4, 10, 18}));
    CHECK(allows(cumulative_sum(x, 1), {1, 3, 6, 4, 9, 15}));
    CHECK(allows(sort(-x), {-3, -2, -1, -6, -5, -4}));
    CHECK(expected(take(x, asarray({6})) + 1).fails == Expected::Fails::Yes);
  });
  CHECK(moved.kernels_launched == 0);
}

TEST_CASE("the oracle's Philox gives the published answer for a zero counter and key") {
  CHECK(compute(ScalarOp::Philox, std::array<std::uint64_t, 2>{}, UInt64, UInt64) == 0xe169c58d'6627e8d5);
}

TEST_CASE("the oracle allows an exact op one result, and a math function two steps either way") {
  const Tensor one = asarray({1}, Float32);
  CHECK(allows(one / 3, {1.0F / 3}));
  CHECK_FALSE(allows(one / 3, {std::nextafter(1.0F / 3, 0.0F)}));
  CHECK_FALSE(allows(one * -0.0, {0.0}));
  const double e = static_cast<float>(std::exp(1.0));
  for (const int steps : {-3, -2, 0, 2, 3})
    CHECK(allows(exp(one), {e + steps * 0x1p-22}) == (std::abs(steps) <= 2));
  CHECK_FALSE(allows(exp(one), {NAN}));
}

TEST_CASE("the oracle allows a sum its rounding errors and no more") {
  CHECK_FALSE(allows(sum(ones({1000})), {1000.0001}));
  const Tensor total = sum(full({1000}, 0.1));
  CHECK(allows(total, {100.001}));
  CHECK_FALSE(allows(total, {100.002}));
  CHECK(allows(total * 2 - 200, {0.002}));
  CHECK_FALSE(allows(total * 2 - 200, {0.004}));
  CHECK(expected(total < 100).elements[0].unknown());
  CHECK(expected(total < 101).elements[0].exact());
}

}  // namespace
}  // namespace tarry::testing
