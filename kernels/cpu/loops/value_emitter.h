#pragma once

#include <vector>

#include "graph/program.h"
#include "kernels/cpu/jit/access.h"
#include "kernels/cpu/loops/prefetch.h"
#include "kernels/cpu/loops/words.h"

namespace tarry::cpu {

/// The steps of a vector loop that are being taken together.
struct Lanes {
  AxisId axis = kNoAxis;
  int count = 1;
  Reg mask{};    ///< Unset if all are in range.
  Reg active{};  ///< With a mask, how many it has. They are the first.
  /// If set, whether the mask has every lane. Such a step may store non-temporally, which matters for short
  /// partitions.
  Reg is_full{};
};

struct Range {
  Reg from;
  Reg to;
};

/// Emits a program's values and stores, at the present point of its loops. A value that is uniform across the
/// lanes stays a scalar. So does an index that is affine in the vector axis: it is held as its first lane, so
/// that `x[n*i + j]` is one contiguous load and not a gather.
class ValueEmitter {
 public:
  ValueEmitter(Ir& ir, const Program& program);

  void compute(ValueId id);
  void emit_prefetch(const Prefetch& wanted);
  /// `non_temporal` is whether the store may be, at this launch. It is unset for one that never is.
  void write(const Store& store, const Reg& non_temporal);

  /// A vector if the value varies along the vector axis, and otherwise a scalar.
  Reg get(ValueId id);
  void set(ValueId id, Reg value) { registers_[id] = std::move(value); }
  int lanes_of(ValueId id) const {
    return lanes.axis != kNoAxis && program_.values[id].varies.has(lanes.axis) ? lanes.count : 1;
  }
  /// An index in the first lane, from the counters as they stand.
  Reg affine(ValueId id);
  /// Where a buffer's offset leads in the first lane, from the counters as they stand.
  Place first_place(int buffer, ValueId offset);

  Lanes lanes;
  /// By axis. The vector axis has its first lane's counter.
  std::vector<Reg> counters;
  std::vector<Range> ranges;
  /// Conditions on the vector axis that are uniform within the present loop partition. They stay scalars.
  std::vector<ValueId> regions;

 private:
  Reg argument(ValueId id);
  Reg within(ValueId id);
  Reg checked(const Value& value);
  Reg wrapped(const Reg& given, const Reg& bound, int fault_slot);
  void prefetch_lines(const Place& ahead) const;
  Reg read(int buffer, ValueId offset, const Reg& condition);
  Place scattered_place(int buffer, ValueId offset);
  bool steps_through_lanes(ValueId id) const;
  Program::Stride lane_stride(ValueId index) const;

  Ir& ir_;
  const Program& program_;
  std::vector<Pointer> buffers_;
  std::vector<Reg> registers_;
};

}  // namespace tarry::cpu
