#include "streams/executable.h"

#include <algorithm>
#include <bit>
#include <exception>

#include "graph/fail.h"
#include "kernels/extern_function.h"
#include "runtime/counters.h"
#include "runtime/float_mode.h"
#include "runtime/prefetch.h"
#include "runtime/thread_pool.h"
#include "runtime/waiting.h"
#include "streams/index_checks.h"
#include "streams/tuning.h"

namespace tarry {
namespace {

bool have_same_code(const Step& a, const Step& b) {
  return a.kind == b.kind && a.kind != StepKind::Extern && a.program == b.program && a.stages == b.stages;
}

}  // namespace

std::vector<std::shared_ptr<const Error>> Frame::errors(const Graph& graph) const {
  std::vector<std::shared_ptr<const Error>> errors(graph.ops.size());
  for (const Failure& failure : failures) {
    errors[failure.op] =
        std::make_shared<Error>(error_of(graph.ops[failure.blamed], failure.kind, failure.problem));
  }
  for (OpId id = 0; id < std::ssize(errors); ++id) {
    // A token fails only if its call did not run, whatever a check has found in the operands since.
    if (is_token(graph, id)) continue;
    for (const OpId operand : graph.ops[call_id(graph, id)].operands) {
      if (errors[operand]) errors[id] = errors[operand];
    }
  }
  return errors;
}

Executable::Executable(Plan plan, const Backend& backend, std::span<const std::int64_t> parameters)
    : plan_(std::move(plan)), launch_table_(plan_) {
  static std::atomic<std::int64_t> next_id = 0;
  const std::int64_t begun = now();
  origin = {.id = next_id++,
            .start = begun,
            .steps = std::vector(plan_.steps.size(), Preparation{begun, begun, ModuleSource::Memory})};
  fit(parameters);

  std::vector<const Step*> distinct;
  std::vector<std::ptrdiff_t> places;
  for (const Step& step : plan_.steps) {
    const auto is_alike = [&](const Step* other) { return can_share_kernel(step, *other); };
    places.push_back(std::ranges::find_if(distinct, is_alike) - distinct.begin());
    if (places.back() == std::ssize(distinct)) distinct.push_back(&step);
  }
  prepare_kernels(distinct, backend);
  for (const std::ptrdiff_t place : places) kernels_.push_back(distinct_kernels_[place].get());
  for (const Step& step : plan_.steps) {
    fault_count_ += step.program.fault_count;
    has_effect_after_lookup_ |= !step.call.lookups.empty();
    arguments_.resize(std::max<std::size_t>(arguments_.size(), step.program.argument_count()));
  }
  buffers_.resize(arguments_.size());
  spares_.reserve(kMostSpareBuffers);
}

/// No thread should wait for code that another is compiling. So what all share comes first, then one step of
/// each program, and then the others, which find their code in the cache.
void Executable::prepare_kernels(std::span<const Step* const> steps, const Backend& backend) {
  const auto timed = [&](const Step& step, const auto& work) {
    Preparation& preparation = origin.steps[&step - plan_.steps.data()];
    if (preparation.source == ModuleSource::Memory) preparation.start = now();
    take_module_source();
    work();
    preparation.end = now();
    preparation.source = std::max(preparation.source, take_module_source());
  };
  std::vector<std::size_t> firsts;
  std::vector<std::size_t> others;
  for (std::size_t place = 0; place < steps.size(); ++place) {
    const Step& step = *steps[place];
    if (step.kind != StepKind::Extern) timed(step, [&] { backend.prepare_shared(step); });
    const auto is_alike = [&](std::size_t first) { return have_same_code(step, *steps[first]); };
    (std::ranges::any_of(firsts, is_alike) ? others : firsts).push_back(place);
  }

  distinct_kernels_.resize(steps.size());
  for (const std::vector<std::size_t>* const places : {&firsts, &others}) {
    if (places->empty()) continue;
    parallel_for_or_throw(std::ssize(*places), [&](std::int64_t task) {
      const Step& step = *steps[(*places)[task]];
      timed(step, [&] {
        distinct_kernels_[(*places)[task]] =
            step.kind == StepKind::Extern ? prepare_extern(step) : backend.prepare(step);
      });
    });
  }
}

/// A kernel object may cache how it partitioned its last launch, so steps share one only if their sizes are
/// equal.
bool Executable::can_share_kernel(const Step& a, const Step& b) const {
  const auto value_of = [&](SizeId size) { return sizes_[size]; };
  return std::ranges::equal(a.sizes, b.sizes, {}, value_of, value_of) && have_same_code(a, b);
}

bool Executable::fit(std::span<const std::int64_t> parameters) {
  if (!sizes_.empty() && std::ranges::equal(parameters, parameters_)) return fits_;
  parameters_.assign(parameters.begin(), parameters.end());
  return fits_ = plan_.sizes.evaluate(parameters, sizes_);
}

void Executable::run(Executor& executor, Frame& frame, const std::function<void(int step)>& after_step) {
  const DefaultFloatMode mode;
  frame.slots.resize(plan_.owners.size());
  Fault* faults = fault_count_ > 0 ? executor.begin_checks(fault_count_) : nullptr;
  std::int64_t launched = 0;
  std::int64_t bytes_moved = 0;
  for (int index = 0; index < launch_table_.size(); ++index) {
    const Step& step = plan_.steps[index];
    const LaunchTable::Row& row = launch_table_[index];
    const auto fail_with = [&](ErrorKind kind, const char* problem) {
      fail_step(step, frame, {kNoOp, plan_.owners[step.allocations.front().op], kind, problem});
    };
    const bool is_skipped = (!frame.failures.empty() && skip_if_starved(step, frame)) ||
                            (has_effect_after_lookup_ && skip_if_index_was_bad(step, executor, frame));
    if (!is_skipped) {
      try {
        if (index > 0) stop_if_host_gives_up();
        launch(index, executor, frame, faults);
        ++launched;
        bytes_moved += sizes_[row.bytes_moved];
        if (after_step) after_step(index);
      } catch (const Error& error) {
        fail_with(error.kind(), error.what());
      } catch (const std::bad_alloc&) {
        fail_with(ErrorKind::Memory, "no memory");
      } catch (const std::exception& error) {
        fail_with(ErrorKind::Value, error.what());
      }
    }
    faults += row.fault_count;
    for (const OpId op : row.releases) release(frame.slots[op]);
  }
  spares_.clear();
  count(&Stats::kernels_launched, launched);
  count(&Stats::bytes_moved, bytes_moved);
  if (fault_count_ > 0) collect_faults(executor, frame.failures);
}

void Executable::release(Frame::Slot& slot) {
  BufferRef buffer = std::move(slot.owned);
  if (buffer && slot.bytes > 0 && slot.bytes <= kLargestSpareBuffer && spares_.size() < kMostSpareBuffers &&
      buffer->unique())
    spares_.emplace_back(slot.bytes, std::move(buffer));
}

void Executable::allocate(const Allocation& allocation, Executor& executor, Frame& frame) {
  Frame::Slot& slot = frame.slots[allocation.op];
  const auto reuse = [&](BufferRef& buffer) {
    slot.owned = std::move(buffer);
    slot.owned->forget_contents();
    executor.claim(*slot.owned);
  };
  slot.bytes = sizes_[allocation.bytes];
  slot.last_dim = allocation.last_dim;
  const auto fits = [&](const auto& spare) { return spare.first == slot.bytes; };
  if (allocation.kind == Allocation::Kind::Reuse) {
    reuse(frame.slots[allocation.source].owned);
  } else if (const auto spare = std::ranges::find_if(spares_, fits); spare != spares_.end()) {
    reuse(spare->second);
    std::swap(*spare, spares_.back());
    spares_.pop_back();
  } else {
    slot.owned =
        allocation.is_temporary ? executor.allocate_temporary(slot.bytes) : executor.allocate(slot.bytes);
  }
  slot.buffer = slot.owned.get();
  slot.word = std::bit_cast<std::int64_t>(slot.buffer->data);
  if (allocation.kind == Allocation::Kind::Copy) {
    const Frame::Slot& source = frame.slots[allocation.source];
    const std::int64_t offset = source.word - std::bit_cast<std::int64_t>(source.buffer->data);
    executor.copy(*slot.buffer, *source.buffer, offset, slot.bytes);
    count(&Stats::copies_forced);
  }
}

void Executable::launch(int index, Executor& executor, Frame& frame, Fault* faults) {
  const LaunchTable::Row& step = launch_table_[index];
  for (const Allocation& allocation : step.allocations) allocate(allocation, executor, frame);
  std::int64_t* argument = arguments_.data();
  Buffer** buffer = buffers_.data();
  for (const OpId op : step.buffers) {
    *argument++ = frame.slots[op].word;
    *buffer++ = frame.slots[op].buffer;
  }
  for (const SizeId size : step.sizes) *argument++ = sizes_[size];
  for (const OpId op : step.constants) *argument++ = static_cast<std::int64_t>(frame.slots[op].constant);
  look_ahead(index, frame);
  kernels_[index]->launch(executor, {arguments_.data(), buffers_.data(), faults});
}

/// Prefetches what the next two launches need, so that it arrives while this one's kernel runs.
void Executable::look_ahead(int index, const Frame& frame) const {
  if (index + 2 >= launch_table_.size()) return;
  for (const OpId op : launch_table_[index + 1].buffers) prefetch_line(frame.slots[op].buffer);
  const LaunchTable::Row& later = launch_table_[index + 2];
  for (const OpId op : later.buffers) prefetch_line(&frame.slots[op]);
  for (const OpId op : later.constants) prefetch_line(&frame.slots[op].constant);
  for (const SizeId size : later.sizes) prefetch_line(&sizes_[size]);
  for (const Allocation& allocation : later.allocations) {
    prefetch_line(&sizes_[allocation.bytes]);
    prefetch_line(&frame.slots[allocation.op].bytes);
  }
  prefetch_line(&sizes_[later.bytes_moved]);
}

/// A step cannot run if an earlier one failed to produce something that it reads.
bool Executable::skip_if_starved(const Step& step, Frame& frame) const {
  const auto reads = [&](const Frame::Failure& failure) {
    const auto is_failed = [&](OpId op) { return op != kNoOp && plan_.owners[op] == failure.op; };
    return std::ranges::any_of(step.buffers, is_failed) ||
           std::ranges::any_of(step.allocations, is_failed, &Allocation::source);
  };
  const auto cause = std::find_if(frame.failures.rbegin(), frame.failures.rend(), reads);
  if (cause == frame.failures.rend()) return false;
  fail_step(step, frame, Frame::Failure(*cause));
  return true;
}

/// A bad index is otherwise found after the last step, and an effect must not happen on what it gave.
bool Executable::skip_if_index_was_bad(const Step& step, Executor& executor, Frame& frame) const {
  if (step.call.lookups.empty() || fault_count_ == 0) return false;
  std::vector<Frame::Failure> faults;
  collect_faults(executor, faults);
  const auto cause = std::ranges::find_first_of(faults, step.call.lookups, {}, &Frame::Failure::op);
  if (cause == faults.end()) return false;
  fail_step(step, frame, *cause);
  return true;
}

void Executable::fail_step(const Step& step, Frame& frame, const Frame::Failure& failure) const {
  for (const Allocation& allocation : step.allocations) {
    frame.failures.push_back(failure);
    frame.failures.back().op = plan_.owners[allocation.op];
    frame.failures.back().has_run = false;
  }
}

void Executable::collect_faults(Executor& executor, std::vector<Frame::Failure>& failures) const {
  const std::span<const Fault> faults = executor.finish_checks();
  if (std::ranges::all_of(faults, [](const Fault& fault) { return fault.bound == 0; })) return;
  const Fault* fault = faults.data();
  for (const Step& step : plan_.steps) {
    for (const OpId op : step.faults) {
      if (fault->bound != 0) failures.push_back({op, op, ErrorKind::Index, out_of_range(*fault)});
      ++fault;
    }
  }
}

}  // namespace tarry
