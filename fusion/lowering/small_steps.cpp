#include "fusion/lowering/small_steps.h"

#include "fusion/tuning.h"

namespace tarry::fusion {

bool specialize_small_steps(const IndexTable& table, std::span<const IndexId> indices,
                            const MergedAxes& axes) {
  bool specialized = false;
  for (const IndexId index : indices) {
    for (const auto& [atom, factor] : table[index].terms) {
      const Size step = table.size(factor);
      const bool is_loop_counter = atom.kind == Atom::Kind::Axis && axes.loop_of[atom.of] != kNoAxis;
      if (!is_loop_counter || step.known()) continue;
      if (step > kLargestShuffledStep || step <= 0) continue;
      if (axes.loops[axes.loop_of[atom.of]].extent < kShortestShuffledLoop) continue;
      if (table.volume(table.all_axes()) < kLeastShuffledKernelPoints) continue;
      step.specialize();
      specialized = true;
    }
  }
  return specialized;
}

}  // namespace tarry::fusion
