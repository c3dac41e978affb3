#include "fusion/lowering/axis_merging.h"

#include "tests/support/catch.h"

namespace tarry::fusion {
namespace {

Graph one_input(const Shape& shape) {
  Graph graph;
  graph.ops.emplace_back().shape = shape;
  lay_out_parameters(graph);
  return graph;
}

/// A group with the parallel axes i < l, j < m and k < n.
struct ThreeAxes {
  ThreeAxes() {
    for (const Size extent : flow[0].shape) group.parallel.add(group.indices.add_axis({extent}));
  }

  IndexId offset(const std::array<Size, 3>& strides) {
    IndexId index = group.indices.constant(zero);
    for (const AxisId axis : {0, 1, 2})
      index = group.indices.add(index, strides[axis], group.indices.counter(axis));
    return index;
  }
  IndexId dense() { return offset({m * n, n, one}); }

  MergedAxes merge(const std::vector<IndexId>& indices, const std::vector<AxisSet>& roles = {},
                   AxisSet bounded = {}) const {
    return {group, indices, roles, bounded};
  }

  const Graph graph = one_input({3, 4, 5});
  const Dataflow flow{graph};
  const std::vector<OpForm> forms;
  Group group{flow, forms};
  const Size l = flow[0].shape[0], m = flow[0].shape[1], n = flow[0].shape[2];
  const Size zero = flow.sizes().constant(0), one = flow.sizes().constant(1);
};

bool has_extents(const MergedAxes& axes, const std::vector<Size>& extents) {
  const auto is_same = [](const IndexTable::LoopAxis& loop, Size extent) { return loop.extent.is(extent); };
  return std::ranges::equal(axes.loops, extents, is_same);
}

TEST_CASE_METHOD(ThreeAxes, "axes that are dense in every index become one loop") {
  const MergedAxes merged = merge({dense()});
  CHECK(has_extents(merged, {l * m * n}));
  CHECK(merged.loop_of == std::vector{kNoAxis, kNoAxis, 0});
  CHECK(has_extents(merge({offset({one, l, l * m})}), {l * m * n}));
  CHECK(has_extents(MergedAxes(group), {l, m, n}));
}

TEST_CASE_METHOD(ThreeAxes, "a broadcast, a transpose or a gap keeps axes apart") {
  CHECK(has_extents(merge({dense(), offset({zero, zero, one})}), {l * m, n}));
  CHECK(has_extents(merge({dense(), offset({zero, one, zero})}), {l, m, n}));
  CHECK(has_extents(merge({dense(), offset({one, n * l, l})}), {l, m * n}));
  CHECK(has_extents(merge({offset({m * n * 2, n, one})}), {l, m * n}));
}

TEST_CASE_METHOD(ThreeAxes, "so does a reduction or a write over only one of them") {
  CHECK(has_extents(merge({dense()}, {AxisSet::of(2)}), {l * m, n}));
}

TEST_CASE_METHOD(ThreeAxes, "a parallel axis stays apart from the others, and outside them") {
  group.parallel = AxisSet::of(0);
  const MergedAxes merged = merge({dense()});
  CHECK(has_extents(merged, {l, m * n}));
  CHECK(merged.order.arrange({1, 0}) == std::vector{0, 1});
}

TEST_CASE_METHOD(ThreeAxes, "a serial axis is never merged") {
  group.serial = AxisSet::of(2);
  CHECK(has_extents(merge({dense()}), {l * m, n}));
}

TEST_CASE_METHOD(ThreeAxes, "a bounded axis can be the outer one of a pair, and not the inner") {
  const MergedAxes merged = merge({dense()}, {}, AxisSet::of(1));
  CHECK(has_extents(merged, {l, m * n}));
  CHECK(merged.rows.at(1).axis == 2);
  CHECK(merged.rows.at(1).length.is(n));
  CHECK(merge({dense()}, {}, AxisSet::of(0)).rows.at(0).length.is(m * n));
}

}  // namespace
}  // namespace tarry::fusion
