// Gradients that trust an index, that are taken at an edge, or that add up in 16 bits.

#include <limits>

#include "tests/faults/common.h"

namespace tarry::testing {
namespace {

using T = const Tensor&;
constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

Tensor slopes(const Tensor& at, const TensorFunction& function) {
  return grad([&](T x) { return sum(function(x)); })(at);
}

void check_bad_index(const Tensor& result) {
  check_error([&] { eval(result); }, ErrorKind::Index, "is out of range for an axis of size");
}

FAULT_TEST("a gradient checks the indices that it trusts, though nobody reads the loss") {
  for (const int bad : {3, -4}) {
    const Tensor indices = asarray({1, bad});
    const Tensor x = ones({2, 3});
    check_bad_index(slopes(x, [&](T z) { return nn::cross_entropy(z, indices); }));
    check_bad_index(slopes(x, [&](T z) {
      return nn::cross_entropy(z, indices,
                               {.reduction = nn::Reduction::Sum, .ignore_index = {}, .label_smoothing = 1});
    }));
    check_bad_index(slopes(x, [&](T z) { return take(z, indices, 1); }));
    check_bad_index(slopes(x, [&](T z) { return nn::embedding(indices, z.mT()); }));
    check_bad_index(slopes(ones({2}), [&](T z) { return index_add(ones({3}), indices, z); }));
    check_bad_index(slopes(ones({3}), [&](T z) { return scatter(z, indices, 0); }));
  }
  check_bad_index(slopes(ones({1, 1}), [](T z) { return nn::cross_entropy(z, asarray({1})); }));
}

FAULT_TEST("tokens and classes do not count from the end") {
  const Tensor table = stored(ones({300, 32}));
  for (const DType dtype : {DType::Int8, DType::Int32, DType::Int64}) {
    const Tensor ids = stored(asarray({0, -1}, dtype));
    check_error([&] { eval(nn::embedding(ids, table)); }, ErrorKind::Index, "embedding: a negative");
    check_bad_index(nn::embedding(ids, quantize(table, BlockFormat::Q8_0)));
    check_bad_index(slopes(table, [&](T rows) { return nn::embedding(ids, rows); }));
    check_bad_index(nn::cross_entropy(ones({2, 3}), ids));
    check_bad_index(slopes(ones({2, 3}), [&](T z) { return nn::cross_entropy(z, ids); }));
  }
  check_values(
      slopes(zeros({2, 2}), [](T z) { return nn::cross_entropy(z, asarray({0, -1}), {.ignore_index = -1}); }),
      {-0.5, 0.5, 0, 0}, 1e-7);
}

FAULT_TEST("the gradient of logsumexp is a softmax at any scale, and 0 for a masked row") {
  const auto of_rows = [](T x) { return logsumexp(x, -1); };
  for (const double value : {-1e9, 1e9, -3e38}) check_values(slopes(full({4}, value), of_rows), {0.25}, 1e-6);
  check_values(slopes(reshape(floats({-kInf, -kInf, -kInf, 5}), {2, 2}), of_rows), {0, 0, 0, 1}, 1e-6);
}

FAULT_TEST("gradients at the edges of a domain") {
  const auto angle = [](T v) { return atan2(v[0], v[1]); };
  const auto length = [](T v) { return hypot(v[0], v[1]); };
  check_values(slopes(floats({0, 0}), angle), {0}, 1e-30);
  check_values(slopes(floats({0, 0}), length), {0}, 1e-30);
  check_values(slopes(floats({0, 0}), [&](T v) { return slopes(v, angle); }), {0}, 1e-30);
  check_values(slopes(floats({3e-30, 4e-30}), angle), {1.6e29, -1.2e29}, 1e-6);
  check_values(slopes(floats({3e30, 4e30}), angle) * 1e31, {1.6, -1.2}, 1e-6);
  check_values(slopes(floats({1e-40, kNaN}), [](T x) { return pow(x, 0); }), {0}, 1e-30);
  check_values(slopes(floats({-2, kNaN}), [](T x) { return nansum(abs(x)); }), {-1, 0}, 1e-30);
  check_values(slopes(floats({-2}), [](T x) { return where(x > 1, acosh(x), 0); }), {0}, 1e-30);
}

FAULT_TEST("a product that overflows or underflows has a finite gradient") {
  const auto product = [](T x) { return prod(x); };
  check_values(slopes(floats({1e20, 2e20}), product), {2e20, 1e20}, 1e-6);
  check_values(slopes(floats({1e-30, 2e-30}), product) * 1e30, {2, 1}, 1e-6);
  check_values(slopes(reshape(floats({kInf, 2, 3, 1}), {2, 2}), product), {6, kInf, kInf, kInf});
}

FAULT_TEST("the gradient of a 16-bit tensor is summed in float32, and rounded once") {
  constexpr int kUses = 1024;
  const Tensor row = stored(asarray({0}));
  const auto in_one_pass = [&](const TensorFunction& use) {
    const Tensor gradient = slopes(stored(ones({16, 2}, DType::BFloat16)), [&](T table) {
      Tensor total = zeros({});
      for (int step = 0; step < kUses; ++step) total += astype(sum(use(table)), DType::Float32);
      return total;
    });
    CHECK(gradient.dtype() == DType::BFloat16);
    return gradient[0];
  };
  const Values expected{kUses};
  check_values(in_one_pass([&](T table) { return nn::embedding(row, table); }), expected);
  check_values(in_one_pass([](T table) { return table[0]; }), expected);
  check_values(in_one_pass([](T table) { return table; }), expected);

  Tensor leaf = stored(ones({2}, DType::BFloat16));
  leaf.set_requires_grad();
  for (int pass = 0; pass < kUses; ++pass) sum(leaf).backward();
  CHECK(leaf.grad().dtype() == DType::BFloat16);
  check_values(leaf.grad(), expected);
  leaf.set_grad(ones_like(leaf));
  sum(leaf).backward();
  check_values(leaf.grad(), {2});
}

}  // namespace
}  // namespace tarry::testing
