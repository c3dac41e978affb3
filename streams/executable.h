#pragma once

#include <bit>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/plan.h"
#include "kernels/backend.h"
#include "streams/launch_table.h"
#include "streams/node.h"
#include "streams/observer.h"

namespace tarry {

/// The memory and the constants of one run of a plan, by op.
struct Frame {
  struct Slot {
    std::int64_t word = 0;       ///< The address of its first element.
    std::uint64_t constant = 0;  ///< A constant that is stored has both.
    Buffer* buffer = nullptr;
    BufferRef owned;  ///< Null if a live tensor owns the buffer.
    // Of a buffer that this run asked for, as its `Allocation` has them.
    std::int64_t bytes = 0;
    int last_dim = -1;
  };

  /// An op that has no value, since it or `blamed` failed.
  struct Failure {
    OpId op;
    OpId blamed;
    ErrorKind kind;
    std::string problem;
    /// False if its step was skipped or threw. An index out of range, or a NaN, is found after the step has
    /// run.
    bool has_run = true;
  };

  /// Gives an input its memory, which the caller keeps alive.
  void bind(OpId input, const Storage& storage, Executor& executor) {
    slots[input].word = std::bit_cast<std::int64_t>(storage.data());
    slots[input].buffer = storage.buffer.get();
    executor.acquire(*storage.buffer);
  }

  /// For each of the graph's ops, the error that it depends on, if any.
  std::vector<std::shared_ptr<const Error>> errors(const Graph& graph) const;

  std::vector<Slot> slots;
  std::vector<Failure> failures;
};

/// A plan with its kernels compiled.
class Executable {
 public:
  /// It is fitted to `parameters`.
  Executable(Plan plan, const Backend& backend, std::span<const std::int64_t> parameters);
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;

  const Plan& plan() const { return plan_; }
  std::span<const std::int64_t> sizes() const { return sizes_; }

  /// Works out the sizes for these parameters, and tells whether the plan holds for them.
  bool fit(std::span<const std::int64_t> parameters);

  /// Runs the steps at the sizes last fitted. The frame has the inputs and constants, and gets the outputs
  /// and the failures. `after_step` may be empty.
  void run(Executor& executor, Frame& frame, const std::function<void(int step)>& after_step);

  PlanOrigin origin;

 private:
  void prepare_kernels(std::span<const Step* const> steps, const Backend& backend);
  bool can_share_kernel(const Step& a, const Step& b) const;
  void allocate(const Allocation& allocation, Executor& executor, Frame& frame);
  void release(Frame::Slot& slot);
  void look_ahead(int index, const Frame& frame) const;
  void launch(int index, Executor& executor, Frame& frame, Fault* faults);
  bool skip_if_starved(const Step& step, Frame& frame) const;
  bool skip_if_index_was_bad(const Step& step, Executor& executor, Frame& frame) const;
  void fail_step(const Step& step, Frame& frame, const Frame::Failure& failure) const;
  void collect_faults(Executor& executor, std::vector<Frame::Failure>& failures) const;

  const Plan plan_;
  const LaunchTable launch_table_;
  /// By step. A model's layers share one kernel object, so that it stays in the processor's caches.
  std::vector<Kernel*> kernels_;
  std::vector<std::unique_ptr<Kernel>> distinct_kernels_;
  int fault_count_ = 0;
  bool has_effect_after_lookup_ = false;

  std::vector<std::int64_t> parameters_;
  std::vector<std::int64_t> sizes_;
  bool fits_ = false;

  std::vector<std::int64_t> arguments_;
  std::vector<Buffer*> buffers_;
  /// Small buffers that this run is done with, and can use again without a trip to the pool.
  std::vector<std::pair<std::int64_t, BufferRef>> spares_;
};

}  // namespace tarry
