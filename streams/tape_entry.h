#pragma once

#include <atomic>
#include <cstdint>

namespace tarry {

/// A tensor's part of the gradient tape, as far as a handle must know it: something shared, that may own
/// other tensors. `ops/` says what is in it.
class TapeEntry {
 public:
  TapeEntry() = default;
  TapeEntry(const TapeEntry&) = delete;
  TapeEntry& operator=(const TapeEntry&) = delete;

  void retain() noexcept { references_.fetch_add(1, std::memory_order_relaxed); }
  /// The last release destroys it, and in turn whatever only it kept alive, in constant stack space.
  void release() noexcept;

 protected:
  virtual ~TapeEntry() = default;

 private:
  std::atomic<std::int32_t> references_ = 0;
  TapeEntry* next_dying_ = nullptr;
};

}  // namespace tarry
