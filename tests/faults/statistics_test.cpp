// Norms, deviations and running sums at the ends of their dtypes' ranges.

#include <algorithm>
#include <cmath>

#include "tests/faults/common.h"

namespace tarry::testing {
namespace {

using enum DType;

/// Relative at every size.
void check_near(const Tensor& result, double expected, double tolerance,
                std::source_location where = std::source_location::current()) {
  INFO("line " << where.line());
  CHECK(std::abs(values(result).at(0) / expected - 1) <= tolerance);
}

FAULT_TEST("a norm in range neither overflows nor vanishes") {
  for (const double unit : {1e20, 1e-30, 5e37}) {
    const Tensor x = floats({3 * unit, -4 * unit});
    check_near(norm(x), 5 * unit, 2e-7);
    check_near(norm(x, 3), std::cbrt(91) * unit, 1e-6);
    check_near(norm(x, -2), 2.4 * unit, 1e-6);
    check_near(stddev(x), 3.5 * unit, 2e-7);
    check_near(hypot(x[0], x[1]), 5 * unit, 4e-7);
    check_near(norm(astype(x, BFloat16)), 5 * unit, 1e-2);
  }
  for (const double unit : {1.0, 1e150, 2e307, 1e-150, 1e-300}) {
    const Tensor x = asarray({3 * unit, -4 * unit}, Float64);
    check_near(norm(x), 5 * unit, 4e-16);
    check_near(stddev(x), 3.5 * unit, 4e-16);
  }
  check_values(norm(floats({3, 1}), 100), {3});
  check_near(var(floats({1.5e19, -1.5e19})), 2.25e38, 2e-7);
}

TEST_CASE("norms keep their special cases") {
  const DType dtype = GENERATE(Float32, Float64);
  const Tensor rows = asarray({{0, 0}, {0, 2}, {INFINITY, 2}, {NAN, 2}}, dtype);
  for (const double p : {2.0, 3.0}) check_values(norm(rows, p, 1), {0, 2, INFINITY, NAN});
  check_values(norm(rows, -3, 1), {0, 0, 2, NAN});
}

FAULT_TEST("the gradient of a norm is finite where the norm is") {
  for (const double unit : {1e20, 1e-30}) {
    Tensor x = floats({3 * unit, -4 * unit});
    x.set_requires_grad();
    check_values(gradients(norm(x), {x})[0], {0.6, -0.8}, 1e-6);
    check_values(gradients(norm(x, 100), {x})[0], {0, -1}, 1e-5);
    check_values(gradients(stddev(x), {x})[0], {0.5, -0.5}, 1e-6);
  }
}

TEST_CASE("constant values deviate by exactly 0") {
  const DType dtype = GENERATE(BFloat16, Float32, Float64);
  INFO(to_string(dtype));
  for (const double value : {10.1, -3e38}) {
    const Tensor x = stored(full({2, 6, 771}, value, dtype));
    for (const Tensor& zero : {nn::layer_norm(x, {}, {}, 1e-12), nn::group_norm(x, 2, {}, {}, 1e-12),
                               nn::batch_norm(x, {}, {}, {}, {}, 1e-12), var(x, -1), stddev(x)}) {
      CHECK(std::ranges::count(values(zero), 0) == zero.size());
    }
  }
}

FAULT_TEST("large and small values are normalised") {
  for (const double unit : {1e25, 1e-25}) {
    check_values(nn::layer_norm(floats({unit, 3 * unit}), {}, {}, 0), {-1, 1}, 1e-6);
    check_values(nn::rms_norm(floats({unit, -unit}), {}, 0), {1, -1}, 1e-6);
  }
}

TEST_CASE("a running sum never falls at a positive term, and stays at a zero") {
  const DType dtype = GENERATE(Float32, Float64);
  const Shape shape = GENERATE(Shape{20'000}, Shape{40, 100});
  const Tensor sizes = sample(shape, dtype, {-60, 5});
  const Tensor terms = stored(where(sizes < -45, 0, exp(sizes)));
  const Values steps = values(terms);
  const Values sums = values(cumulative_sum(terms, -1));
  int wrong = 0;
  for (std::size_t place = 0; place < sums.size(); ++place) {
    if (place % shape.back() == 0) continue;
    wrong += (steps[place] == 0 ? sums[place] == sums[place - 1] : sums[place] >= sums[place - 1]) ? 0 : 1;
  }
  CHECK(wrong == 0);
}

}  // namespace
}  // namespace tarry::testing
