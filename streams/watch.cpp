#include "streams/watch.h"

#include "streams/surroundings.h"

namespace tarry {

Watch::Ref Watch::of(const Tensor& handle) {
  // Several threads may be reading the handle, each for a recording of its own.
  const std::atomic_ref slot(Handle::watch(handle));
  Watch* watch = slot.load(std::memory_order_acquire);
  if (watch == nullptr) {
    std::unique_ptr<Watch> made(new Watch(handle));
    if (slot.compare_exchange_strong(watch, made.get(), std::memory_order_acq_rel)) watch = made.release();
  }
  watch->references_.fetch_add(1, std::memory_order_relaxed);
  return Ref(watch);
}

void Watch::note_read_slowly(const Tensor& handle) noexcept {
  if (Reads* const reads = Reads::current()) reads->note(handle);
}

}  // namespace tarry
