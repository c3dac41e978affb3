#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "graph/plan.h"
#include "kernels/kernel_cache.h"
#include "tarry/device.h"

namespace tarry {

class Executor;
struct Frame;

enum class FlushCause : std::uint8_t {
  Read,
  Eval,
  Synchronize,
  OtherStream,
  OpBound,
  ByteBound,
  Replay,
  Step
};

/// How one step got its kernel.
struct Preparation {
  std::int64_t start;
  std::int64_t end;
  ModuleSource source;
};

/// How a plan came to be.
struct PlanOrigin {
  std::int64_t id = 0;  ///< Unique in the process.
  std::int64_t start = 0;
  /// A plan of the same structure, one of whose guards failed. Valid only while this plan is new.
  const Plan* rejected = nullptr;
  std::vector<Preparation> steps;
};

/// One flush that is about to run. All of it is valid only until the flush is finished.
struct Flush {
  int stream;  ///< Unique among the streams that exist at one time.
  Device device;
  FlushCause cause;
  CallSite site;                 ///< Of the call that asked for it, where that has one.
  std::int64_t recording_start;  ///< 0 if nobody saw it.
  std::int64_t start;
  const Graph& graph;
  const Plan& plan;
  std::span<const std::int64_t> sizes;  ///< By `SizeId`.
  bool plan_is_new;
  const PlanOrigin& origin;
  Executor& executor;
  /// Its inputs are bound. A failure that an observer adds is thrown when a result is read.
  Frame& frame;
};

/// Watches every stream. It is called on the flushing thread with the stream's lock held, so it must not
/// use tensors, and calls for different streams may come at once. Times are those of `now()`.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual void flush_started(const Flush& /*flush*/) {}
  /// While there is an observer, each step is waited for, so that its time is its own.
  virtual void step_ran(const Flush& /*flush*/, int /*step*/, std::int64_t /*start*/, std::int64_t /*end*/) {}
  virtual void flush_finished(const Flush& /*flush*/) {}
};

/// Unless it is there already.
void add_observer(std::shared_ptr<Observer> observer);
/// A flush that has started may still call it.
void remove_observer(const Observer& observer);

std::vector<std::shared_ptr<Observer>> observers();

inline constinit std::atomic<bool> any_observer = false;
/// All that observing costs while nobody does.
inline bool is_watched() { return any_observer.load(std::memory_order_relaxed); }

/// While it lives, this thread's flushes are those of the call at `site`.
class FlushSite {
 public:
  explicit FlushSite(const CallSite& site) {
    if (is_set_) site_ = site;
  }
  ~FlushSite() {
    if (is_set_) site_ = CallSite("", 0);
  }
  FlushSite(const FlushSite&) = delete;
  FlushSite& operator=(const FlushSite&) = delete;

  static CallSite current() { return site_; }

 private:
  static inline constinit thread_local CallSite site_{"", 0};
  const bool is_set_ = is_watched();
};

}  // namespace tarry
