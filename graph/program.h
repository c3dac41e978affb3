#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "graph/bit_set.h"
#include "graph/scalar_op.h"

// The loop program: what one kernel computes, and in which loops. It assumes no device, and holds no size,
// address or constant, so that one compiled kernel serves them all.

namespace tarry {

using AxisId = std::int32_t;
using AxisSet = BitSet<std::uint64_t>;
using ValueId = std::int32_t;
inline constexpr AxisId kNoAxis = -1;
inline constexpr ValueId kNoValue = -1;

enum class ValueKind : std::uint8_t {
  Literal,   ///< `bits`.
  Size,      ///< The launch's size number `slot`.
  Constant,  ///< The launch's constant number `slot`.
  Axis,      ///< The counter of the loop over axis `slot`.
  Affine,    ///< (start) plus the sum of `terms`.
  Within,    ///< (index, bound): whether 0 <= index < bound.
  Checked,   ///< (index, bound): the index, from the end if negative. Out of range: 0, and fault `slot`.
  Load,      ///< (offset, optional condition) of buffer `slot`. Where the condition fails, reads nothing.
  Apply,     ///< `op` of its operands. 16-bit floats are only ever cast, bitcast or selected.
  Reduce,    ///< (x) reduced by `op` over `reduced`.
  Dot,       ///< (a, b): the sum of their products over `reduced`. It may use fused multiply-adds.
  Scan,      ///< (x) reduced by `op` up to the present step of the loop over `reduced`.
};

/// Accesses whose elements are up to this far apart are worth making as whole vectors, and shuffling.
inline constexpr std::int64_t kLargestShuffledStep = 4;

struct Term {
  ValueId factor;  ///< A literal or a size.
  ValueId variable;
  friend auto operator<=>(const Term&, const Term&) = default;
};

/// One scalar, as a function of the loop counters. Indices are int64.
struct Value {
  ValueKind kind = ValueKind::Literal;
  DType dtype = DType::Int64;
  ScalarOp op = ScalarOp::Cast;
  std::int32_t slot = 0;
  std::uint64_t bits = 0;
  std::array<ValueId, 3> operands{kNoValue, kNoValue, kNoValue};
  std::vector<Term> terms{};
  AxisSet reduced{};
  AxisSet varies{};  ///< The axes that it depends on.

  bool is_reduction() const { return kind == ValueKind::Reduce || kind == ValueKind::Dot; }

  /// Calls `visit` on a reference to the id of each value that `value` reads.
  static void for_each_input(auto& value, auto visit) {
    for (auto& operand : value.operands) {
      if (operand != kNoValue) visit(operand);
    }
    for (auto& term : value.terms) {
      visit(term.factor);
      visit(term.variable);
    }
  }

  friend auto operator<=>(const Value&, const Value&) = default;
};

struct Store {
  std::int32_t buffer;
  ValueId offset;
  ValueId value;
  AxisSet axes;      ///< It happens once for each point of these.
  ScalarOp combine;  ///< With what is there, or `kAssign`.

  friend bool operator==(const Store&, const Store&) = default;
};

struct Axis {
  ValueId extent = kNoValue;  ///< A literal or a size.
  /// If set, the loop covers only share number `part` of the extent, cut into as many as `part` has steps.
  /// Any cut will do, and a share may be empty.
  AxisId partial = kNoAxis;

  friend bool operator==(const Axis&, const Axis&) = default;
};

struct Statement {
  enum class Kind : std::uint8_t {
    Compute,     ///< Value `id`. A reduction is computed by its loop instead.
    Loop,        ///< Loop `id`.
    Store,       ///< Store `id`.
    PutScratch,  ///< Saves value `id` on chip, for the same step of later loops over the axes `over`.
    GetScratch,  ///< Value `id`, as it was kept.
    PutTile,     ///< Writes value `id` to an operand tile of the product.
    GetTile,     ///< Value `id`, the product, from its finished tile.
  };
  Kind kind;
  std::int32_t id;
  AxisSet over{};

  friend bool operator==(const Statement&, const Statement&) = default;
};
using Block = std::vector<Statement>;

struct Loop {
  AxisId axis = kNoAxis;
  /// Its steps run side by side: in SIMD lanes, or in neighbouring GPU threads. Such loops never nest.
  bool vectorized = false;
  Block body{};
  /// The reductions and scans that it carries. A reduction that an inner loop carries too takes that loop's
  /// result.
  std::vector<ValueId> accumulators{};
  /// Loads in the vector loop just inside that are contiguous along this axis and not along that one. They
  /// are best read in tiles and transposed.
  std::vector<ValueId> transposed{};

  friend bool operator==(const Loop&, const Loop&) = default;
};

/// A GEMM: `left` [rows, depth] times `right` [depth, columns], for each point of the batch.
/// Each of these is any number of axes, flattened with the last one fastest.
struct Gemm {
  ValueId value = kNoValue;
  ValueId left = kNoValue;
  ValueId right = kNoValue;
  std::vector<AxisId> batch{};
  std::vector<AxisId> rows{};
  std::vector<AxisId> columns{};
  std::vector<AxisId> k{};
  /// Loop nests that compute the operands. The program's body is the epilogue.
  Block left_tile{};
  Block right_tile{};

  explicit operator bool() const { return value != kNoValue; }

  friend bool operator==(const Gemm&, const Gemm&) = default;
};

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

  /// Whether a value is an int64 quotient or remainder by a known power of two, which costs next to nothing.
  bool is_shift(ValueId id) const;

  /// Whether an offset or index is linear in the loop counters.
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
/// The inner loop of a vector loop that only prepares, cheaply, what its rows share. A back end may then take
/// the rows a band at a time, and prepare again for each. Else null.
const Loop* tiled_rows(const Program& program, const Loop& lanes);

/// What computing a value from its inputs costs, in additions.
int cost_of(const Value& value);
/// What a block costs, apart from the steps of the loops in it.
int cost_of(const Program& program, const Block& block);

}  // namespace tarry
