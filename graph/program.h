#pragma once

#include <cstdint>
#include <vector>

#include "graph/gemm.h"
#include "graph/loop.h"
#include "graph/value.h"

// The loop program: what one kernel computes, and in which loops. It assumes no device, and holds no size,
// address or constant, so that one compiled kernel serves them all. printer.h shows one, and verifier/ has
// its rules.

namespace tarry {

/// A launch passes one 64-bit word for each buffer, then each size, then each constant.
struct Program {
  std::vector<DType> buffers;
  int size_count = 0;
  int constant_count = 0;
  int fault_count = 0;

  std::vector<Axis> axes;
  std::vector<Value> values;  ///< Inputs first.
  std::vector<Store> stores;

  /// The axes whose steps are independent. Their loops enclose all others.
  AxisSet parallel;
  /// The axes of scans and scatters, whose steps must run in order.
  AxisSet serial;
  std::vector<Loop> loops;
  Block body;
  Gemm gemm;

  int argument_count() const { return static_cast<int>(buffers.size()) + size_count + constant_count; }
  /// Where a size or a constant is among the arguments.
  int argument_of(ValueId id) const;
  /// A literal or a size, at one launch.
  std::int64_t integer(ValueId id, const std::int64_t* arguments) const;
  bool is_literal(ValueId id, std::int64_t literal) const;
  /// Whether it is compiled in, and no launch argument.
  bool has_known_extent(AxisId axis) const { return values[axes[axis].extent].kind == ValueKind::Literal; }

  /// Whether a value is an int64 quotient or remainder by a known power of two, which costs next to nothing.
  bool is_shift(ValueId id) const;

  /// The offset of a store, or of the load that a statement computes.
  ValueId offset_of(const Statement& access) const {
    return access.kind == Statement::Kind::Store ? stores[access.id].offset : values[access.id].operands[0];
  }
  /// Whether an offset or index is linear in the loop counters, as `n*i + j` is and `index[i]` and `i / n`
  /// are not.
  bool is_plain(ValueId index) const;
  /// Whether a value is a load from such an offset, without a condition.
  bool is_plain_load(ValueId id) const {
    return values[id].kind == ValueKind::Load && values[id].operands[1] == kNoValue &&
           is_plain(values[id].operands[0]);
  }
  /// How an offset or index moves along an axis.
  enum class Stride : std::uint8_t { None, Unit, Reversed, Constant, Irregular };
  Stride stride(ValueId index, AxisId axis) const;
  /// The step of an offset along an axis, if it is -1 or from 1 to `kLargestShuffledStep`. Else 0.
  int small_step(ValueId offset, AxisId axis) const;
  /// What the axis's counter is multiplied by in `index`, or `kNoValue`.
  ValueId factor(ValueId index, AxisId axis) const;

  friend bool operator==(const Program&, const Program&) = default;
};

/// Null unless the loop has exactly one directly inside it.
const Loop* only_inner_loop(const Program& program, const Loop& loop);
/// The loop directly inside that accumulates a value too, or null.
const Loop* inner_loop_accumulating(const Program& program, const Loop& loop, ValueId id);

/// The shortest `Accumulation::block` among what the loop accumulates, or 0 if none is summed in blocks.
int sum_block(const Program& program, const Loop& loop);

/// What computing a value from its inputs costs, in additions.
int cost_of(const Value& value);
/// What a block costs, apart from the steps of the loops in it.
int cost_of(const Program& program, const Block& block);

}  // namespace tarry
