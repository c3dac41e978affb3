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
/// What it costs more to jump through memory from row to row, where the first order goes on to the next.
constexpr double kJumping = 1.5;
constexpr int kStoreAndLoad = 2;
constexpr std::int64_t kLeastPreloadedLanes = 16;
constexpr std::int64_t kLongestPreloadedRow = 128;
constexpr std::int64_t kLeastPreloadUses = 8;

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

/// The two innermost parallel axes.
AxisSet plane_of(Order order, const Program& program) {
  std::erase_if(order, [&](AxisId axis) { return !program.parallel.has(axis); });
  return set_of({order.end() - std::min<std::ptrdiff_t>(2, std::ssize(order)), order.end()});
}

/// If not, one of the two jumps in any order.
bool reads_as_it_writes(const Program& program) {
  return !program.product && std::ranges::any_of(program.values, [&](const Value& value) {
    return value.kind == ValueKind::Load && value.operands[0] == program.stores.front().offset;
  });
}

std::vector<Goal> store_goals(const Program& program) {
  std::vector<Goal> goals;
  for (int id = 0; id < std::ssize(program.stores); ++id) {
    const Store& store = program.stores[id];
    goals.push_back({{store.offset, store.value}, store.axes, Statement{Statement::Kind::Store, id}});
  }
  return goals;
}

struct Nest {
  Block block;
  std::vector<Loop> loops;  ///< The program's, and its own.
  double cost = std::numeric_limits<double>::infinity();

  Block install(Program& program) && {
    program.loops = std::move(loops);
    return std::move(block);
  }
};

/// Tries each of the orders. `lanes_for` tells which axes an order may run in lanes.
Nest best_nest(Program& program, const std::vector<Goal>& goals, const std::vector<Order>& orders,
               const Keeping& keeping, const Target& target, auto lanes_for) {
  const std::vector<Loop> loops_before = program.loops;
  Nest best;
  for (auto order = orders.begin(); order != orders.end(); ++order) {
    if (std::find(orders.begin(), order, *order) != order) continue;
    Block block = build_loop_nest(program, goals, *order, keeping);
    const bool jumps =
        reads_as_it_writes(program) && plane_of(*order, program) != plane_of(orders.front(), program);
    const double cost = choose_lanes(program, block, lanes_for(*order), target) * (jumps ? kJumping : 1);
    if (order == orders.begin() || cost < best.cost * kWorthReordering)
      best = {std::move(block), program.loops, cost};
    program.loops = loops_before;
  }
  return best;
}

/// Preloading spares a fold across lanes for each short row, at the price of gathering the rows once. The
/// cost model does not know sizes, so they are checked here.
bool preloading_pays(const Nest& nest, const Program& program, const MergedAxes& axes) {
  return std::ranges::all_of(nest.loops, [&](const Loop& loop) {
    const Size extent = axes.loops[loop.axis].extent;
    if (loop.lanes) return extent >= kLeastPreloadedLanes;
    if (program.parallel.has(loop.axis)) return true;
    const bool keeps = std::ranges::count(loop.body, Statement::Kind::Keep, &Statement::kind) > 0;
    return keeps ? extent <= kLongestPreloadedRow : extent >= kLeastPreloadUses;
  });
}

/// The axes whose steps may store to one place.
AxisSet scattered_axes(const Program& program) {
  AxisSet axes;
  for (const Store& store : program.stores) {
    if (!program.is_plain(store.offset)) axes |= program.serial;
  }
  return axes;
}

void schedule_nest(Program& program, const MergedAxes& axes, const Keeping& keeping, const Target& target) {
  Order natural(program.axes.size());
  std::iota(natural.begin(), natural.end(), 0);
  std::vector<Order> orders{axes.order.arrange(natural)};
  for (const AxisId axis : natural) {
    // Innermost, for lanes; or just outside the innermost, for turned loads.
    orders.push_back(axes.order.arrange(with_last(natural, axis)));
    orders.push_back(axes.order.arrange(with_last(with_last(natural, axis), natural.back())));
  }

  AxisSet candidates = set_of(natural) - (target.scans_in_lanes ? scattered_axes(program) : program.serial);
  for (const Axis& axis : program.axes) {
    if (axis.part != kNoAxis) candidates.remove(axis.part);
  }
  const auto best = [&](const Keeping& how) {
    return best_nest(program, store_goals(program), orders, how, target,
                     [&](const Order&) { return candidates; });
  };
  Nest nest = best(keeping);
  if (target.keeps_across_loops && (set_of(natural) - program.parallel).size() > 1) {
    Nest preloading = best({keeping.fits, keeping.price, /*preloads=*/true});
    if (preloading.cost < nest.cost * kWorthReordering && preloading_pays(preloading, program, axes))
      nest = std::move(preloading);
  }
  program.body = std::move(nest).install(program);
}

/// Of these axes, the one along which an access is contiguous.
AxisId unit_axis(const Program& program, ValueId offset, AxisSet axes) {
  for (const AxisId axis : axes) {
    if (program.stride(offset, axis) == Program::Stride::Unit) return axis;
  }
  return kNoAxis;
}

/// Columns are the axes that only the right operand has. They include the one along which the result is
/// stored, unless that would have the right operand be windows over an image, which are best read in place.
void sort_product_axes(Program& program, const MergedAxes& axes, const Target& target) {
  Product& product = program.product;
  const AxisId stored_along = unit_axis(program, program.stores.front().offset, program.parallel);
  const AxisSet depth = program.values[product.value].folds;
  const auto own_axes = [&](ValueId operand, ValueId other) {
    return (program.values[operand].varies - program.values[other].varies) & program.parallel;
  };
  const auto rows = [&] { return own_axes(product.left, product.right); };
  const auto columns = [&] { return own_axes(product.right, product.left); };
  if (columns().empty() || (stored_along != kNoAxis && rows().has(stored_along)))
    std::swap(product.left, product.right);
  if (target.least_channels > 0 && depth.size() > 1 && rows().size() == 1 && columns().size() > 1 &&
      program.is_plain_load(product.right) && axes.loops[rows().first()].extent >= target.least_channels) {
    std::swap(product.left, product.right);
  }

  for (const AxisId axis : program.parallel)
    (rows().has(axis) ? product.rows : columns().has(axis) ? product.columns : product.batch).push_back(axis);
  product.rows = with_last(product.rows, stored_along);
  product.columns = with_last(product.columns, stored_along);
  for (const AxisId axis : depth) product.depth.push_back(axis);
  if (program.is_plain_load(product.left))
    product.depth =
        with_last(product.depth, unit_axis(program, program.values[product.left].operands[0], depth));
}

void schedule_product(Program& program, const Keeping& keeping, const Target& target) {
  Product& product = program.product;
  const auto innermost = [&](const Order& order) {
    return order.empty() ? AxisSet() : AxisSet::of(order.back()) - set_of(product.batch);
  };
  // A tile is written along whichever of its two sides its operand is read along.
  const auto tile = [&](ValueId operand, const Order& first, const Order& second) {
    const std::vector orders{joined({product.batch, first, second}), joined({product.batch, second, first})};
    const Goal goal{{operand}, set_of(orders.front()), Statement{Statement::Kind::PutTile, operand}};
    return best_nest(program, {goal}, orders, keeping, target, innermost).install(program);
  };
  product.left_tile = tile(product.left, product.rows, product.depth);
  product.right_tile = tile(product.right, product.depth, product.columns);
  const bool is_stored_along_rows =
      unit_axis(program, program.stores.front().offset, set_of(product.rows)) != kNoAxis;
  const Order epilogue = is_stored_along_rows ? joined({product.batch, product.columns, product.rows})
                                              : joined({product.batch, product.rows, product.columns});
  program.body =
      best_nest(program, store_goals(program), {epilogue}, keeping, target, innermost).install(program);
}

/// The axes that something is kept over, in a loop that does not run in lanes.
AxisSet kept_outside_lanes(const Program& program) {
  AxisSet axes;
  for (const Loop& loop : program.loops) {
    for (const Statement& statement : loop.body) axes |= loop.lanes ? AxisSet() : statement.over;
  }
  return axes;
}

}  // namespace

void schedule(Program& program, const MergedAxes& axes, const Target& target) {
  AxisSet refused;
  const Keeping keeping{[&](AxisSet over) {
                          if (target.keeps_only_lanes && (over.size() > 1 || over.meets(refused)))
                            return false;
                          Size points = axes.loops[over.first()].extent;
                          for (const AxisId axis : over - AxisSet::of(over.first()))
                            points = points * axes.loops[axis].extent;
                          return points <= target.kept_row;
                        },
                        target.keeps_only_lanes ? 0 : kStoreAndLoad};
  if (program.product) {
    sort_product_axes(program, axes, target);
    return schedule_product(program, keeping, target);
  }
  schedule_nest(program, axes, keeping, target);
  // Which loops run in lanes is known only once they are built.
  while (target.keeps_only_lanes && !kept_outside_lanes(program).empty()) {
    refused |= kept_outside_lanes(program);
    program.loops.clear();
    schedule_nest(program, axes, keeping, target);
  }
}

}  // namespace tarry::fusion
