#pragma once

#include <optional>
#include <vector>

#include "kernels/cpu/launch/compiled_program.h"

namespace tarry::cpu {

/// How many quants share a scale.
inline constexpr std::int64_t kQuantsInBlock = 32;

/// Where something is for each block of each row or column. All of it counts elements.
struct BlockGrid {
  std::int64_t start;
  std::int64_t line_step;
  std::int64_t block_step;
};

/// An operand of a product that is small integers from memory, times a scale from memory.
class QuantizedOperand {
 public:
  static std::optional<QuantizedOperand> match(const Program& program, ValueId operand);

  const Value& quants() const { return program_->values[quants_]; }
  const Value& scales() const { return program_->values[scales_]; }
  /// Whether byte `j` of a block holds quants `j` and `j + 16`, each plus 8.
  bool has_nibbles() const { return half_ != kNoAxis; }

  struct Grids {
    BlockGrid quants;
    BlockGrid scales;
  };
  /// Its layout at one launch, if each of these lists of axes moves as one axis would, and `within` through
  /// one block.
  std::optional<Grids> grids(const Launch& launch, AxisList lines, AxisList blocks, AxisList within) const;

 private:
  explicit QuantizedOperand(const Program& program) : program_(&program) {}

  ValueId operand_of(ValueId id, ScalarOp op, int place) const;
  bool is_plain_load(ValueId id) const;
  bool expect_constant(ValueId id, std::int64_t number);
  bool match_nibbles(ValueId level);
  std::optional<std::int64_t> step_along(const Value& load, AxisList axes, const Launch& launch) const;

  const Program* program_;
  ValueId quants_ = kNoValue;
  ValueId scales_ = kNoValue;
  AxisId half_ = kNoAxis;
  /// Constants are launch arguments, so what they must be is checked at a launch.
  std::vector<std::pair<ValueId, std::int64_t>> expected_;
};

}  // namespace tarry::cpu
