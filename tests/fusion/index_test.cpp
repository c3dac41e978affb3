#include "fusion/grouping/index.h"

#include <algorithm>
#include <random>

#include "tests/support/catch.h"

namespace tarry::fusion {
namespace {

using Point = std::vector<std::int64_t>;

/// An index table whose axes have symbolic extents, and which can evaluate its indices by brute force.
class Nest {
 public:
  explicit Nest(std::vector<std::int64_t> present)
      : extents(std::move(present)), sizes(extents), table(sizes) {
    for (int axis = 0; axis < std::ssize(extents); ++axis) table.add_axis({extent(axis)});
  }

  Size extent(AxisId axis) { return sizes.parameter(axis); }
  Size number(std::int64_t value) { return sizes.constant(value); }

  /// `start` plus each axis's counter times its factor.
  IndexId affine(std::int64_t start, const std::vector<Size>& factors) {
    IndexId index = table.constant(number(start));
    for (AxisId axis = 0; axis < std::ssize(factors); ++axis)
      index = table.add(index, factors[axis], table.counter(axis));
    return index;
  }

  /// Evaluates at other extents from now on. Returns whether they pass the guards.
  bool resize(const std::vector<std::int64_t>& other) {
    resized_ = other;
    return sizes.formulas().evaluate(other, values_);
  }
  std::int64_t value(Size size) const { return values_[size.id()]; }

  std::int64_t value(IndexId id, const Point& point) const {
    std::int64_t sum = values_[table[id].start];
    for (const auto& [atom, factor] : table[id].terms) sum += values_[factor] * value(atom, point);
    return sum;
  }

  /// Each point of the loops over `axes`. The other counters are 0.
  std::vector<Point> points(AxisSet axes) const {
    std::vector<Point> all{Point(extents.size())};
    for (const AxisId axis : axes) {
      for (Point point : std::vector(all)) {
        while (++point[axis] < resized_[axis]) all.push_back(point);
      }
    }
    return all;
  }

  /// The values that an index takes over its axes, sorted, with any repeats.
  std::vector<std::int64_t> values(IndexId id) const {
    std::vector<std::int64_t> all;
    for (const Point& point : points(table[id].axes)) all.push_back(value(id, point));
    std::ranges::sort(all);
    return all;
  }

  const std::vector<std::int64_t> extents;
  SizeTable sizes;
  IndexTable table;

 private:
  std::int64_t value(const Atom& atom, const Point& point) const {
    if (atom.kind == Atom::Kind::Axis) return point[atom.of];
    const std::int64_t dividend = value(atom.of, point);
    return atom.kind == Atom::Kind::Div ? dividend / values_[atom.size] : dividend % values_[atom.size];
  }

  std::vector<std::int64_t> resized_;
  std::vector<std::int64_t> values_;
};

/// The loops i < l, j < m and k < n.
struct ThreeLoops : Nest {
  ThreeLoops() : Nest({3, 4, 5}) {}

  const Size l = extent(0), m = extent(1), n = extent(2);
  const Size zero = number(0), one = number(1), two = number(2);
  const IndexId i = table.counter(0), j = table.counter(1), k = table.counter(2);
};

TEST_CASE_METHOD(ThreeLoops, "equal indices share an id, whatever the order of their terms") {
  CHECK(table.add(i, one, j) == table.add(j, one, i));
  CHECK(table.add(i, one, i) == affine(0, {two}));
  CHECK(table.add(i, zero, j) == i);
  CHECK(table[table.add(i, -one, i)].terms.empty());
  CHECK(table.add(i, two, affine(3, {zero, n})) == affine(6, {one, n * 2}));
  CHECK(table.as_counter(j) == 1);
  CHECK_FALSE(table.as_counter(affine(1, {one})));
  CHECK_FALSE(table.as_counter(affine(0, {two})));
}

TEST_CASE_METHOD(ThreeLoops, "a division cancels where the index is a dense offset") {
  const IndexId flat = affine(0, {m * n, n, one});
  CHECK(table.divide(flat, n).quotient == affine(0, {m, one}));
  CHECK(table.divide(flat, n).remainder == k);
  CHECK(table.divide(flat, m * n).quotient == i);
  CHECK(table.divide(flat, m * n).remainder == affine(0, {zero, n, one}));
  CHECK(table.divide(flat, one).quotient == flat);
  // j reaches 3, which is l, and so carries into the quotient.
  CHECK(table.divide(affine(0, {l, one}), l).quotient != i);
}

TEST_CASE_METHOD(ThreeLoops, "the innermost counter stays out of a division that does not cancel") {
  const auto [quotient, remainder] = table.divide(affine(0, {n, zero, one}), n * 2);
  CHECK(quotient == table.divide(i, two).quotient);
  CHECK(remainder == table.add(k, n, table.divide(i, two).remainder));
}

TEST_CASE_METHOD(ThreeLoops, "a quotient and its remainder rejoin, but only in proportion") {
  const auto [quotient, remainder] = table.divide(k, m);
  CHECK(table.add(remainder, m, quotient) == k);
  CHECK(table.add(table.add(i, two, remainder), m * 2, quotient) == affine(0, {one, zero, two}));
  CHECK(table[table.add(remainder, n, quotient)].terms.size() == 2);
}

TEST_CASE_METHOD(ThreeLoops, "slices and dense offsets are injective, and windows are not") {
  CHECK(table.is_injective(affine(1, {two})));
  CHECK(table.is_injective(affine(9, {-one})));
  CHECK(table.is_injective(affine(0, {two, l * 2})));
  CHECK_FALSE(table.is_injective(affine(0, {one, one})));
  CHECK_FALSE(table.is_injective(table.divide(k, two).quotient));
  CHECK_FALSE(table.is_injective(table.lookup(0, n, AxisSet::of(0))));
}

TEST_CASE_METHOD(ThreeLoops, "an index is not injective along an axis whose term has cancelled") {
  CHECK_FALSE(table.is_injective(table.add(i, -one, i)));
  CHECK_FALSE(table.is_injective(affine(0, {m - l - 1})));
  CHECK_FALSE(table.is_injective(table.add(affine(0, {one, one}), -one, i)));
}

TEST_CASE_METHOD(ThreeLoops, "only a whole dense offset covers an extent") {
  CHECK(table.covers(affine(0, {m, one}), l * m));
  CHECK(table.covers(affine(0, {one, l}), l * m));
  CHECK_FALSE(table.covers(affine(1, {m, one}), l * m));
  CHECK_FALSE(table.covers(affine(0, {two}), l * 2));
  CHECK_FALSE(table.covers(i, m));
}

TEST_CASE_METHOD(ThreeLoops, "even and odd indices never meet") {
  CHECK(table.never_meet(affine(0, {two}), affine(1, {zero, two})));
  CHECK(table.never_meet(affine(0, {}), affine(2, {})));
  CHECK_FALSE(table.never_meet(affine(0, {two}), affine(4, {zero, two})));
  CHECK_FALSE(table.never_meet(affine(0, {two}), affine(1, {zero, m})));
  CHECK_FALSE(table.never_meet(table.constant(m), table.constant(n)));
}

TEST_CASE_METHOD(ThreeLoops, "a split axis and the axis of its parts count once") {
  const AxisId split = table.add_axis({.extent = n, .partial = 0});
  const IndexId counter = table.counter(split);
  CHECK(table[counter].axes == (AxisSet::of(0) | AxisSet::of(split)));
  CHECK(table.volume(table[counter].axes).is(n));
  CHECK(table.covers(counter, n));
}

/// Draws indices like those that chains of views make.
class RandomNest : public Nest {
 public:
  explicit RandomNest(unsigned seed)
      : Nest({2 + seed % 3, 2 + seed / 3 % 3, 2 + seed / 9 % 3}), random_(seed) {}

  int below(int count) { return static_cast<int>(random_() % count); }

  Size positive_size() {
    Size size = number(below(3) == 0 ? 2 + below(3) : 1);
    for (AxisId axis = 0; axis < 3; ++axis) size = below(3) == 0 ? size * extent(axis) : size;
    return size;
  }
  Size factor() { return below(6) == 0 ? -positive_size() : positive_size(); }

  IndexId index(int depth = 2) {
    switch (below(depth == 0 ? 3 : 6)) {
      case 0: return table.counter(below(3));
      case 1: return affine(below(4), {factor()});
      case 2: return affine(below(4) == 0 ? -1 : 0, {extent(1) * extent(2) * below(2), extent(2), number(1)});
      case 3: {
        const IndexId dividend = index(depth - 1);
        const auto [quotient, remainder] = table.divide(dividend, positive_size());
        return below(2) == 0 ? quotient : remainder;
      }
      default: {
        const IndexId base = index(depth - 1);
        const IndexId added = index(depth - 1);
        return table.add(base, factor(), added);
      }
    }
  }

  /// A slice of an index, with a constant start and step.
  IndexId slice() {
    const IndexId sliced = index(below(2));
    const IndexId start = table.constant(number(below(6)));
    return table.add(start, number(2 + 2 * below(3)), sliced);
  }

  /// Calls `check` at the present extents, and at some others if they pass the guards.
  void at_several_extents(auto check) {
    REQUIRE(resize(extents));
    check();
    for (int attempt = 0; attempt < 3; ++attempt) {
      if (resize({2 + below(4), 2 + below(4), 2 + below(4)})) check();
    }
  }

 private:
  std::mt19937 random_;
};

constexpr unsigned kSeeds = 1000;

TEST_CASE("sums and divisions of random indices agree with brute force") {
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    INFO("seed " << seed);
    RandomNest nest(seed);
    const IndexId a = nest.index();
    const IndexId b = nest.index();
    const Size factor = nest.factor();
    const Size divisor = nest.positive_size();
    const IndexId sum = nest.table.add(a, factor, b);
    const IndexTable::Quotient division = nest.table.divide(a, divisor);
    const IndexId rejoined = nest.table.add(division.remainder, divisor, division.quotient);

    const auto is_right_at = [&](const Point& point) {
      const std::int64_t x = nest.value(a, point);
      const std::int64_t d = nest.value(divisor);
      if (nest.value(sum, point) != x + nest.value(factor) * nest.value(b, point)) return false;
      if (nest.value(rejoined, point) != x) return false;
      return x < 0 || (nest.value(division.quotient, point) == x / d &&
                       nest.value(division.remainder, point) == x % d);
    };
    nest.at_several_extents(
        [&] { REQUIRE(std::ranges::all_of(nest.points(nest.table.all_axes()), is_right_at)); });
  }
}

TEST_CASE("random indices that are said to be injective, or to cover, are so by brute force") {
  int injective = 0;
  int covering = 0;
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    INFO("seed " << seed);
    RandomNest nest(seed);
    const IndexId index = nest.index();
    const Size volume = nest.table.volume(nest.table[index].axes);
    const bool is_injective = nest.table.is_injective(index);
    const bool covers = nest.table.covers(index, volume);
    injective += is_injective ? 1 : 0;
    covering += covers ? 1 : 0;

    nest.at_several_extents([&] {
      const std::vector<std::int64_t> values = nest.values(index);
      if (is_injective || covers) REQUIRE(std::ranges::adjacent_find(values) == values.end());
      if (covers) REQUIRE((values.front() == 0 && values.back() == nest.value(volume) - 1));

      // It depends on no axis but its own.
      const auto is_among_them = [&](const Point& point) {
        return std::ranges::binary_search(values, nest.value(index, point));
      };
      REQUIRE(std::ranges::all_of(nest.points(nest.table.all_axes()), is_among_them));
    });
  }
  // Both are proved often enough for the checks to mean something.
  CHECK(injective > 100);
  CHECK(covering > 100);
}

TEST_CASE("random indices that are said never to meet have no value in common") {
  int disjoint = 0;
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    INFO("seed " << seed);
    RandomNest nest(seed);
    const IndexId a = nest.slice();
    const IndexId b = nest.slice();
    if (!nest.table.never_meet(a, b)) continue;
    ++disjoint;
    nest.at_several_extents([&] {
      const std::vector<std::int64_t> values = nest.values(a);
      REQUIRE(std::ranges::find_first_of(values, nest.values(b)) == values.end());
    });
  }
  CHECK(disjoint > 20);
}

}  // namespace
}  // namespace tarry::fusion
