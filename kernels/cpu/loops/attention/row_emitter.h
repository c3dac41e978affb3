#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <vector>

#include "graph/stage.h"
#include "kernels/cpu/loops/value_emitter.h"

/// The place of a field in the struct of attention/words.h that a function is given.
#define TARRY_FIELD(rows, Struct, field, dtype) (rows).field_at(offsetof(Struct, field), DType::dtype)

namespace tarry::cpu {

/// Emits the values of one of attention's stages in loops that its caller chooses: over rows, and along the
/// keys of each.
class RowEmitter {
 public:
  RowEmitter(Ir& ir, const Stage& stage, AxisId key_axis);

  Place field_at(std::size_t offset, DType dtype) const;
  /// `body` gets the row's number among those of this call.
  void for_each_row(const std::function<void(const Reg& row)>& body);
  /// Runs `body` on one vector of keys, with the lanes from `end` on masked if that is set.
  void at_keys(const Reg& first, int lanes, const Reg& end, const std::function<void()>& body);

  /// What `root` is computed from and `root` itself, inputs first, as far back as the `given` values.
  std::vector<ValueId> steps_to(ValueId root, std::initializer_list<ValueId> given) const;
  bool varies_along_keys(ValueId id) const { return program.values[id].varies.has(key_axis_); }
  /// Between them, these compute all the steps: the first once for a row, and the second for some keys.
  void compute_for_row(const std::vector<ValueId>& steps);
  void compute_for_keys(const std::vector<ValueId>& steps);

  const Program& program;
  ValueEmitter values;

 private:
  Ir& ir_;
  const std::vector<AxisId>& row_axes_;
  AxisId key_axis_;
};

/// A horizontal maximum, down to `lanes`, that need not pass NaN on.
Reg highest_of(Reg x, int lanes);

/// Keeps the largest magnitude among float32 vectors. NaN counts as larger than infinity.
class LargestMagnitude {
 public:
  explicit LargestMagnitude(Ir& ir);

  /// An unset mask means all lanes.
  void add(const Reg& x, const Reg& mask = {}) const;
  Reg get() const;

 private:
  Variable bits_;
};

}  // namespace tarry::cpu
