#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "graph/plan.h"
#include "tarry/device.h"

namespace tarry {

enum class FlushCause : std::uint8_t { Read, Eval, Synchronize, OtherStream, OpBound, ByteBound, Replay };

/// One flush that is about to run. All of it is valid only until the flush is finished.
struct Flush {
  int stream;  ///< Unique among the streams that exist at one time.
  Device device;
  FlushCause cause;
  const Graph& graph;
  const Plan& plan;
  std::span<const std::int64_t> sizes;  ///< By `SizeId`.
  bool plan_is_new;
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

void add_observer(std::shared_ptr<Observer> observer);
/// A flush that has started may still call it.
void remove_observer(const Observer& observer);

/// Costs one load while there are none.
std::vector<std::shared_ptr<Observer>> observers();

}  // namespace tarry
