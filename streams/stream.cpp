#include "tarry/stream.h"

#include "graph/fail.h"
#include "runtime/cuda/executor.h"
#include "streams/queue.h"
#include "streams/thread_state.h"

namespace tarry {
namespace {

cuda::StreamExecutor& cuda_executor(const Queue::Lock& lock) {
  const Device device = lock.executor().device();
  if (device.kind != DeviceKind::Cuda)
    throw Error(ErrorKind::Device, fmt::format("{} has no CUDA streams", device));
  return cuda::StreamExecutor::of(lock.executor());
}

}  // namespace

Device default_device() { return this_thread().default_device; }

Stream::Stream(Device device) : queue_(Queue::open(device)) {}
Stream Stream::current(Device device) { return Stream(this_thread().queue(device)); }

Stream Stream::from_cuda(void* cuda_stream, Device device) {
  const std::shared_ptr<Queue> queue = Queue::open(device);
  cuda_executor(Queue::Lock(*queue)).borrow_stream(static_cast<cuda::StreamHandle>(cuda_stream));
  return Stream({queue.get(), [queue](Queue*) { cuda_executor(Queue::Lock(*queue)).return_stream(); }});
}

void* Stream::cuda_stream() const { return cuda_executor(Queue::Lock(*queue_)).stream(); }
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
