#include "tests/allocation/heap.h"

#include <cstdlib>
#include <new>

using tarry::testing::heap;

void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  if (heap.countdown > 0 && --heap.countdown == 0) {
    ++heap.failures;
    heap.countdown = heap.stays_out ? 1 : 0;
    return nullptr;
  }
  ++heap.blocks;
  heap.bytes += static_cast<std::int64_t>(bytes);
  return std::malloc(bytes);
}

void* operator new(std::size_t bytes) {
  void* const block = operator new(bytes, std::nothrow);
  return block != nullptr ? block : throw std::bad_alloc();
}

void operator delete(void* block) noexcept {
  if (block != nullptr) --heap.blocks;
  std::free(block);
}

void operator delete(void* block, std::size_t /*bytes*/) noexcept { operator delete(block); }
