#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "graph/bit_set.h"
#include "graph/scalar_op.h"

namespace tarry {

using AxisId = std::int32_t;
using AxisSet = BitSet<std::uint64_t>;
using ValueId = std::int32_t;
inline constexpr AxisId kNoAxis = -1;
inline constexpr ValueId kNoValue = -1;

inline AxisSet set_of(const std::vector<AxisId>& axes) {
  AxisSet set;
  for (const AxisId axis : axes) set.add(axis);
  return set;
}

/// A value's operands are listed in brackets.
enum class ValueKind : std::uint8_t {
  Literal,   ///< `bits`.
  Size,      ///< The launch's size number `slot`.
  Constant,  ///< The launch's constant number `slot`.
  Axis,      ///< The counter of the loop over axis `slot`.
  Affine,    ///< (start) plus the sum of `terms`.
  Within,    ///< (index, bound): whether 0 <= index < bound.
  Checked,   ///< (index, bound): the index, from the end if negative. Out of range: 0, and fault `slot`.
  Load,      ///< (offset, optional condition) of buffer `slot`. Where the condition fails, reads nothing.
  Apply,     ///< `op` of its operands. Once legalised, it does no arithmetic on 16-bit floats.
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

/// How a reduction or a scan keeps its running total. fusion/lowering/legalize.h chooses it.
struct Accumulation {
  /// Of the total that goes from step to step. Only a scan's may be wider than its value.
  DType dtype = DType::Bool;
  /// If not 0, each loop sums at most this many steps from zero, and then adds that sum to the total.
  std::int32_t block = 0;

  friend auto operator<=>(const Accumulation&, const Accumulation&) = default;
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
  Accumulation accumulation{};

  bool is_reduction() const { return kind == ValueKind::Reduce || kind == ValueKind::Dot; }
  bool accumulates() const { return is_reduction() || kind == ValueKind::Scan; }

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

}  // namespace tarry
