#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "runtime/buffer.h"
#include "runtime/cuda/driver.h"

namespace tarry::cuda {

/// One sequence of work on a device, and what orders it against the others. It runs on a CUDA stream of its
/// own, or for a while on the caller's. Buffers point at it, so it is never destroyed.
///
/// A buffer that stays on one timeline costs no driver call: an event is recorded only when another timeline
/// needs it. That event also covers what was submitted meanwhile, but each pair of timelines remembers how
/// far it has waited, so weights that many streams share are waited for once.
class Timeline {
 public:
  static Timeline& open(const Gpu& gpu);

  /// Blocks until the work given so far to any timeline is done.
  static void finish_all();
  /// Blocks until all work on the buffer is done, another library's too.
  static void finish_using(Buffer& buffer);

  /// Blocks until the work that wrote the buffer is done. That costs nothing if it is known to be.
  static void finish_writing(const Buffer& buffer) {
    Timeline* const home = buffer.usage.home;
    if (home != nullptr && home->finished_ < buffer.usage.written) home->finish();
  }

  const Gpu& gpu() const { return gpu_; }

  // The rest are for its executor alone.

  StreamHandle stream() const { return stream_; }
  bool is_borrowed() const { return stream_ != own_stream_; }
  /// Goes on, in order, on the caller's stream, or with none on its own.
  void continue_on(std::optional<StreamHandle> stream);

  /// The work given next reads the buffer, so it must follow the work that wrote it.
  void acquire(Buffer& buffer);
  /// The work given next overwrites the buffer, so it must follow all work that used it.
  void claim(Buffer& buffer);
  /// Work given next to `stream`, which is the caller's, follows the work given so far.
  void precede(StreamHandle stream);
  /// The work given so far has written the buffer.
  void publish(Buffer& buffer) { buffer.usage.written = clock_.fetch_add(1, std::memory_order_release) + 1; }
  /// Says that its stream has been waited for, with no work given since.
  void note_finished() { finished_ = clock_.load(); }

 private:
  Timeline(const Gpu& gpu, int number);

  /// Timelines past the 64th share bits, which at worst adds a wait.
  std::uint64_t bit() const { return std::uint64_t{1} << number_ % 64; }
  /// Records its event after the work given so far. Any thread may.
  EventHandle mark();
  void wait_for(Timeline& other);
  void finish();

  const Gpu& gpu_;
  const int number_;
  Timeline* older_ = nullptr;
  StreamHandle own_stream_ = nullptr;
  EventHandle event_ = nullptr;

  std::mutex switching_;  ///< Keeps `stream_` alive while another thread records on it.
  StreamHandle stream_ = nullptr;

  /// Counts the buffers published.
  std::atomic<std::uint64_t> clock_ = 0;
  /// A time on that clock that the device is known to have reached.
  std::atomic<std::uint64_t> finished_ = 0;
  /// By timeline number: its clock when this one last waited for it.
  std::vector<std::uint64_t> seen_;
};

}  // namespace tarry::cuda
