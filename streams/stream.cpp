#include "tarry/stream.h"

#include "streams/queue.h"
#include "streams/thread_state.h"

namespace tarry {

Device default_device() { return this_thread().default_device; }

Stream::Stream(Device device) : queue_(Queue::open(device)) {}
Stream Stream::current(Device device) { return Stream(this_thread().queue(device)); }

Device Stream::device() const { return queue_->device(); }
std::size_t Stream::pending_ops() const { return queue_->size(); }
void Stream::synchronize() const { queue_->synchronize(); }

StreamScope::StreamScope(const Stream& stream)
    : outer_queue_(std::exchange(this_thread().queue(stream.device()), stream.queue_)),
      device_(stream.device()),
      outer_device_(std::exchange(this_thread().default_device, device_)) {}

StreamScope::~StreamScope() {
  this_thread().queue(device_) = std::move(outer_queue_);
  this_thread().default_device = outer_device_;
}

}  // namespace tarry
