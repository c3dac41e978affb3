#include "runtime/address_space.h"

#include <algorithm>

#include <sys/mman.h>

#include "tarry/settings.h"

namespace tarry {

bool can_map(std::int64_t bytes) {
  void* const trial =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return trial != MAP_FAILED && munmap(trial, bytes) == 0;
}

bool has_room_to_compile_in_parallel() {
  constexpr std::int64_t kBytesPerThread = 256 << 20;
  // The host's own threads may be compiling too.
  constexpr int kLeastThreads = 8;
  return can_map(std::max(threads(), kLeastThreads) * kBytesPerThread);
}

}  // namespace tarry
