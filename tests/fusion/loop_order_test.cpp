#include "fusion/grouping/loop_order.h"

#include <algorithm>
#include <random>

#include "tests/support/catch.h"

namespace tarry::fusion {
namespace {

using Order = std::vector<AxisId>;

AxisSet just(AxisId axis) { return AxisSet::of(axis); }

TEST_CASE("constraints on loops are transitive, in whichever order they come") {
  LoopOrder order;
  order.require(just(2), just(3));
  order.require(just(0), just(1));
  CHECK(order.allows(just(3), just(0)));
  order.require(just(1), just(2));
  CHECK(order.outside(just(3)) == AxisSet::below(3));
  CHECK(order.allows(just(0), just(3)));
  CHECK_FALSE(order.allows(just(3), just(0)));
}

TEST_CASE("an arrangement departs from the wish only where it must") {
  LoopOrder order;
  CHECK(order.arrange({2, 0, 1}) == Order{2, 0, 1});
  order.require(just(0), just(2));
  CHECK(order.arrange({3, 2, 0, 1}) == Order{3, 0, 2, 1});
  CHECK(order.arrange({2, 1}) == Order{2, 1});
}

TEST_CASE("a loop order allows exactly what some permutation satisfies") {
  constexpr int kAxes = 5;
  for (unsigned seed = 0; seed < 30; ++seed) {
    INFO("seed " << seed);
    std::mt19937 random(seed);
    std::vector<Order> possible;
    Order wish{0, 1, 2, 3, 4};
    do possible.push_back(wish);
    while (std::ranges::next_permutation(wish).found);

    LoopOrder order;
    for (int step = 0; step < 10; ++step) {
      const auto outer = static_cast<AxisId>(random() % kAxes);
      const auto inner = static_cast<AxisId>((outer + 1 + random() % (kAxes - 1)) % kAxes);
      const auto violates = [&](const Order& loops) {
        return std::ranges::find(loops, inner) < std::ranges::find(loops, outer);
      };
      const bool is_allowed = order.allows(just(outer), just(inner));
      REQUIRE(is_allowed == !std::ranges::all_of(possible, violates));
      if (!is_allowed) continue;
      order.require(just(outer), just(inner));
      std::erase_if(possible, violates);
      std::ranges::shuffle(wish, random);
      REQUIRE(std::ranges::count(possible, order.arrange(wish)) == 1);
    }
  }
}

}  // namespace
}  // namespace tarry::fusion
