#include "tarry/tarry.h"
#include "tests/support/harness.h"

// What a serving loop needs of a captured function: state that is written in place, and shapes that change.

namespace tarry::testing {
namespace {

auto captured_write() {
  return capture([](Tensors state, const Tensor& place, double value) {
    for (Tensor& each : state) slice_assign(each, place, value);
    return state;
  });
}

TEST_CASE("state that is moved into a captured function is written in place") {
  const auto write = captured_write();
  Tensors state{stored(zeros({4})), stored(ones({4}))};
  const Stats steps = stats_during([&] {
    for (const int place : {0, 1, 3}) state = write(std::move(state), asarray({place}), 7.0);
  });
  CHECK(steps.copies_forced == 0);
  CHECK(steps.plans_built == 1);
  check_values(concat(state), {7, 7, 0, 7, 7, 7, 1, 7});
}

TEST_CASE("state that something else can see is left as it is") {
  const auto write = captured_write();
  const Tensor place = asarray({1});
  const auto write_to = [&](Tensor x) {
    Tensors state;
    state.push_back(std::move(x));
    return write(std::move(state), place, 7.0).front();
  };
  check_values(write_to(stored(zeros({2}))), {0, 7});  // This recording overwrites.

  Tensor x = stored(zeros({2}));
  const int kind = GENERATE(0, 1, 2);
  const Tensor witness = kind == 0 ? x : kind == 1 ? stored(flip(x)) : x * 2;
  check_values(write_to(std::move(x)), {0, 7});
  check_values(witness, {0});
}

TEST_CASE("a moved argument that is returned or kept is not overwritten") {
  const auto both = capture([](const Tensor& x) { return Tensors{x + 1, x}; });
  Tensor kept;
  const auto keep = capture([&](const Tensor& x) {
    kept = x * 3;
    return x + 1;
  });
  for (const double value : {1, 2}) {
    check_values(concat(both(full({1}, value))), {value + 1, value});
    check_values(keep(full({4}, value)), {value + 1});
    check_values(kept, {3 * value});
  }
}

TEST_CASE("recordings for other sizes and numbers share a plan, and keep their own results") {
  const auto head =
      capture([](const Tensor& x, std::int64_t count) { return sum(x[Slice{0, count}] * count); });
  const Tensor x = stored(ones({40}));
  const Stats calls = stats_during([&] {
    for (const int count : {20, 21, 20, 30, 21}) check_values(head(x, count), {1.0 * count * count});
  });
  CHECK(calls.plans_built == 1);
}

}  // namespace
}  // namespace tarry::testing
