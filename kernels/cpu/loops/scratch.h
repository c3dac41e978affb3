#pragma once

#include <map>
#include <vector>

#include "kernels/cpu/loops/value_emitter.h"

namespace tarry::cpu {

/// Emits the accesses to a thread's private memory: values that wait between two loops (the exponentials of a
/// softmax's row), boxes of transposed loads, and a GEMM's tiles.
class Scratch {
 public:
  /// It adds to `areas` what the host must provide.
  Scratch(Ir& ir, const Program& program, ValueEmitter& values, std::vector<Area>& areas)
      : ir_(ir), program_(program), words_(program), values_(values), areas_(areas) {}

  void put(ValueId id, AxisSet over);
  void get(ValueId id, AxisSet over);
  void put_tile(ValueId id);
  void get_tile(ValueId id);

  /// Before the loop: copies the box of each of its transposed loads into scratch, transposed, so that the
  /// vector loop inside reads it contiguously.
  void transpose(const Loop& loop);
  /// Tells whether the load is a transposed one, and if so reads it from its transposed box.
  bool read_transposed(ValueId id);

 private:
  struct Transposed {
    Place area;
    AxisId row_axis;
    Reg pitch;
  };

  Range where_true(ValueId condition, AxisId axis, AxisId other);
  int area_word(ValueId id, Area area);
  Place scratch_place(ValueId id, AxisSet over);
  Place tile_place(ValueId id);
  Reg mask_for(ValueId id) const { return values_.lanes_of(id) > 1 ? values_.lanes.mask : Reg(); }

  Ir& ir_;
  const Program& program_;
  const Words words_;
  ValueEmitter& values_;
  std::vector<Area>& areas_;
  std::map<std::pair<ValueId, AxisSet>, int> area_numbers_;
  std::map<ValueId, Transposed> transposed_;
};

}  // namespace tarry::cpu
