#include "fusion/scheduling/schedule.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "fusion/scheduling/loop_nest.h"
#include "fusion/scheduling/loop_tiling.h"
#include "fusion/scheduling/refusals.h"
#include "fusion/scheduling/team_scans.h"
#include "fusion/scheduling/vectorize.h"
#include "fusion/tuning.h"

namespace tarry::fusion {
namespace {

using Order = std::vector<AxisId>;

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
AxisSet innermost_plane(Order order, const Program& program) {
  std::erase_if(order, [&](AxisId axis) { return !program.parallel.has(axis); });
  return set_of({order.end() - std::min<std::ptrdiff_t>(2, std::ssize(order)), order.end()});
}

/// True if some load has the store's offset, as in `y = x + 1`. One loop order is then contiguous for both.
/// In `y = x.mT + 1` none is, so no order is penalised.
bool has_load_with_store_layout(const Program& program) {
  return !program.gemm && std::ranges::any_of(program.values, [&](const Value& value) {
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

  /// Makes its loops the program's.
  Block install(Program& program) && {
    program.loops = std::move(loops);
    return std::move(block);
  }
};

/// The cheapest nest of any of the orders. The first, which is the order of memory, wins near ties.
/// `vector_candidates(order)` are the axes that may be vectorised.
Nest best_nest(Program& program, const std::vector<Goal>& goals, const std::vector<Order>& orders,
               const ScratchPolicy& scratch, const Target& target, auto vector_candidates,
               const ShortExtents& extents = {}) {
  const std::vector<Loop> loops_before = program.loops;
  Nest best;
  for (auto order = orders.begin(); order != orders.end(); ++order) {
    if (std::find(orders.begin(), order, *order) != order) continue;
    Block block = build_loop_nest(program, goals, *order, scratch);
    const bool jumps = has_load_with_store_layout(program) &&
                       innermost_plane(*order, program) != innermost_plane(orders.front(), program);
    const double cost =
        vectorize(program, block, vector_candidates(*order), extents, target) * (jumps ? kJumpPenalty : 1);
    if (order == orders.begin() || cost < best.cost * kWorthReordering)
      best = {std::move(block), program.loops, cost};
    program.loops = loops_before;
  }
  return best;
}

/// Preloading spares a horizontal reduction for each short row, at the price of gathering the rows once.
/// The cost model does not know sizes, so they are checked here.
bool preloading_pays(const Nest& nest, const Program& program, const MergedAxes& axes) {
  return std::ranges::all_of(nest.loops, [&](const Loop& loop) {
    const Size extent = axes.loops[loop.axis].extent;
    if (loop.vectorized) return extent >= kLeastPreloadedLanes;
    if (program.parallel.has(loop.axis)) return true;
    const bool is_preload = std::ranges::count(loop.body, Statement::Kind::PutScratch, &Statement::kind) > 0;
    return is_preload ? extent <= kLongestPreloadedRow : extent >= kLeastPreloadUses;
  });
}

/// The axes of a scatter, two of whose steps may store to one place. They are never vectorised.
AxisSet scattered_axes(const Program& program) {
  AxisSet axes;
  for (const Store& store : program.stores) {
    if (!program.is_plain(store.offset)) axes |= program.serial;
  }
  return axes;
}

void schedule_nest(Program& program, const MergedAxes& axes, const ScratchPolicy& scratch,
                   const Target& target) {
  Order natural(program.axes.size());
  std::iota(natural.begin(), natural.end(), 0);
  std::vector<Order> orders{axes.order.arrange(natural)};
  for (const AxisId axis : natural) {
    // Each axis is tried innermost, as the vector axis, and next to innermost, for transposed loads.
    orders.push_back(axes.order.arrange(with_last(natural, axis)));
    orders.push_back(axes.order.arrange(with_last(with_last(natural, axis), natural.back())));
  }

  AxisSet candidates = set_of(natural) - (target.can.vector_scans ? scattered_axes(program) : program.serial);
  for (const Axis& axis : program.axes) {
    if (axis.partial != kNoAxis) candidates.remove(axis.partial);
  }
  ShortExtents extents;
  const auto best = [&](const ScratchPolicy& how) {
    return best_nest(
        program, store_goals(program), orders, how, target, [&](const Order&) { return candidates; },
        extents);
  };
  Nest nest = best(scratch);
  extents = short_extents(nest.block, nest.loops, axes, target);
  if (!extents.empty()) nest = best(scratch);
  if (target.can.scratch == Target::Scratch::Cache && (set_of(natural) - program.parallel).size() > 1) {
    Nest preloading = best({scratch.fits, scratch.price, /*preloads=*/true});
    if (preloading.cost < nest.cost * kWorthReordering && preloading_pays(preloading, program, axes))
      nest = std::move(preloading);
  }
  program.body = std::move(nest).install(program);
}

void schedule_gemm(Program& program, const ScratchPolicy& scratch, const Target& target) {
  Gemm& gemm = program.gemm;
  const auto innermost = [&](const Order& order) {
    return order.empty() ? AxisSet() : AxisSet::of(order.back()) - set_of(gemm.batch);
  };
  const auto tile = [&](GemmOperand& operand, const std::vector<Order>& orders) {
    const Goal goal{
        {operand.value}, set_of(orders.front()), Statement{Statement::Kind::PutTile, operand.value}};
    operand.tile = best_nest(program, {goal}, orders, scratch, target, innermost).install(program);
  };
  // An operand is packed along whichever of its two sides it is contiguous along. But the quantised
  // microkernels take a left tile only along K.
  std::vector<Order> left_orders{joined({gemm.batch, gemm.rows, gemm.k})};
  if (!gemm.is_quantized()) left_orders.push_back(joined({gemm.batch, gemm.k, gemm.rows}));
  if (gemm.depthwise) left_orders = {joined({gemm.rows, gemm.k, gemm.columns})};
  tile(gemm.left, left_orders);
  tile(gemm.right, {joined({gemm.batch, gemm.k, gemm.columns}), joined({gemm.batch, gemm.columns, gemm.k})});
  const bool is_stored_along_rows = std::ranges::any_of(gemm.rows, [&](AxisId axis) {
    return program.stride(program.stores.front().offset, axis) == Program::Stride::Unit;
  });
  const Order epilogue = is_stored_along_rows ? joined({gemm.batch, gemm.columns, gemm.rows})
                                              : joined({gemm.batch, gemm.rows, gemm.columns});
  program.body =
      best_nest(program, store_goals(program), {epilogue}, scratch, target, innermost).install(program);
}

/// The axes of scratch that a scalar loop uses. Registers cannot serve as that, since each lane has its own.
AxisSet scratch_axes_outside_vectors(const Program& program) {
  AxisSet axes;
  for (const Loop& loop : program.loops) {
    for (const Statement& statement : loop.body) axes |= loop.vectorized ? AxisSet() : statement.over;
  }
  return axes;
}

void choose_loops(Program& program, const MergedAxes& axes, const Target& target) {
  const bool scratch_is_registers = target.can.scratch == Target::Scratch::Registers;
  AxisSet refused;
  const auto fits_in_scratch = [&](AxisSet over) {
    if (scratch_is_registers && (over.size() > 1 || over.meets(refused))) return false;
    Size points = axes.loops[over.first()].extent;
    for (const AxisId axis : over - AxisSet::of(over.first())) points = points * axes.loops[axis].extent;
    return points <= target.limits.scratch_row;
  };
  const ScratchPolicy scratch{fits_in_scratch, scratch_is_registers ? 0 : kScratchCost};
  if (program.gemm) return schedule_gemm(program, scratch, target);
  schedule_nest(program, axes, scratch, target);
  // Which loops are vectorised is known only once they are built, so a wrong guess means building them again.
  while (scratch_is_registers && !scratch_axes_outside_vectors(program).empty()) {
    refused |= scratch_axes_outside_vectors(program);
    program.loops.clear();
    schedule_nest(program, axes, scratch, target);
  }
}

}  // namespace

void schedule(Step& step, const MergedAxes& axes, const Target& target) {
  choose_loops(step.program, axes, target);
  if (target.can.team_scans) vectorize_team_scans(step.program);
  if (target.can.loop_tiling) tile_loops(step);
  explain_slow_loops(step);
}

}  // namespace tarry::fusion
