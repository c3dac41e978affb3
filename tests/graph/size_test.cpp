#include "graph/size.h"

#include <algorithm>
#include <array>
#include <limits>
#include <random>

#include "tests/support/catch.h"

namespace tarry {
namespace {

/// The sizes m = 6 and n = 4.
struct TwoSizes {
  bool holds_at(std::int64_t other_m, std::int64_t other_n) {
    return table.formulas().evaluate(std::array{other_m, other_n}, values);
  }
  std::size_t guards() const { return table.formulas().guards.size(); }

  const std::array<std::int64_t, 2> parameters{6, 4};
  SizeTable table{parameters};
  const Size m = table.parameter(0), n = table.parameter(1);
  std::vector<std::int64_t> values;
};

TEST_CASE_METHOD(TwoSizes, "equal formulas share an id, and arithmetic leaves no guard") {
  CHECK((m * 2 * n * 3).is(n * 6 * m));
  CHECK((m + n).is(n + m));
  CHECK(min(m, n).is(min(n, m)));
  CHECK((m + 0).is(m));
  CHECK((m * 1).is(m));
  CHECK((m * 0).is(0));
  CHECK((m * n / n).is(m));
  CHECK_FALSE(m.is(6));
  CHECK(guards() == 0);
}

TEST_CASE_METHOD(TwoSizes, "a quotient is exact only if it is so for all parameters") {
  CHECK((m * n * 6).over(n * 2).value().is(m * 3));
  CHECK_FALSE(m.over(table.constant(2)));
  CHECK_FALSE((m * 3).over(m * 2));
  CHECK_FALSE(m.over(m * m));
  CHECK(guards() == 0);
}

TEST_CASE_METHOD(TwoSizes, "comparisons leave guards that admit exactly the sizes that compare alike") {
  const Size area = m * n;
  REQUIRE((area < 100));
  REQUIRE((n >= 4));
  CHECK_FALSE(holds_at(10, 10));
  CHECK_FALSE(holds_at(6, 3));
  REQUIRE(holds_at(9, 10));
  CHECK(values[area.id()] == 90);
}

TEST_CASE_METHOD(TwoSizes, "a comparison is guarded once, and not at all if it cannot change") {
  CHECK((m * n == n * m));
  CHECK((table.constant(2) < 3));
  CHECK(guards() == 0);
  CHECK((n < m));
  CHECK_FALSE((m <= n));
  CHECK(guards() == 1);
}

TEST_CASE_METHOD(TwoSizes, "a specialised size is known, and ties the plan to its value") {
  CHECK_FALSE(n.known());
  CHECK(n.specialize() == 4);
  CHECK((n * n * 2).known() == 32);
  CHECK_FALSE((n * m).known());
  CHECK(holds_at(7, 4));
  CHECK_FALSE(holds_at(6, 5));
}

TEST_CASE_METHOD(TwoSizes, "formulas do not trap on parameters that the guards refuse") {
  REQUIRE((n > 0));
  REQUIRE((m / n + m * m > 0));
  CHECK_FALSE(holds_at(6, 0));
  CHECK_FALSE(holds_at(std::numeric_limits<std::int64_t>::min(), -1));
}

/// What a random program computed, and how its comparisons came out.
template <class Number>
struct Run {
  std::vector<Number> numbers;
  std::vector<bool> outcomes;
};

/// Runs the program of `seed` on sizes or on plain integers. Like a pass, it branches on its comparisons.
template <class Number>
Run<Number> run_program(unsigned seed, const std::vector<Number>& parameters) {
  using std::min;
  std::mt19937 random(seed);
  Run<Number> run{parameters};
  for (int step = 0; step < 8; ++step) {
    const Number a = run.numbers[random() % run.numbers.size()];
    const Number b = run.numbers[random() % run.numbers.size()];
    const Number positive = parameters[random() % parameters.size()];
    const auto small = static_cast<std::int64_t>(1 + random() % 6);
    const auto branch = [&](bool outcome) {
      run.outcomes.push_back(outcome);
      return outcome ? a : b + 1;
    };
    switch (random() % 12) {
      case 0: run.numbers.push_back(a + b); break;
      case 1: run.numbers.push_back(a - b); break;
      case 2: run.numbers.push_back(a * small); break;
      case 3: run.numbers.push_back(a * positive); break;
      case 4: run.numbers.push_back(a / small); break;
      case 5: run.numbers.push_back(a / (positive * small)); break;
      case 6: run.numbers.push_back(min(a, b)); break;
      case 7: run.numbers.push_back(branch(a < b)); break;
      case 8: run.numbers.push_back(branch(a <= small)); break;
      case 9: run.numbers.push_back(branch(a >= small)); break;
      case 10: run.numbers.push_back(branch(a == b)); break;
      default: run.numbers.push_back(a * positive * small / positive); break;
    }
  }
  return run;
}

TEST_CASE("guards pass exactly where a random program would branch alike, and its formulas are then right") {
  const auto draw = [](std::mt19937& random) {
    std::vector<std::int64_t> parameters(3);
    for (std::int64_t& parameter : parameters) parameter = static_cast<std::int64_t>(1 + random() % 8);
    return parameters;
  };
  std::array<int, 2> by_verdict{};
  for (unsigned seed = 0; seed < 500; ++seed) {
    INFO("seed " << seed);
    std::mt19937 random(~seed);
    const std::vector<std::int64_t> present = draw(random);
    SizeTable table(present);
    const Run<Size> plan =
        run_program<Size>(seed, {table.parameter(0), table.parameter(1), table.parameter(2)});

    for (const auto& parameters : {present, draw(random), draw(random), draw(random), draw(random)}) {
      const Run<std::int64_t> direct = run_program(seed, parameters);
      std::vector<std::int64_t> values;
      const bool passes = table.formulas().evaluate(parameters, values);
      ++by_verdict[passes ? 1 : 0];
      REQUIRE(passes == (direct.outcomes == plan.outcomes));
      const auto value_of = [&](Size size) { return values[size.id()]; };
      if (passes) REQUIRE(std::ranges::equal(plan.numbers, direct.numbers, {}, value_of));
    }
  }
  CHECK(std::ranges::min(by_verdict) > 500);
}

}  // namespace
}  // namespace tarry
