#include "kernels/cpu/launch/attention/stage_calls.h"

#include <algorithm>

namespace tarry::cpu {

std::int64_t StageCalls::bytes_for(const Stage& stage) {
  return Words(stage.program).area(0) * std::int64_t{sizeof(std::int64_t)};
}

StageCalls::StageCalls(const Stage& stage, const Launch& launch, std::byte* memory)
    : stage_(stage), at_(stage.program), words_(reinterpret_cast<std::int64_t*>(memory)) {
  std::copy_n(launch.arguments, stage.program.argument_count(), words_);
  words_[at_.faults()] = std::bit_cast<std::int64_t>(launch.faults);
  for (AxisId axis = 0; axis < std::ssize(stage.program.axes); ++axis) {
    words_[at_.from(axis)] = 0;
    words_[at_.to(axis)] = extent(axis);
  }
}

void StageCalls::on_matrix(Entry* function, std::int64_t batch, void* argument) const {
  const Gemm& gemm = stage_.program.gemm;
  select(gemm.batch, batch);
  for (const AxisId axis : gemm.rows) {
    words_[at_.from(axis)] = 0;
    words_[at_.to(axis)] = extent(axis);
  }
  run(function, argument);
}

std::int64_t StageCalls::matrix_along(AxisSet axes, std::int64_t batch) const {
  select(stage_.program.gemm.batch, batch);
  std::int64_t number = 0;
  for (const AxisId axis : stage_.program.gemm.batch) {
    if (axes.has(axis)) number = number * extent(axis) + words_[at_.from(axis)];
  }
  return number;
}

void StageCalls::select(AxisList axes, std::int64_t point) const {
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    const std::int64_t length = extent(*axis);
    words_[at_.from(*axis)] = point % length;
    words_[at_.to(*axis)] = point % length + 1;
    point /= length;
  }
}

}  // namespace tarry::cpu
