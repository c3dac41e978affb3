#pragma once

#include <map>

#include "kernels/cpu/loops/value_emitter.h"

namespace tarry::cpu {

/// The running totals of the reductions and scans that a loop accumulates.
using Accumulators = std::map<ValueId, Variable>;

/// Whether all that a vector loop does is `all` or `any`, so that it can stop at the first lane that decides.
bool may_exit_early(const Program& program, const Loop& loop);

/// Emits what reductions and scans do at the start of a loop, at each step, and at its end.
///
/// A reduction is kept as a vector of partial results for as long as it can be. The horizontal reduction
/// comes only after its outermost loop:
///
///   for i < m:                        total = splat(0)
///     for j < n (vectorised):         for i < m:
///       v += x[n*i + j]                 for j < n, 64 at a time: total += x[n*i + j : 64]
///                                     v = sum of the lanes of total
class ReductionEmitter {
 public:
  ReductionEmitter(Ir& ir, const Program& program, ValueEmitter& values)
      : ir_(ir), program_(program), values_(values) {}

  /// `lanes` is the width of a vector loop's steps.
  Accumulators start(const Loop& loop, int lanes);
  /// For the narrower steps at the end of a vector loop.
  Accumulators narrowed(const Accumulators& accumulators, int lanes);

  /// One block of the blocked sums: `steps` adds to zeros, and those sums are then added to the totals.
  void in_block(const Accumulators& accumulators, const std::function<void(const Accumulators&)>& steps);

  void before_step(const Accumulators& accumulators);
  void scan(ValueId id);
  void after_step(const Loop& loop, const Accumulators& accumulators);
  void finish(const Accumulators& accumulators, const Loop* outer);
  /// Whether more steps could still change one of the results of a loop that `may_exit_early`.
  Reg is_undecided(const Accumulators& accumulators);

 private:
  bool is_blocked(ValueId id) const { return program_.values[id].accumulation.block > 0; }
  int lanes_left_by(const Loop& loop, ValueId id) const;
  Reg accumulate(ValueId id, const Reg& total, const Loop& loop);

  Ir& ir_;
  const Program& program_;
  ValueEmitter& values_;
  Accumulators scans_;
};

}  // namespace tarry::cpu
