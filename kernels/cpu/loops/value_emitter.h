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
  Reg mask{};     ///< Unset if all are in range.
  Reg is_full{};  ///< If set, whether the mask has them all. Such a step may stream, for the sake of short
                  ///< pieces.
};

struct Range {
  Reg from;
  Reg to;
};

/// Emits a program's values and stores at the present point of its loops. A value that does not change along
/// the lanes stays a scalar, and so does an index that only steps through them.
class ValueEmitter {
 public:
  ValueEmitter(Ir& ir, const Program& program);

  void compute(ValueId id);
  void fetch_ahead(const Prefetch& wanted);
  /// `may_stream` is unset for a store that never streams.
  void write(const Store& store, const Reg& may_stream);

  /// With a lane for each step, if it changes along them.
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
  /// By axis. That of the lanes is the first lane's.
  std::vector<Reg> counters;
  std::vector<Range> ranges;
  /// Conditions that are the same in all lanes, though they change along their axis. They stay scalars.
  std::vector<ValueId> regions;

 private:
  Reg argument(ValueId id);
  Reg within(ValueId id);
  Reg checked(const Value& value);
  Reg wrapped(const Reg& given, const Reg& bound, int fault_slot);
  void fetch_lines(const Place& ahead) const;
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
