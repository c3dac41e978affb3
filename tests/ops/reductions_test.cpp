// Reductions, products and sorts.

#include <cmath>
#include <numeric>

#include "tests/ops/support.h"
#include "tests/support/oracle.h"

namespace tarry::testing {
namespace {

TEST_CASE("reductions") {
  const Tensor x = asarray({{1, 5, 5}, {4, 0, -3}}, DType::Int8);
  expect(sum(x), {}, {12});
  expect(sum(x, 0, true), {1, 3}, {5, 5, 2});
  expect(sum(x, Shape{}), {2, 3}, {1, 5, 5, 4, 0, -3});
  check_values(sum(x * 20, 1, false, DType::Int8), {220 - 256, 20});
  check_values(prod(x, -1), {25, 0});
  check_values(mean(x, 0), {2.5, 2.5, 1});
  check_values(max(x, 1), {5, 4});
  check_values(min(x, 0), {1, 0, -3});
  check_values(argmax(x, 1), {1, 0});
  check_values(argmin(x), {5});
  check_values(all(x, 1), {1, 0});
  check_values(any(x < 0, 1), {0, 1});
  check_values(count_nonzero(x, 1), {3, 2});
  check_values(argmax(floats({1, kNaN, 9, kNaN})), {1});
  check_values(nansum(floats({1, kNaN, 2})), {3});
  check_values(logsumexp(asarray({{1000, 1000}, {-kInf, -kInf}, {kInf, 0}}), 1),
               {1000 + std::log(2), -kInf, kInf}, 1e-7);
  check_values(sum(ones({4096}, DType::BFloat16)), {4096});
  expect(sum_to_shape(counting({6}, DType::Float32, 1), {2}), {2}, {6, 15});
  expect(sum_to_shape(counting({2, 2, 4}), {1, 2}), {1, 2}, {52, 68});

  CHECK(sum(x).dtype() == DType::Int64);
  CHECK(sum(x > 0).dtype() == DType::Int64);
  CHECK(prod(astype(x, DType::UInt8)).dtype() == DType::UInt64);
  CHECK(mean(x).dtype() == DType::Float32);
  CHECK(max(x).dtype() == DType::Int8);
}

TEST_CASE("reductions of nothing") {
  const Tensor x = zeros({2, 0});
  check_values(stack({sum(x), prod(x), mean(x), var(x), norm(x), logsumexp(x), all(x), any(x)}),
               {0, 1, kNaN, kNaN, 0, -kInf, 1, 0});
  CHECK(max(x, 0).shape() == Shape{0});
  expect(cumulative_prod(x, 1, {}, true), {2, 1}, {1, 1});
  expect(matmul(x, zeros({0, 3})), {2, 3}, {0});
}

TEST_CASE("a large value is stored over its input by the loop that reduces it", "[large]") {
  const Tensor bias = sample({1031});
  const auto shifted = [&] { return erf(sample({301, 1031}) + bias); };
  const Tensor expected = stored(shifted());
  const Tensor y = shifted();
  const Tensor most = max(y);
  eval(y, most);
  CHECK((bits_of(y) == bits_of(expected)));
  check_values(most, values(max(expected)));
}

TEST_CASE("variances and norms") {
  check_values(var(counting({4}, DType::Float32, 30000)), {1.25});
  check_values(var(counting({4}, DType::Int32, 2000000000)), {1.25});
  check_values(stddev(floats({1, 3, 5}), {}, 1), {2});
  check_values(var(floats({1, 3}), {}, 2), {kNaN});
  const Tensor x = floats({3, 0, -4});
  check_values(
      stack({norm(x), norm(x, 1), norm(x, 0), norm(x, kInf), norm(x, -kInf), norm(x, 3), norm(x, -1)}),
      {5, 7, 2, 4, 0, std::cbrt(91), 0}, 3e-7);
}

TEST_CASE("running folds and differences") {
  const Tensor x = asarray({2, 1, 4, 3});
  check_values(cumulative_sum(x), {2, 3, 7, 10});
  check_values(cumulative_prod(x, 0, DType::Float32, true), {1, 2, 2, 8, 24});
  check_values(cummax(x), {2, 2, 4, 4});
  check_values(cummin(floats({2, 1, kNaN, 0})), {2, 1, kNaN, kNaN});
  check_values(diff(x), {-1, 3, -1});
  check_values(diff(x, 0, 2, asarray(0), asarray({9})), {-3, 4, -4, 7});
  check_values(diff(x > 2), {0, 1, 0});
  CHECK(diff(x, 0, 99).size() == 0);
}

TEST_CASE("a running logsumexp is right for every prefix") {
  check_values(logcumsumexp(floats({-kInf, -900, 0, 900, kInf, 1, kNaN, 1})),
               {-kInf, -900, 0, 900, kInf, kInf, kNaN, kNaN});
  for (const int length : {1, 16, 17, 300})
    CHECK(allclose(logcumsumexp(zeros({length})), log(arange(1, length + 1))));
}

TEST_CASE("products") {
  const Tensor a = counting({2, 3});
  const Tensor v = floats({1, 2, 3});
  expect(matmul(a, a.mT()), {2, 2}, {5, 14, 14, 50});
  expect(matmul(a, v), {2}, {8, 26});
  expect(matmul(v, counting({2, 3, 1})), {2, 1}, {8, 26});
  expect(matmul(v, v), {}, {14});
  CHECK(matmul(zeros({7, 1, 2, 3}), zeros({5, 3, 4})).shape() == Shape{7, 5, 2, 4});
  check_values(matmul(a > 3, v > 0), {0, 1});
  expect(tensordot(a, a), {}, {55});
  expect(tensordot(a, a, {0}, {0}), {3, 3}, {9, 12, 15, 12, 17, 22, 15, 22, 29});
  expect(vecdot(a, v), {2}, {8, 26});
  expect(vecdot(a, a, -2), {3}, {9, 17, 29});
  expect(outer(floats({1, 2}), v), {2, 3}, {1, 2, 3, 2, 4, 6});
  expect(trace(a), {}, {4});
  expect(einsum("ij,kj", {a, a}), {2, 2}, {5, 14, 14, 50});
  expect(einsum("ji", {a}), {3, 2}, {0, 3, 1, 4, 2, 5});
  expect(einsum("ii", {counting({3, 3})}), {}, {12});
  expect(einsum("...j, j, k -> ...", {a, v, v}), {2}, {48, 156});
}

TEST_CASE("sorts are stable, with NaN last") {
  for (const DType dtype : kFloatDTypes) {
    const Tensor x = floats({2, -kNaN, 0, -0.0, kInf, 2, -1, kNaN}, dtype);
    check_values(argsort(x), {6, 2, 3, 0, 5, 4, 1, 7});
    check_values(argsort(x, 0, true), {1, 7, 4, 0, 5, 2, 3, 6});
  }
  for (const DType dtype : kFloatDTypes) {
    const Tensor x = stored(tile(special_values(dtype), {9}));
    for (const bool descending : {false, true})
      CHECK((bits_of(sort(x, 0, descending)) == bits_of(take(x, argsort(x, 0, descending)))));
  }
  expect(sort(asarray({{3, -1}, {2, 4}}), 0), {2, 2}, {2, -1, 3, 4});
  const auto [least, places] = topk(floats({5, 1, 4, 1}), 3, 0, false);
  check_values(least, {1, 1, 4});
  check_values(places, {1, 3, 2});
}

void check_order(const Tensor& x, std::int64_t k, bool descending) {
  const std::int64_t length = x.shape(1);
  CAPTURE(length, k, descending, x.dtype());
  const Values keys = values(x);
  std::vector<std::int64_t> expected;
  for (std::int64_t first = 0; first < x.size(); first += length) {
    std::vector<std::int64_t> order(length);
    std::iota(order.begin(), order.end(), 0);
    const double* const row = &keys[first];
    std::stable_sort(order.begin(), order.end(),
                     [=](auto a, auto b) { return descending ? row[b] < row[a] : row[a] < row[b]; });
    expected.insert(expected.end(), order.begin(), order.begin() + k);
  }
  CHECK((topk(x, k, 1, descending).indices.to_vector<std::int64_t>() == expected));
  if (k == length) CHECK((bits_of(sort(x, 1, descending)) == bits_of(topk(x, k, 1, descending).values)));
}

TEST_CASE("each way of sorting agrees with the standard library") {
  for (bool descending = false; const DType dtype : kAllDTypes) {
    descending = !descending;
    for (const std::int64_t length : {1, 17, 32, 49, 700, 1024, 1025}) {
      const Tensor x = sample({3, length}, dtype, {-100, 100});
      for (const std::int64_t k : {length, length / 2, length / 70}) check_order(x, k, descending);
    }
  }
}

TEST_CASE("long rows are sorted by several threads", "[large]") {
  const SettingsGuard guard;
  set_threads(3);
  check_order(sample({1, 70001}), 70001, false);
  check_order(sample({1, 70001}, DType::Int16, {0, 1}), 70001, true);
  check_order(sample({2, 66000}, DType::Float64), 66000, true);
  check_order(sample({50, 300}, DType::Int64, {-1e15, 1e15}), 300, true);
  check_order(counting({1, 5000}), 5, true);
}

TEST_CASE("searchsorted and unique") {
  const Tensor sorted = floats({1, 2, 2, 4, kNaN});
  const Tensor wanted = floats({0, 2, 3, kInf, kNaN});
  check_values(searchsorted(sorted, wanted), {0, 1, 3, 4, 4});
  check_values(searchsorted(sorted, wanted, Side::Right), {0, 3, 3, 4, 5});
  expect(searchsorted(asarray({30, 10, 20}), asarray(25), Side::Left, asarray({1, 2, 0})), {}, {2});
  check_values(searchsorted(arange(1000), asarray({255, 256, 999, 5000})), {255, 256, 999, 1000});
  // So many are found by bisection.
  const Tensor many = tile(wanted, {4000});
  check_values(searchsorted(sorted, many), values(tile(asarray({0, 1, 3, 4, 4}), {4000})));
  check_values(searchsorted(sorted, many, Side::Right), values(tile(asarray({0, 3, 3, 4, 5}), {4000})));
  check_values(searchsorted(arange(1000), arange(1001)), values(arange(1001)));

  const Unique unique = unique_all(asarray({{3, kNaN, 1}, {3, kNaN, 3}}));
  check_values(unique.values, {1, 3, kNaN, kNaN});
  check_values(unique.indices, {2, 0, 1, 4});
  expect(unique.inverse_indices, {2, 3}, {1, 2, 0, 1, 3, 1});
  check_values(unique.counts, {1, 3, 1, 1});
  CHECK(unique_all(zeros({0, 2})).counts.size() == 0);
  check_values(unique_values(asarray({3, 1, 3})), {1, 3});
  check_values(unique_counts(asarray({3, 1, 3})).counts, {1, 2});
  check_values(unique_all(asarray(7)).counts, {1});
}

TEST_CASE("a product of bfloat16 keeps subnormal numbers, in its operands and in its sums") {
  const std::int64_t rows = GENERATE(8, 50);
  const auto filled = [](const Shape& shape, double value) {
    return stored(full(shape, value, DType::BFloat16));
  };
  check_values(matmul(filled({rows, 8}, 0x1p-130), filled({8, 40}, 1)), {0x1p-127});
  check_values(matmul(filled({rows, 8}, 1), filled({8, 40}, 0x1p-130)), {0x1p-127});
  check_values(matmul(filled({rows, 8}, 0x1p-65), filled({8, 40}, 0x1p-65)), {0x1p-127});

  // One such number, in the last place of either operand, whose depth is odd.
  Tensor lone = zeros({rows, 75}, DType::BFloat16);
  slice_assign(lone, {-1, -1}, 0x1p-130);
  eval(lone);
  check_values(sum(matmul(lone, filled({75, 32}, 1))), {0x1p-125});
  check_values(sum(matmul(filled({32, 75}, 1), lone.mT())), {0x1p-125});
}

TEST_CASE("a tiny number in one row of bfloat16 leaves the others' bits alone", "[cpu]") {
  Tensor left = sample({50, 301}, DType::BFloat16);
  const Tensor right = sample({301, 70}, DType::BFloat16);
  const auto other_rows = [&] { return values(slice(stored(matmul(left, right)), 0, 1, 50)); };
  const Values before = other_rows();
  slice_assign(left, 0, 0x1p-100);
  eval(left);
  CHECK(other_rows() == before);
}

}  // namespace
}  // namespace tarry::testing
