#include "runtime/cuda/timeline.h"

namespace tarry::cuda {
namespace {

constinit std::atomic<Timeline*> newest = nullptr;
constinit std::atomic<int> opened = 0;

/// A consumer drops an export once its kernels are submitted, and not once they have run. They may be on any
/// of its streams, which may be destroyed by now, so only the whole device can be waited for.
void finish_consumers(Buffer& buffer) {
  const Gpu* const gpu = buffer.usage.exported_on.load(std::memory_order_relaxed);
  if (gpu == nullptr) return;
  finish_device(*gpu);
  buffer.usage.exported_on = nullptr;
}

}  // namespace

Timeline::Timeline(const Gpu& gpu, int number) : gpu_(gpu), number_(number) {
  const ContextScope scope(gpu);
  driver().cuStreamCreate(&own_stream_, kNonBlocking);
  stream_ = own_stream_;
  event_ = make_event();
}

Timeline& Timeline::open(const Gpu& gpu) {
  auto* const timeline = new Timeline(gpu, opened++);
  while (!newest.compare_exchange_weak(timeline->older_, timeline)) {
  }
  return *timeline;
}

EventHandle Timeline::mark() {
  const ContextScope scope(gpu_);
  const std::lock_guard lock(switching_);
  if (is_borrowed()) refuse_capture(stream_);
  driver().cuEventRecord(event_, stream_);
  return event_;
}

// If another thread records the event again before the wait, the wait only covers more.
void Timeline::wait_for(Timeline& other) {
  const std::uint64_t clock = other.clock_.load(std::memory_order_acquire);
  const ContextScope scope(gpu_);
  driver().cuStreamWaitEvent(stream_, other.mark(), 0);
  if (std::ssize(seen_) <= other.number_) seen_.resize(other.number_ + 1);
  seen_[other.number_] = clock;
}

void Timeline::finish() {
  const ContextScope scope(gpu_);
  const std::uint64_t clock = clock_;
  driver().cuEventSynchronize(mark());
  finished_ = clock;
}

void Timeline::finish_all() {
  for (Timeline* timeline = newest; timeline != nullptr; timeline = timeline->older_) timeline->finish();
}

void Timeline::finish_using(Buffer& buffer) {
  finish_consumers(buffer);
  for (Timeline* timeline = newest; timeline != nullptr; timeline = timeline->older_) {
    if (timeline == buffer.usage.home || (buffer.usage.guests & timeline->bit()) != 0) timeline->finish();
  }
}

void Timeline::precede(StreamHandle stream) {
  const ContextScope scope(gpu_);
  refuse_capture(stream);
  driver().cuStreamWaitEvent(stream, mark(), 0);
}

void Timeline::continue_on(std::optional<StreamHandle> stream) {
  const ContextScope scope(gpu_);
  const std::lock_guard lock(switching_);
  // The caller's stream is let go even if ordering fails, since it may be destroyed next.
  const StreamHandle before = std::exchange(stream_, own_stream_);
  driver().cuEventRecord(event_, before);
  driver().cuStreamWaitEvent(stream.value_or(own_stream_), event_, 0);
  stream_ = stream.value_or(own_stream_);
}

void Timeline::acquire(Buffer& buffer) {
  Buffer::Usage& usage = buffer.usage;
  if (usage.home == this) return;
  if ((usage.guests.load(std::memory_order_relaxed) & bit()) == 0) usage.guests |= bit();
  if (usage.home == nullptr) return;
  const int writer = usage.home->number_;
  if (writer >= std::ssize(seen_) || seen_[writer] < usage.written) wait_for(*usage.home);
}

void Timeline::claim(Buffer& buffer) {
  finish_consumers(buffer);
  Buffer::Usage& usage = buffer.usage;
  if (const std::uint64_t guests = usage.guests.load(std::memory_order_relaxed); guests != 0) {
    for (Timeline* other = newest; other != nullptr; other = other->older_) {
      if (other != this && (guests & other->bit()) != 0) wait_for(*other);
    }
    usage.guests = 0;
  }
  if (usage.home != this && usage.home != nullptr) wait_for(*usage.home);
  usage.home = this;
}

}  // namespace tarry::cuda
