#include "fusion/dataflow/symbols.h"

#include <memory>

#include "tests/support/catch.h"

namespace tarry::fusion {
namespace {

/// A graph that is built by hand, and then the symbolic shape of each op.
struct Symbols {
  OpId add(OpKind kind, const Shape& shape, const std::vector<OpId>& operands = {}, DimSet dims = {}) {
    GraphOp op;
    op.kind = kind;
    op.shape = shape;
    op.dims = dims;
    op.arity = static_cast<std::uint8_t>(operands.size());
    op.operands = operands;
    graph.ops.push_back(op);
    return static_cast<OpId>(graph.ops.size()) - 1;
  }
  OpId input(const Shape& shape) { return add(OpKind::Input, shape); }

  void infer() {
    lay_out_parameters(graph);
    sizes = std::make_unique<SizeTable>(graph.parameters);
    shapes = symbolic_shapes(graph, *sizes);
  }
  bool holds_at(const std::vector<std::int64_t>& parameters) const {
    std::vector<std::int64_t> values;
    return sizes->formulas().evaluate(parameters, values);
  }

  Graph graph;
  std::unique_ptr<SizeTable> sizes;
  std::vector<std::vector<Size>> shapes;
};

TEST_CASE_METHOD(Symbols,
                 "sizes are one symbol where an op demands it, and not where they happen to be equal") {
  const OpId x = input({8, 8});
  const OpId bias = input({8});
  const OpId other = input({8});
  const OpId y = add(OpKind::Map, {8, 8}, {x, bias});
  const OpId sums = add(OpKind::Reduce, {8, 1}, {y}, DimSet::of(1));
  infer();
  CHECK(shapes[bias][0].is(shapes[x][1]));
  CHECK_FALSE(shapes[x][0].is(shapes[x][1]));
  CHECK_FALSE(shapes[other][0].is(shapes[x][1]));
  CHECK(shapes[sums][0].is(shapes[x][0]));
  CHECK(shapes[sums][1].is(1));
  CHECK(sizes->formulas().guards.empty());
}

TEST_CASE_METHOD(Symbols, "a reshape makes the large dimension the product of the small ones") {
  const OpId x = input({8, 8});
  const OpId bias = input({8});
  const OpId y = add(OpKind::Reshape, {8, 2, 4}, {add(OpKind::Map, {8, 8}, {x, bias})});
  infer();
  CHECK(shapes[y][0].is(shapes[x][0]));
  CHECK(shapes[x][1].is(shapes[y][1] * shapes[y][2]));
  CHECK(shapes[bias][0].is(shapes[x][1]));
  CHECK(holds_at({5, 6, 6, 5, 3, 2}));
  // From (6, 5) to (2, 3, 5), it is the first dimension that splits.
  CHECK_FALSE(holds_at({6, 5, 5, 2, 3, 5}));
}

TEST_CASE_METHOD(Symbols, "a split that undoes a merge has the old symbols, while it does") {
  const OpId x = input({2, 6});
  const OpId y = add(OpKind::Reshape, {2, 6}, {add(OpKind::Reshape, {12}, {x})});
  infer();
  CHECK(shapes[y][0].is(shapes[x][0]));
  CHECK(shapes[y][1].is(shapes[x][1]));
  CHECK(holds_at({3, 5, 15, 3, 5}));
  CHECK_FALSE(holds_at({3, 5, 15, 5, 3}));
}

TEST_CASE_METHOD(Symbols, "a view shares the symbols of only those dimensions that it takes whole") {
  const OpId x = input({8, 8});
  const OpId view = add(OpKind::View, {8, 8}, {x});
  graph.ops[view].map = {.along = {1, 0}, .step = {1, 1}, .whole = DimSet::of(0)};
  infer();
  CHECK(shapes[view][0].is(shapes[x][1]));
  CHECK_FALSE(shapes[view][1].is(shapes[x][0]));
}

TEST_CASE_METHOD(Symbols,
                 "along the indexed dimension, a gather follows its indices and a scatter its base") {
  const OpId table = input({8, 8});
  const OpId indices = input({8, 1});
  const OpId rows = add(OpKind::Gather, {8, 8}, {table, indices}, DimSet::of(0));
  const OpId written = add(OpKind::Scatter, {8, 8}, {table, indices, rows}, DimSet::of(0));
  infer();
  CHECK_FALSE(shapes[indices][0].is(shapes[table][0]));
  CHECK(shapes[rows][0].is(shapes[indices][0]));
  CHECK(shapes[rows][1].is(shapes[table][1]));
  CHECK(shapes[written][0].is(shapes[table][0]));
}

}  // namespace
}  // namespace tarry::fusion
