#include "tests/cuda/simulator/accesses.h"

#include <algorithm>
#include <bit>
#include <utility>

#include <fmt/format.h>

#include "tests/cuda/simulator/threads.h"

extern "C" {
alignas(16) char simulator_dynamic_shared[256 << 10];
}

namespace simulator {
namespace {

constexpr int kSeveralThreads = -1;

/// The last uses of one byte of shared memory. A phase is the time between two barriers.
struct Uses {
  std::uint64_t write_phase = 0;
  std::uint64_t read_phase = 0;
  int writer = 0;
  int reader = 0;
};

struct Watch {
  Entry entry{};
  std::span<const char> stacks;
  std::vector<Allocation> reachable;
  Allocation recent{};
  Allocation dynamic_shared{};
  std::vector<Uses> shared;
  std::uint64_t block_phase = 0;
  std::uint64_t phase = 0;
  int thread = 0;
  std::uint64_t count = 0;
};
// Kernels may still run while the process exits, so it is never destroyed.
Watch& watch = *new Watch;

void check_shared(std::size_t offset, std::size_t size, bool write) {
  for (Uses& uses : std::span(watch.shared).subspan(offset, size)) {
    const bool written_by_other = uses.write_phase == watch.phase && uses.writer != watch.thread;
    const bool read_by_other = uses.read_phase == watch.phase && uses.reader != watch.thread;
    if (written_by_other || (write && read_by_other)) abort_kernel(kLaunchFailed, "a race on shared memory");
    if (write) {
      uses.write_phase = watch.phase;
      uses.writer = watch.thread;
    } else {
      if (uses.write_phase < watch.block_phase)
        abort_kernel(kLaunchFailed, "a read of unwritten shared memory");
      uses.read_phase = watch.phase;
      uses.reader = read_by_other ? kSeveralThreads : watch.thread;
    }
  }
}

bool holds(const Allocation& allocation, const char* at, std::size_t size) {
  const auto address = std::bit_cast<std::uintptr_t>(at);
  return address >= allocation.begin && address < allocation.end && size <= allocation.end - address;
}

[[gnu::noinline]] void check_elsewhere(const char* at, std::size_t size, bool write) {
  for (const Allocation& allocation : watch.reachable) {
    if (!holds(allocation, at, size)) continue;
    watch.recent = allocation;
    return;
  }
  const Entry& image = watch.entry;
  if (at >= image.shared && at + size <= image.end) return check_shared(at - image.shared, size, write);
  if (holds(watch.dynamic_shared, at, size))
    return check_shared(image.end - image.shared + (at - simulator_dynamic_shared), size, write);
  if (!write && ((at >= image.begin && at < image.shared) || is_thread_position(at))) return;
  abort_kernel(kIllegalAddress,
               fmt::format("a {} of {} bytes out of bounds", write ? "write" : "read", size));
}

inline void check(const char* at, std::size_t size, std::size_t alignment, bool write) {
  ++watch.count;
  if (static_cast<std::size_t>(at - watch.stacks.data()) < watch.stacks.size()) return;
  if (std::bit_cast<std::uintptr_t>(at) % alignment != 0)
    abort_kernel(kMisalignedAddress, "a misaligned access");
  if (!holds(watch.recent, at, size)) check_elsewhere(at, size, write);
}

}  // namespace

void watch_kernel(const Entry& entry, std::vector<Allocation> reachable, std::span<const char> stacks,
                  std::size_t dynamic_bytes) {
  watch.entry = entry;
  watch.stacks = stacks;
  watch.reachable = std::move(reachable);
  watch.recent = {};
  const auto dynamic = std::bit_cast<std::uintptr_t>(+simulator_dynamic_shared);
  watch.dynamic_shared = {dynamic, dynamic + dynamic_bytes};
  watch.shared.resize(std::max(watch.shared.size(), entry.end - entry.shared + dynamic_bytes));
}

void watch_block() { watch.block_phase = ++watch.phase; }
void watch_barrier() { ++watch.phase; }
void watch_thread(int thread) { watch.thread = thread; }
std::uint64_t take_access_count() { return std::exchange(watch.count, 0); }

// The calls that the compiler puts before each access.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {
#define SIMULATOR_ACCESSES(size)                                           \
  void __tsan_read##size(const char* at) { check(at, size, size, false); } \
  void __tsan_write##size(const char* at) { check(at, size, size, true); }
SIMULATOR_ACCESSES(1)
SIMULATOR_ACCESSES(2)
SIMULATOR_ACCESSES(4)
SIMULATOR_ACCESSES(8)
SIMULATOR_ACCESSES(16)
void __tsan_read_range(const char* at, std::size_t size) { check(at, size, 1, false); }
void __tsan_write_range(const char* at, std::size_t size) { check(at, size, 1, true); }
void __tsan_init() {}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

}  // namespace simulator
