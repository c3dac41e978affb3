#include "tests/support/cpu_variant.h"

#include <map>
#include <tuple>

#include "kernels/cpu/instruction_set.h"

namespace tarry::testing {

CpuVariant::CpuVariant(int vector_level, int scale)
    : vector_level_(vector_level), scale_(scale), outer_set_(cpu::instruction_set().name) {
  const auto& sets = cpu::instruction_sets();
  if (vector_level > 0) cpu::set_instruction_set(sets[vector_level % sets.size()].name);
  if (scale > 0) {
    Target& target = cpu::thresholds().target;
    target.parallel_tasks = scale == 1 ? 2 : 24;
    target.lanes_per_task = scale == 1 ? 4 : 64;
    target.serial_work = 64;
    target.kept_row = scale == 1 ? target.kept_row : 100;
    target.streamed_work = 1 << 10;
  }
  scope_.emplace(stream(/*second=*/false));
}

CpuVariant::~CpuVariant() {
  cpu::thresholds() = outer_thresholds_;
  cpu::set_instruction_set(outer_set_);
}

void CpuVariant::run_as_large() const {
  cpu::Thresholds& thresholds = cpu::thresholds();
  thresholds.work_per_thread = 256;
  thresholds.streaming_bytes = 256;
  thresholds.least_packed_bytes = 0;
}

const Stream& CpuVariant::stream(bool second) const {
  static std::map<std::tuple<int, int, bool>, Stream> streams;
  return streams[{vector_level_, scale_, second}];
}

}  // namespace tarry::testing
