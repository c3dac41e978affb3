#include "fusion/schedule.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "fusion/lanes.h"
#include "fusion/loop_nest.h"

namespace tarry::fusion {
namespace {

using Order = std::vector<AxisId>;

/// Another order must beat the first by this much, since the first is the one that memory is laid out in.
constexpr double kWorthReordering = 0.9;

AxisSet set_of(const Order& order) {
  AxisSet axes;
  for (const AxisId axis : order) axes.add(axis);
  return axes;
}

Order joined(std::initializer_list<Order> parts) {
  Order all;
  for (const Order& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

Order with_last(Order order, AxisId axis) {
  std::ranges::stable_partition(order, [&](AxisId other) { return other != axis; });
  return order;
}

std::vector<Goal> store_goals(const Program& program) {
  std::vector<Goal> goals;
  for (int id = 0; id < std::ssize(program.stores); ++id) {
    const Store& store = program.stores[id];
    goals.push_back({{store.offset, store.value}, store.axes, Statement{Statement::Kind::Store, id}});
  }
  return goals;
}

/// Builds the nest in the cheapest of the orders. `lanes_for` tells which axes an order may run in lanes.
Block best_nest(Program& program, const std::vector<Goal>& goals, const std::vector<Order>& orders,
                const FitsOnChip& fits, auto lanes_for) {
  const std::vector<Loop> loops_before = program.loops;
  std::vector<Loop> best_loops;
  Block best;
  double least = std::numeric_limits<double>::infinity();
  for (auto order = orders.begin(); order != orders.end(); ++order) {
    if (std::find(orders.begin(), order, *order) != order) continue;
    program.loops = loops_before;
    Block nest = build_loop_nest(program, goals, *order, fits);
    const double cost = choose_lanes(program, nest, lanes_for(*order));
    if (order != orders.begin() && cost >= least * kWorthReordering) continue;
    least = cost;
    best = std::move(nest);
    best_loops = std::move(program.loops);
  }
  program.loops = std::move(best_loops);
  return best;
}

void schedule_nest(Program& program, const MergedAxes& axes, const FitsOnChip& fits) {
  Order natural(program.axes.size());
  std::iota(natural.begin(), natural.end(), 0);
  std::vector<Order> orders{axes.order.arrange(natural)};
  for (const AxisId axis : natural) {
    // Innermost, for lanes; or just outside the innermost, for turned loads.
    orders.push_back(axes.order.arrange(with_last(natural, axis)));
    orders.push_back(axes.order.arrange(with_last(with_last(natural, axis), natural.back())));
  }

  AxisSet candidates = set_of(natural) - program.serial;
  for (const Axis& axis : program.axes) {
    if (axis.part != kNoAxis) candidates.remove(axis.part);
  }
  program.body =
      best_nest(program, store_goals(program), orders, fits, [&](const Order&) { return candidates; });
}

/// Columns are the axes that only the right operand has, and include the one along which the result is
/// stored.
void sort_product_axes(Program& program) {
  Product& product = program.product;
  AxisId stored_along = kNoAxis;
  for (const AxisId axis : program.parallel) {
    if (program.stride(program.stores.front().offset, axis) == Program::Stride::Unit) stored_along = axis;
  }
  const auto own_axes = [&](ValueId operand, ValueId other) {
    return (program.values[operand].varies - program.values[other].varies) & program.parallel;
  };
  if (own_axes(product.right, product.left).empty() ||
      (stored_along != kNoAxis && own_axes(product.left, product.right).has(stored_along))) {
    std::swap(product.left, product.right);
  }
  for (const AxisId axis : program.parallel) {
    (own_axes(product.left, product.right).has(axis)   ? product.rows
     : own_axes(product.right, product.left).has(axis) ? product.columns
                                                       : product.batch)
        .push_back(axis);
  }
  product.columns = with_last(product.columns, stored_along);
  for (const AxisId axis : program.values[product.value].folds) product.depth.push_back(axis);
}

void schedule_product(Program& program, const FitsOnChip& fits) {
  sort_product_axes(program);
  Product& product = program.product;
  const auto innermost = [&](const Order& order) {
    return order.empty() ? AxisSet() : AxisSet::of(order.back()) - set_of(product.batch);
  };
  // A tile is written along whichever of its two sides its operand is read along.
  const auto tile = [&](ValueId operand, const Order& first, const Order& second) {
    const std::vector orders{joined({product.batch, first, second}), joined({product.batch, second, first})};
    const Goal goal{{operand}, set_of(orders.front()), Statement{Statement::Kind::PutTile, operand}};
    return best_nest(program, {goal}, orders, fits, innermost);
  };
  product.left_tile = tile(product.left, product.rows, product.depth);
  product.right_tile = tile(product.right, product.depth, product.columns);
  program.body = best_nest(program, store_goals(program),
                           {joined({product.batch, product.rows, product.columns})}, fits, innermost);
}

}  // namespace

void schedule(Program& program, const MergedAxes& axes, const Target& target) {
  const FitsOnChip fits = [&](AxisSet over) {
    Size points = axes.loops[over.first()].extent;
    for (const AxisId axis : over - AxisSet::of(over.first())) points = points * axes.loops[axis].extent;
    return points <= target.kept_row;
  };
  if (program.product) {
    schedule_product(program, fits);
  } else {
    schedule_nest(program, axes, fits);
  }
}

}  // namespace tarry::fusion
