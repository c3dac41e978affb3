#include "kernels/cpu/launch/compiled_program.h"

#include <algorithm>
#include <bit>

#include "graph/op.h"
#include "kernels/cpu/thresholds.h"
#include "runtime/buffer_pool.h"
#include "tarry/settings.h"

namespace tarry::cpu {

CompiledProgram::CompiledProgram(const Program& program)
    : program(program), set(instruction_set()), words(program) {
  Emitted emitted = emit(program, set);
  areas = std::move(emitted.areas);
  code = compile(set, emitted.ir);
  body = code->function<Entry>("body");
}

std::int64_t CompiledProgram::points(AxisList axes, const Launch& launch) const {
  std::int64_t count = 1;
  for (const AxisId axis : axes) count *= extent(axis, launch);
  return count;
}

void CompiledProgram::start_words(const Launch& launch, std::int64_t* thread_words) const {
  std::copy_n(launch.arguments, program.argument_count(), thread_words);
  thread_words[words.faults()] = std::bit_cast<std::int64_t>(launch.faults);
  thread_words[words.non_temporal()] = non_temporal_stores(launch);
  for (AxisId axis = 0; axis < std::ssize(program.axes); ++axis) {
    thread_words[words.from(axis)] = 0;
    thread_words[words.to(axis)] = extent(axis, launch);
    thread_words[words.tile_step(axis)] = 0;
  }
}

std::int64_t CompiledProgram::non_temporal_stores(const Launch& launch) const {
  std::uint64_t chosen = 0;
  for (std::size_t id = 0; id < std::min<std::size_t>(program.stores.size(), Words::kNonTemporalStores);
       ++id) {
    const Store& store = program.stores[id];
    std::int64_t bytes = size_of(program.buffers[store.buffer]);
    for (const AxisId axis : store.axes) bytes *= extent(axis, launch);
    if (bytes < thresholds().non_temporal_bytes || store.combine != kAssign ||
        launch.buffers[store.buffer] == nullptr)
      continue;
    // A buffer that is overwritten in place has just been loaded, so its lines are in the cache already.
    const std::span buffers(launch.buffers, program.buffers.size());
    if (std::ranges::count(buffers, buffers[store.buffer]) == 1) chosen |= std::uint64_t{1} << id;
  }
  return static_cast<std::int64_t>(chosen);
}

int CompiledProgram::threads_for(double work) {
  const double each = thresholds().work_per_thread;
  return work < 2 * each ? 1 : static_cast<int>(std::min<double>(threads(), work / each));
}

void Workspace::allocate(int threads) {
  if (threads * thread_bytes_ > std::ssize(local_))
    pooled_ = host_pool().allocate_temporary(threads * thread_bytes_);
  memory_ = pooled_ ? pooled_->data : local_.data();
}

}  // namespace tarry::cpu
