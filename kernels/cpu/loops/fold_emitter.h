#pragma once

#include <map>

#include "kernels/cpu/loops/value_emitter.h"

namespace tarry::cpu {

/// The running results of the folds and scans that a loop carries.
using Totals = std::map<ValueId, Variable>;

/// Emits what folds and scans do at the start of a loop, at each step, and at its end.
///
/// A fold stays spread over lanes for as long as it can: it is folded across them only after its outermost
/// loop.
class FoldEmitter {
 public:
  FoldEmitter(Ir& ir, const Program& program, ValueEmitter& values)
      : ir_(ir), program_(program), values_(values) {}

  /// `lanes` is the width of a lane loop's steps.
  Totals start(const Loop& loop, int lanes);
  /// For the narrower steps at the end of a lane loop.
  Totals narrowed(const Totals& totals, int lanes);

  bool has_float_sum(const Loop& loop) const;
  /// Has `steps` add to fresh float sums, and adds those to the totals.
  void in_block(const Totals& totals, const std::function<void(const Totals&)>& steps);

  void before_step(const Totals& totals);
  void scan(ValueId id);
  void after_step(const Loop& loop, const Totals& totals);
  void finish(const Totals& totals, const Loop* outer);

 private:
  bool is_float_sum(ValueId id) const;
  const Loop* inner_carrier(const Loop& loop, ValueId id) const;
  int lanes_left_by(const Loop& loop, ValueId id) const;
  Reg accumulate(ValueId id, const Reg& total, const Loop& loop);

  Ir& ir_;
  const Program& program_;
  ValueEmitter& values_;
  Totals scans_;
};

}  // namespace tarry::cpu
