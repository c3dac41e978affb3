#include "tests/support/fences.h"

#include <atomic>
#include <cstring>
#include <new>

#include <sys/mman.h>
#include <unistd.h>

#include "tarry/control.h"
#include "tarry/memory.h"

namespace tarry::testing {
namespace {

std::size_t page() { return getpagesize(); }
std::size_t whole_pages(std::size_t bytes) { return (bytes + page() - 1) / page() * page(); }
std::byte* first_page(void* data) {
  return static_cast<std::byte*>(data) - reinterpret_cast<std::uintptr_t>(data) % page();
}

std::byte* map_fenced(std::size_t bytes, bool at_end) {
  void* const mapping =
      mmap(nullptr, whole_pages(bytes) + 2 * page(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  std::byte* const pages = static_cast<std::byte*>(mapping) + page();
  mprotect(pages, whole_pages(bytes), PROT_READ | PROT_WRITE);
  std::memset(pages, 0xfb, whole_pages(bytes));
  return at_end ? pages + whole_pages(bytes) - bytes : pages;
}

void unmap_fenced(void* data, std::size_t bytes) {
  munmap(first_page(data) - page(), whole_pages(bytes) + 2 * page());
}

}  // namespace

FencedMemory::FencedMemory() {
  static std::atomic<int> turn = 0;
  set_allocator(Allocator{
      [](std::size_t bytes, std::size_t /*alignment*/) { return map_fenced(bytes, ++turn % 2 == 0); },
      unmap_fenced});
}

FencedMemory::~FencedMemory() { set_allocator({}); }

Tensor fenced(const Tensor& tensor, bool at_end) {
  const std::size_t bytes = tensor.size() * size_of(tensor.dtype());
  if (tensor.device() != Device::cpu() || bytes == 0) return tensor;
  std::byte* const data = map_fenced(bytes, at_end);
  tensor.read_into({data, bytes}, tensor.dtype());
  mprotect(first_page(data), whole_pages(bytes), PROT_READ);
  return borrow({data, tensor.dtype(), tensor.shape()}, [=] { unmap_fenced(data, bytes); });
}

}  // namespace tarry::testing
