// Wrong values that lazy, fusing runtimes have shipped.

#include <cfenv>
#include <clocale>
#include <cmath>
#include <locale>

#include "graph/dtype_traits.h"
#include "tests/faults/common.h"

namespace tarry::testing {
namespace {

using enum DType;
constexpr double kInf = INFINITY;
constexpr double kNan = NAN;

Values sequence(std::int64_t count, const std::function<double(std::int64_t)>& element) {
  Values all;
  for (std::int64_t place = 0; place < count; ++place) all.push_back(element(place));
  return all;
}

FAULT_TEST("a pending reader does not see a later write") {
  for (const bool writer_first : {true, false}) {
    Tensor x = floats({3, 4});
    const Tensor y = x * 2;
    slice_assign(x, Slice{0, 1}, 50);
    eval(writer_first ? x : y);
    check_values(x, {50, 4});
    check_values(y, {6, 8});
  }
}

FAULT_TEST("a write is not fused with a permuted read of its target") {
  constexpr std::int64_t kSide = 2048;
  Tensor x = stored(reshape(arange(kSide * kSide), {kSide, kSide}));
  slice_assign(x, ellipsis, x.mT() * 1);
  check_values(
      x, sequence(kSide * kSide, [](std::int64_t place) { return place % kSide * kSide + place / kSide; }));

  Tensor v = stored(arange(1 << 20));
  v += flip(v);
  check_values(v, {(1 << 20) - 1});

  Tensor shifted = stored(arange(5000));
  slice_assign(shifted, Slice{1}, shifted[Slice{0, -1}] + 1);
  check_values(shifted, sequence(5000, std::identity()));
}

FAULT_TEST("a gather waits for the scatter that feeds it") {
  const Tensor groups = zeros({4096}, Int64);
  const Tensor v = ones({4096});
  check_values(v / take(index_add(zeros({1}), groups, v), groups), {1.0 / 4096});
}

FAULT_TEST("a kernel's output does not overlap an input that it still needs") {
  Tensor x = stored(ones({1024}));
  const Tensor weights = ones({1024, 1024});
  x = matmul(weights, x) * matmul(weights, x);
  check_values(x, {1048576});

  Tensor square = stored(ones({200, 200}));
  square = matmul(square, square) + square;
  check_values(square, {201});

  Tensor rows = stored(ones({300, 300}));
  rows = rows + rows[0] + sum(rows, 0);
  check_values(rows, {302});
}

FAULT_TEST("host data is copied at the call") {
  std::vector<float> host(1'000'000, 1);
  const Tensor y = from_vector(host, {1'000'000}) + 1;
  std::ranges::fill(host, 9);
  host = {};
  check_values(y, {2});
}

FAULT_TEST("views are read through their strides") {
  check_values(flip(stored(arange(5.0))) * 3 + 1, {13, 10, 7, 4, 1});

  const Tensor t = swap_axes(asarray({{{1, 2, 3, 4}, {3, 6, 9, 12}}}, Float32), 1, 2);
  const Tensor centre = mean(t, 2, true);
  check_values(mean(pow(t - centre, 2), 2), {1, 4, 9, 16});
  check_values(centre, {2, 4, 6, 8});

  const Tensor a = stored(arange(3.0));
  check_values(reshape(a, {3, 1}) * 10 + reshape(a, {1, 3}), {0, 1, 2, 10, 11, 12, 20, 21, 22});
}

FAULT_TEST("no kernel assumes aligned pointers") {
  const Tensor b = stored(arange(4100.0));
  for (const std::int64_t k : {0, 1, 2, 3}) {
    const Tensor window = b[Slice{k, k + 4096}];
    const Values doubled = sequence(4096, [&](std::int64_t place) { return 2 * (place + k); });
    check_values(window * 2, doubled);
    check_values(stored(window) * 2, doubled);
  }
}

FAULT_TEST("every op rounds to its dtype") {
  check_values(astype(astype(floats({1.0001, 70000}), Float16), Float32), {1, kInf});
  const Tensor a = asarray({256}, BFloat16);
  check_values((a + 1) - a, {0});
  const Tensor near_one = floats({1 + 0x1p-12});
  check_values(near_one * near_one - (1 + 0x1p-11), {0});
}

FAULT_TEST("constants keep their bits, in any locale") {
  struct DecimalComma : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
  };
  const std::locale outer = std::locale::global(std::locale(std::locale(), new DecimalComma));
  std::setlocale(LC_NUMERIC, "de_DE.UTF-8");
  for (const double constant : {1.0 / 3, 1e-45, -0.0, kInf, kNan}) {
    check_values(ones({4}) * constant, {static_cast<float>(constant)});
    check_values(full({4}, constant, Float64), {constant});
  }
  std::locale::global(outer);
}

FAULT_TEST("clip, max and min pass NaN on") {
  check_values(maximum(floats({kNan, 2}), floats({2, kNan})), {kNan});
  check_values(minimum(floats({kNan, 2}), floats({2, kNan})), {kNan});
  check_values(clip(floats({kNan}), -1, 1), {kNan});
  check_values(nn::relu(floats({kNan})), {kNan});
  for (const std::int64_t place : {0, 31, 999}) {
    Tensor x = ones({1000});
    slice_assign(x, place, kNan);
    check_values(max(x), {kNan});
    check_values(min(x), {kNan});
    check_values(argmax(x), {static_cast<double>(place)});
  }
}

FAULT_TEST("no algebra is used that is false for floats") {
  const int rounding = std::fegetround();
  check_values(floats({kInf, kNan, -2}) * 0, {kNan, kNan, -0.0});
  check_values(1 / (floats({-0.0}) + 0.0), {kInf});
  const Tensor odd = floats({kInf, kNan});
  check_values(odd - stored(odd), {kNan});
  check_values(floats({1e-38}) * 0.5, {1e-38F * 0.5F});
  const volatile float tiny = 1e-38F;
  CHECK(tiny * 0.5F > 0);
  CHECK(std::fegetround() == rounding);
}

FAULT_TEST("masks do not make softmax or attention NaN") {
  Tensor x = full({50000}, -kInf);
  slice_assign(x, -1, 3);
  check_values(nn::softmax(x), sequence(50000, [](std::int64_t place) { return place == 49999; }));
  for (const std::int64_t tokens : {1, 5, 300}) {
    const Tensor q = sample({2, tokens, 16});
    check_values(abs(nn::attention(q, q, q, {.mask = stored(zeros({tokens, tokens}, Bool))})), {0});
    check_values(abs(nn::attention(q, q, q, {.mask = stored(full({tokens, tokens}, -kInf))})), {0});
  }
}

FAULT_TEST("activations do not overflow") {
  check_values(nn::gelu_tanh(floats({-100, -14, 14, 100})), {0, 0, 14, 100}, 1e-7);
  check_values(tanh(floats({-200, 200})), {-1, 1});
  check_values(nn::sigmoid(floats({-200, 200})), {0, 1}, 1e-7);
  check_values(nn::softplus(floats({-200, 200})), {0, 200}, 1e-7);
}

FAULT_TEST("integer division and remainder agree, and raise no signal") {
  const Tensor a = asarray({-9, 9, -9});
  const Tensor b = asarray({4, -4, -4});
  check_values(floor_divide(a, b), {-3, -3, 2});
  check_values(a % b, {3, -3, -1});
  for (std::int64_t n = 1; n <= 33; ++n) check_values(stored(full({n}, 17)) % stored(full({n}, 5)), {2});
  for (const DType dtype : {Int8, Int32, Int64}) {
    const Tensor least = stored(full({3}, lowest(dtype), dtype));
    check_values(floor_divide(least, 0), {0});
    check_values(least % 0, {0});
    check_values(floor_divide(least, -1), {lowest(dtype).to_double()});
    check_values(least % -1, {0});
  }
}

FAULT_TEST("long sums do not stall") {
  check_values(mean(ones({20'000'000, 2}), 0), {1});
  check_values(mean(ones({2, 20'000'000}), 1), {1});
  check_values(sum(ones({70'000}, BFloat16)), {70144});
  const Tensor tenths = stored(full({4'000'000, 2}, 0.1));
  check_values(mean(tenths, 0), {0.1}, 1e-5);
  check_values(mean(tenths) * 10, {1}, 1e-4);
  check_values(matmul(tenths.mT(), tenths) / 40'000, {1}, 1e-4);
  check_values(cumulative_sum(flatten(tenths))[-1] / 800'000, {1}, 1e-4);
}

FAULT_TEST("variance does not cancel") {
  const Tensor x = floats({0, 1, 2, 3}) + 30000;
  check_values(var(x), {1.25});
  check_values(nn::layer_norm(x), {-1.3416, -0.4472, 0.4472, 1.3416}, 1e-4);
}

FAULT_TEST("empty tensors skip neither checks nor gradients") {
  stored(full({2, 3}, 7.0));  // Leaves the pool dirty.
  Tensor a = zeros({2, 0});
  Tensor b = zeros({0, 3});
  const Tensor product = matmul(a.set_requires_grad(), b.set_requires_grad());
  CHECK(product.shape() == Shape{2, 3});
  check_values(product, {0});
  sum(product).backward();
  CHECK(a.grad().shape() == Shape{2, 0});
  CHECK(b.grad().shape() == Shape{0, 3});
  check_error([] { matmul(zeros({0, 4}), zeros({5, 3})); }, ErrorKind::Value, "matmul");
}

FAULT_TEST("read order does not change random values") {
  random::seed(1);
  const Values first = values(random::uniform(0, 1, {16}));
  const Values second = values(random::uniform(0, 1, {16}));
  CHECK(first != second);
  random::seed(1);
  const Tensor a = random::uniform(0, 1, {16});
  const Tensor b = random::uniform(0, 1, {16});
  random::seed(2);
  check_values(b, second);
  check_values(a, first);
}

FAULT_TEST("a plan's key has its outputs, dtypes and operand order") {
  const Tensor x = floats({1, 2});
  const Tensor t = x + 1;
  const Tensor u = t * 2;
  eval(t, u);
  check_values(t, {2, 3});
  check_values(u, {4, 6});
  check_values((x + 1) * 2, {4, 6});
  for (const DType dtype : {Int8, Int32, Float16, BFloat16})
    check_values(astype(asarray({3, 5}, dtype), Float32) * 2, {6, 10});
  check_values(x - t, {-1});
  check_values(x - stored(x), {0});
  check_values(1 - x, {0, -1});
  check_values(x - 1, {0, 1});
}

FAULT_TEST("a late error stays with the tensors that depend on it") {
  const auto line = std::to_string(__LINE__ + 1);
  const Tensor bad = take(ones({4}), asarray({9}));
  const Tensor good = ones({4}) * 2;
  const Evaluation work = eval_async(bad, good);
  check_values(good, {2});
  for (const std::string& text : {std::string("take"), "values_test.cpp:" + line, std::string("index 9")}) {
    check_error([&] { values(bad + 1); }, ErrorKind::Index, text);
  }
}

}  // namespace
}  // namespace tarry::testing
