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
  Vectorizer(Program& program, const ShortExtents& extents, const Target& target)
      : program_(program), extents_(extents), costs_(target.vector_costs), lanes_(target.vector_lanes) {
    if (target.can.scratch == Target::Scratch::Registers)
      decided_together_ = AxisSet::below(static_cast<int>(program.axes.size()));
    for (const Loop& loop : program.loops) {
      for (const Statement& statement : loop.body)
        decided_together_ |= statement.over.size() > 1 ? statement.over : AxisSet();
    }
  }

  double run(const Block& nest, AxisSet candidates) {
    std::vector<AxisId> axes;
    list_inner_first(nest, axes);
    double best = cost(nest, nullptr, {});
    for (const AxisId axis : axes) {
      if (!candidates.has(axis)) continue;
      chosen_.add(axis);
      const double with = cost(nest, nullptr, {});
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
  /// The vector loop that a block is in, if any.
  struct Vector {
    AxisId axis = kNoAxis;
    std::vector<ShortRow> short_rows{};
  };

  void list_inner_first(const Block& block, std::vector<AxisId>& axes) const {
    for (const Statement& statement : block) {
      if (statement.kind != Statement::Kind::Loop) continue;
      const Loop& loop = program_.loops[statement.id];
      list_inner_first(loop.body, axes);
      std::erase(axes, loop.axis);
      axes.push_back(loop.axis);
    }
  }

  /// `around` is the loop whose body it is. Loads that are contiguous along `transpose` may be read in tiles.
  double cost(const Block& block, const Loop* around, const Vector& vector,
              AxisId transpose = kNoAxis) const {
    const AxisId vector_axis = vector.axis;
    double total = 0;
    for (const Statement& statement : block) {
      if (statement.kind == Statement::Kind::Loop) {
        total += loop_cost(program_.loops[statement.id], around, vector);
      } else if (std::ranges::count(vector.short_rows, statement, &ShortRow::access) > 0) {
        total += 1;
      } else if (statement.kind == Statement::Kind::Store) {
        const Store& store = program_.stores[statement.id];
        const bool by_index =
            vector_axis != kNoAxis && program_.stride(store.offset, vector_axis) == Stride::Irregular;
        total +=
            access_cost(store.offset, vector_axis,
                        lanes_ * (by_index ? costs_.indexed_scatter_per_lane : costs_.scatter_per_lane)) +
            strip_cost(store.offset, around, vector_axis);
      } else if (statement.kind != Statement::Kind::Compute) {
        total += 1;
      } else if (const Value& value = program_.values[statement.id]; value.kind == ValueKind::Load) {
        total += can_transpose(value, vector_axis, transpose)
                     ? costs_.shuffle
                     : access_cost(value.operands[0], vector_axis, gather_cost());
        total += strip_cost(value.operands[0], around, vector_axis);
      } else if (value.kind == ValueKind::Within && vector_axis != kNoAxis && value.varies.has(vector_axis)) {
        total += costs_.mask;
      } else {
        total += vector_axis != kNoAxis && value.reduced.has(vector_axis) ? horizontal_reduction_cost()
                                                                          : cost_of(value);
      }
    }
    return total;
  }

  double gather_cost() const { return lanes_ * costs_.gather_per_lane; }
  double horizontal_reduction_cost() const { return std::log2(lanes_) * costs_.reduction_per_halving; }

  double steps_of(AxisId axis) const {
    const Value& extent = program_.values[program_.axes[axis].extent];
    if (extent.kind == ValueKind::Literal) return static_cast<double>(extent.bits);
    return extents_.empty() ? kUnknownExtent : extents_[axis].value_or(kUnknownExtent);
  }

  /// A loop too short for a wide step takes masked ones, unless its extent is compiled in.
  bool is_masked(AxisId axis) const {
    return !extents_.empty() && extents_[axis] && !program_.has_known_extent(axis);
  }

  /// Four elements at a time, each lane takes an access of its own, and the four vectors three steps each.
  double transposition_cost(const ShortRow& row) const {
    const double length = steps_of(row.along);
    const double rows = row.down == kNoAxis ? 1 : steps_of(row.down);
    const bool is_dense = row.down == kNoAxis || program_.factor(program_.offset_of(row.access), row.down) ==
                                                     program_.axes[row.along].extent;
    const double quads = is_dense ? std::ceil(rows * length / 4) : rows * std::ceil(length / 4);
    return quads * (lanes_ * costs_.gather_per_lane + 4 * 3);
  }

  double scalar_loop_cost(const Loop& loop, const Vector& vector) const {
    return steps_of(loop.axis) *
           (1 + static_cast<double>(loop.accumulators.size()) + cost(loop.body, &loop, vector));
  }

  double vector_loop_cost(const Loop& loop, const Loop* around) const {
    const auto accumulators = static_cast<double>(loop.accumulators.size());
    const Vector vector{loop.axis, short_rows_in(program_, loop, extents_)};
    double body = 1 + accumulators + cost(loop.body, &loop, vector, transpose_axis(around, loop));
    for (const ShortRow& row : vector.short_rows) body += transposition_cost(row);
    if (is_masked(loop.axis)) body += costs_.mask;
    return std::ceil(steps_of(loop.axis) / lanes_) * body + accumulators * horizontal_reduction_cost();
  }

  /// An axis may have several loops. One with an inner loop stays scalar if that one makes better vectors.
  bool is_worth_vectorizing(const Loop& loop, const Loop* around) const {
    if (!chosen_.has(loop.axis)) return false;
    return decided_together_.has(loop.axis) ||
           std::ranges::count(loop.body, Statement::Kind::Loop, &Statement::kind) == 0 ||
           vector_loop_cost(loop, around) <= scalar_loop_cost(loop, {});
  }

  double loop_cost(const Loop& loop, const Loop* around, const Vector& vector) const {
    return vector.axis == kNoAxis && is_worth_vectorizing(loop, around) ? vector_loop_cost(loop, around)
                                                                        : scalar_loop_cost(loop, vector);
  }

  double access_cost(ValueId offset, AxisId vector_axis, double irregular) const {
    if (vector_axis == kNoAxis) return 1;
    switch (program_.stride(offset, vector_axis)) {
      case Stride::None:
      case Stride::Unit: return 1;
      case Stride::Reversed: return costs_.reversal;
      default: break;
    }
    // It covers `step` vectors of memory, of which a shuffle is priced for two.
    const int step = program_.small_step(offset, vector_axis);
    return step != 0 ? costs_.shuffle + step - 2 : irregular;
  }

  /// The penalty for walking down a matrix in strips one vector wide, as `for j (vectorised): for i: x[i][j]`
  /// does. A reduction over `i` has no other way, a few known rows prefetch well, and row tiles undo it.
  double strip_cost(ValueId offset, const Loop* around, AxisId vector_axis) const {
    if (vector_axis == kNoAxis || around->axis == vector_axis || !program_.parallel.has(around->axis))
      return 0;
    const bool has_row_tiles = std::ranges::any_of(program_.loops, [&](const Loop& loop) {
      return loop.axis == vector_axis && only_inner_loop(program_, loop) == around &&
             allows_row_tiles(program_, loop);
    });
    const bool is_strip = program_.stride(offset, vector_axis) == Stride::Unit &&
                          program_.stride(offset, around->axis) == Stride::Constant &&
                          steps_of(around->axis) >= kUnknownExtent;
    return is_strip && !has_row_tiles ? kStripPenalty : 0;
  }

  /// The axis of the loop just outside a vector loop, if the two can be taken in square tiles. Both must be
  /// parallel.
  AxisId transpose_axis(const Loop* around, const Loop& loop) const {
    if (around == nullptr || program_.gemm) return kNoAxis;
    return program_.parallel.has(around->axis) && program_.parallel.has(loop.axis) ? around->axis : kNoAxis;
  }

  /// Whether a load's condition holds in a rectangle of these two axes, as a pad's does. A tile is then cut
  /// to it.
  bool is_rectangle(ValueId condition, AxisId across, AxisId down) const {
    if (condition == kNoValue) return true;
    const auto [first, second, third] = program_.values[condition].operands;
    if (program_.values[condition].kind != ValueKind::Within)
      return is_rectangle(first, across, down) && is_rectangle(second, across, down);
    const auto [lesser, greater] =
        std::minmax({program_.stride(first, across), program_.stride(first, down)});
    return program_.is_plain(first) && lesser == Stride::None && greater <= Stride::Unit;
  }

  bool can_transpose(const Value& load, AxisId vector_axis, AxisId transpose) const {
    const ValueId offset = load.operands[0];
    return transpose != kNoAxis && is_rectangle(load.operands[1], vector_axis, transpose) &&
           program_.stride(offset, transpose) == Stride::Unit &&
           program_.small_step(offset, vector_axis) == 0 &&
           program_.stride(offset, vector_axis) == Stride::Constant && program_.is_plain(offset);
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
      loop.short_rows = short_rows_in(program_, loop, extents_);
      for (const Statement& inner : loop.body) {
        if (inner.kind != Statement::Kind::Compute || program_.values[inner.id].kind != ValueKind::Load)
          continue;
        if (can_transpose(program_.values[inner.id], loop.axis, transpose_axis(around, loop)))
          around->transposed.push_back(inner.id);
      }
    }
  }

  Program& program_;
  const ShortExtents& extents_;
  const Target::VectorCosts costs_;
  const double lanes_;
  AxisSet chosen_;
  /// All the loops over one of these are vectorised or none is, so that they agree on the layout of scratch.
  AxisSet decided_together_;
};

}  // namespace

double vectorize(Program& program, const Block& nest, AxisSet candidates, const ShortExtents& extents,
                 const Target& target) {
  return Vectorizer(program, extents, target).run(nest, candidates);
}

}  // namespace tarry::fusion
