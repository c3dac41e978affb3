#include "tests/support/machine_variant.h"

#include <map>
#include <tuple>

#include "kernels/cpu/isa/host.h"

namespace tarry::testing {

MachineVariant::MachineVariant(int vector_level, int scale)
    : vector_level_(vector_level), scale_(scale), outer_set_(cpu::instruction_set().name) {
  const auto& sets = cpu::instruction_sets();
  if (vector_level > 0) cpu::set_instruction_set(sets[vector_level % sets.size()].name);
  if (scale > 0) {
    Target& target = cpu::thresholds().target;
    target.costs.parallel_tasks = scale == 1 ? 2 : 24;
    target.costs.lanes_per_task = scale == 1 ? 4 : 64;
    target.costs.serial_work = 64;
    target.limits.scratch_row = scale == 1 ? target.limits.scratch_row : 100;
    target.costs.least_channels = 2;
    target.costs.memory_bound_work = 1 << 10;
    cuda::thresholds() = {.multiprocessors = scale == 1 ? 1 : 12,
                          .busy_threads = scale == 1 ? 32 : 128,
                          .block_work = 32,
                          .scratch_row = scale == 1 ? outer_gpu_thresholds_.scratch_row : 20,
                          .least_tiled_results = 0,
                          .library_work = scale == 1 ? outer_gpu_thresholds_.library_work : 0};
  }
  scope_.emplace(stream(/*second=*/false));
}

MachineVariant::~MachineVariant() {
  cpu::thresholds() = outer_thresholds_;
  cuda::thresholds() = outer_gpu_thresholds_;
  cpu::set_instruction_set(outer_set_);
}

void MachineVariant::run_as_large() const {
  cpu::Thresholds& thresholds = cpu::thresholds();
  thresholds.work_per_thread = 256;
  thresholds.non_temporal_bytes = 256;
  thresholds.least_packed_bytes = 0;
}

const Stream& MachineVariant::stream(bool second) const {
  static std::map<std::tuple<int, int, bool>, Stream> streams;
  return streams[{vector_level_, scale_, second}];
}

}  // namespace tarry::testing
