#include "kernels/cpu/loops/partitions.h"

#include <algorithm>

namespace tarry::cpu {

Reg may_be_non_temporal(Ir& ir, const Program& program, int store) {
  if (store >= Words::kNonTemporalStores) return {};
  return ((ir.word(Words(program).non_temporal()) >> store) & 1) > 0;
}

int aligned_store(const Program& program, const Loop& loop) {
  // A jammed loop reads its results back at each pass, so they should stay in the cache.
  if (loop.tiling == Loop::Tiling::UnrollAndJam || !loop.accumulators.empty()) return -1;
  const auto first = std::ranges::find(loop.body, Statement::Kind::Store, &Statement::kind);
  if (first == loop.body.end() || first->id >= Words::kNonTemporalStores) return -1;
  return program.stride(program.stores[first->id].offset, loop.axis) == Program::Stride::Unit ? first->id
                                                                                              : -1;
}

Reg end_of_partition(const Program& program, const Loop& loop, const Range& rest, ValueEmitter& values) {
  values.counters[loop.axis] = rest.from;
  Reg length = rest.to - rest.from;
  const auto end_after = [&](const Reg& steps) { length = select(steps > 0, lesser(steps, length), length); };
  for (const ValueId region : values.regions) {
    const auto [index, bound, unused] = program.values[region].operands;
    const Reg to_start = -values.affine(index);
    end_after(to_start);
    end_after(to_start + values.get(bound));
  }
  if (const int id = aligned_store(program, loop); id >= 0) {
    const Place place = values.first_place(program.stores[id].buffer, program.stores[id].offset);
    const Reg head = (-place.address() & (kCacheLine - 1)) / size_of(place.dtype);
    end_after(select(may_be_non_temporal(*head.ir, program, id), head, head.like(0)));
  }
  return rest.from + length;
}

}  // namespace tarry::cpu
