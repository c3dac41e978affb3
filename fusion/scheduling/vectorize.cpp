#include "fusion/scheduling/vectorize.h"

#include <algorithm>
#include <cmath>

#include "fusion/scheduling/loop_tiling.h"
#include "fusion/tuning.h"

namespace tarry::fusion {
namespace {

using Stride = Program::Stride;

class Vectorizer {
 public:
  Vectorizer(Program& program, const Target& target) : program_(program) {
    if (target.can.scratch == Target::Scratch::Registers)
      decided_together_ = AxisSet::below(static_cast<int>(program.axes.size()));
    for (const Loop& loop : program.loops) {
      for (const Statement& statement : loop.body)
        decided_together_ |= statement.over.size() > 1 ? statement.over : AxisSet();
    }
  }

  double run(const Block& nest, AxisSet candidates) {
    // From the inside out.
    std::vector<AxisId> axes;
    list_inner_first(nest, axes);
    double best = cost(nest, nullptr, kNoAxis);
    for (const AxisId axis : axes) {
      if (!candidates.has(axis)) continue;
      chosen_.add(axis);
      const double with = cost(nest, nullptr, kNoAxis);
      if (with < best) {
        best = with;
      } else {
        chosen_.remove(axis);
      }
    }
    mark(nest, nullptr);
    return best;
  }

 private:
  void list_inner_first(const Block& block, std::vector<AxisId>& axes) const {
    for (const Statement& statement : block) {
      if (statement.kind != Statement::Kind::Loop) continue;
      const Loop& loop = program_.loops[statement.id];
      list_inner_first(loop.body, axes);
      std::erase(axes, loop.axis);
      axes.push_back(loop.axis);
    }
  }

  /// `transpose` is the axis along which loads in this block may be transposed.
  double cost(const Block& block, const Loop* around, AxisId lane, AxisId transpose = kNoAxis) const {
    double total = 0;
    for (const Statement& statement : block) {
      if (statement.kind == Statement::Kind::Loop) {
        total += loop_cost(program_.loops[statement.id], around, lane);
      } else if (statement.kind == Statement::Kind::Store) {
        const Store& store = program_.stores[statement.id];
        const bool by_index = lane != kNoAxis && program_.stride(store.offset, lane) == Stride::Irregular;
        total += access_cost(store.offset, lane, by_index ? kScatterByIndex : kScatter) +
                 strip_cost(store.offset, around, lane);
      } else if (statement.kind != Statement::Kind::Compute) {
        total += 1;
      } else if (const Value& value = program_.values[statement.id]; value.kind == ValueKind::Load) {
        total += can_transpose(value, lane, transpose) ? kShuffledAccess
                                                       : access_cost(value.operands[0], lane, kGather);
        total += strip_cost(value.operands[0], around, lane);
      } else if (value.kind == ValueKind::Within && lane != kNoAxis && value.varies.has(lane)) {
        total += kEdgeOfRegion;
      } else {
        total += lane != kNoAxis && value.reduced.has(lane) ? kHorizontalReduction : cost_of(value);
      }
    }
    return total;
  }

  double steps_of(const Loop& loop) const {
    const Value& extent = program_.values[program_.axes[loop.axis].extent];
    return extent.kind == ValueKind::Literal ? static_cast<double>(extent.bits) : kUnknownExtent;
  }

  double plain_cost(const Loop& loop, AxisId lane) const {
    return steps_of(loop) *
           (1 + static_cast<double>(loop.accumulators.size()) + cost(loop.body, &loop, lane));
  }

  double vectorized_cost(const Loop& loop, const Loop* around) const {
    const auto carried = static_cast<double>(loop.accumulators.size());
    const double body = 1 + carried + cost(loop.body, &loop, loop.axis, transpose_axis(around, loop));
    return std::ceil(steps_of(loop) / kLanes) * body + carried * kHorizontalReduction;
  }

  /// One of the loops over a chosen axis may leave the lanes to a loop inside it.
  bool is_worth_vectorizing(const Loop& loop, const Loop* around) const {
    if (!chosen_.has(loop.axis)) return false;
    return decided_together_.has(loop.axis) ||
           std::ranges::count(loop.body, Statement::Kind::Loop, &Statement::kind) == 0 ||
           vectorized_cost(loop, around) <= plain_cost(loop, kNoAxis);
  }

  double loop_cost(const Loop& loop, const Loop* around, AxisId lane) const {
    return lane == kNoAxis && is_worth_vectorizing(loop, around) ? vectorized_cost(loop, around)
                                                                 : plain_cost(loop, lane);
  }

  double access_cost(ValueId offset, AxisId lane, double irregular) const {
    if (lane == kNoAxis) return 1;
    switch (program_.stride(offset, lane)) {
      case Stride::None:
      case Stride::Unit: return 1;
      case Stride::Reversed: return 2;
      default: return program_.small_step(offset, lane) != 0 ? kShuffledAccess : irregular;
    }
  }

  /// A reduction has no other way to go, and a few known rows are as many streams. The loop just inside the
  /// lanes is taken a band at a time.
  double strip_cost(ValueId offset, const Loop* around, AxisId lane) const {
    if (lane == kNoAxis || around->axis == lane || !program_.parallel.has(around->axis)) return 0;
    const bool has_row_tiles = std::ranges::any_of(program_.loops, [&](const Loop& loop) {
      return loop.axis == lane && only_inner_loop(program_, loop) == around &&
             allows_row_tiles(program_, loop);
    });
    const bool is_strip = program_.stride(offset, lane) == Stride::Unit &&
                          program_.stride(offset, around->axis) == Stride::Constant &&
                          steps_of(*around) >= kUnknownExtent;
    return is_strip && !has_row_tiles ? kStrip : 0;
  }

  /// Tiles need two axes whose steps can be taken in any order.
  AxisId transpose_axis(const Loop* around, const Loop& lanes) const {
    if (around == nullptr || program_.gemm) return kNoAxis;
    return program_.parallel.has(around->axis) && program_.parallel.has(lanes.axis) ? around->axis : kNoAxis;
  }

  /// Whether a load's condition holds in a rectangle of these two axes.
  bool is_rectangle(ValueId condition, AxisId across, AxisId down) const {
    if (condition == kNoValue) return true;
    const auto [first, second, third] = program_.values[condition].operands;
    if (program_.values[condition].kind != ValueKind::Within)
      return is_rectangle(first, across, down) && is_rectangle(second, across, down);
    const auto [lesser, greater] =
        std::minmax({program_.stride(first, across), program_.stride(first, down)});
    return program_.is_plain(first) && lesser == Stride::None && greater <= Stride::Unit;
  }

  bool can_transpose(const Value& load, AxisId lane, AxisId transpose) const {
    const ValueId offset = load.operands[0];
    return transpose != kNoAxis && is_rectangle(load.operands[1], lane, transpose) &&
           program_.stride(offset, transpose) == Stride::Unit &&
           access_cost(offset, lane, kGather) == kGather &&
           program_.stride(offset, lane) == Stride::Constant && program_.is_plain(offset);
  }

  void mark(const Block& block, Loop* around) {
    for (const Statement& statement : block) {
      if (statement.kind != Statement::Kind::Loop) continue;
      Loop& loop = program_.loops[statement.id];
      loop.vectorized = is_worth_vectorizing(loop, around);
      if (!loop.vectorized) {
        mark(loop.body, &loop);
        continue;
      }
      for (const Statement& inner : loop.body) {
        if (inner.kind != Statement::Kind::Compute || program_.values[inner.id].kind != ValueKind::Load)
          continue;
        if (can_transpose(program_.values[inner.id], loop.axis, transpose_axis(around, loop)))
          around->transposed.push_back(inner.id);
      }
    }
  }

  Program& program_;
  AxisSet chosen_;
  /// All the loops over one of these are vectorised or none does, so that they agree on how values are kept.
  AxisSet decided_together_;
};

}  // namespace

double vectorize(Program& program, const Block& nest, AxisSet candidates, const Target& target) {
  return Vectorizer(program, target).run(nest, candidates);
}

}  // namespace tarry::fusion
