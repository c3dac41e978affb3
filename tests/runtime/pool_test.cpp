#include <algorithm>
#include <cstring>
#include <thread>

#include "runtime/buffer_pool.h"
#include "tests/support/harness.h"

namespace tarry::testing {
namespace {

TEST_CASE("a buffer is aligned, holds what was asked for, and wastes at most a fifth") {
  for (const std::int64_t bytes :
       {1, 256, 257, 4096, 100'000, (1 << 20) - 1, 1 << 20, (2 << 20) + 1, 9 << 20}) {
    BufferRef buffer;
    const Stats moved = stats_during([&] { buffer = host_pool().allocate(bytes); });
    CHECK(reinterpret_cast<std::uintptr_t>(buffer->data) % 64 == 0);
    CHECK(moved.bytes_live >= bytes);
    CHECK(moved.bytes_live <= std::max<std::int64_t>(256, bytes * 5 / 4));
    std::memset(buffer->data, 1, bytes);
  }
}

TEST_CASE("a freed buffer is handed out again, with nothing left of its last use") {
  const auto packed = std::make_shared<int>();
  BufferRef buffer = host_pool().allocate(5000);
  const std::byte* const address = buffer->data;
  buffer->derived = packed;
  buffer->access = Access::Shared;
  buffer = {};
  CHECK(packed.use_count() == 1);
  CHECK(stats_during([&] { buffer = host_pool().allocate(4999); }).system_allocations == 0);
  CHECK(buffer->data == address);
  CHECK(buffer->access == Access::Private);
}

TEST_CASE("trimming gives back all that is free, and nothing that is used") {
  const BufferRef used = host_pool().allocate(3 << 20);
  host_pool().allocate(3 << 20);
  REQUIRE(stats().bytes_pooled > 0);
  CHECK(stats_during(trim_memory).bytes_live == 0);
  CHECK(stats().bytes_pooled == 0);
  std::memset(used->data, 1, 3 << 20);
}

TEST_CASE("ever larger buffers do not pile up in the pool") {
  constexpr std::int64_t kLargest = 400 << 20;
  for (std::int64_t bytes = 1 << 20; bytes <= kLargest; bytes += 1 << 20) host_pool().allocate(bytes);
  CHECK(stats().bytes_pooled < 3 * kLargest);
  trim_memory();
}

TEST_CASE("an allocation that cannot be met is an error") {
  for (const std::int64_t bytes : {std::int64_t{-1}, std::int64_t{1} << 55, INT64_MAX}) {
    check_error([&] { host_pool().allocate(bytes); }, ErrorKind::Memory, std::to_string(bytes));
  }
}

TEST_CASE("threads never get the same buffer at once") {
  std::atomic<int> clashes = 0;
  const Stats moved = stats_during([&] {
    std::vector<std::jthread> threads;
    for (const std::byte mark : {std::byte{1}, std::byte{2}, std::byte{3}, std::byte{4}}) {
      threads.emplace_back([&, mark] {
        for (int round = 0; round < 5000; ++round) {
          const BufferRef buffer = host_pool().allocate(300);
          buffer->data[0] = mark;
          if (round % 500 == 0) trim_memory();
          clashes += buffer->data[0] != mark ? 1 : 0;
        }
      });
    }
  });
  CHECK(clashes == 0);
  CHECK(moved.bytes_live == 0);
}

TEST_CASE("borrowed memory is released once, with its last reference") {
  int releases = 0;
  BufferRef first = borrow_buffer(&releases, Access::Shared, [&] { ++releases; });
  BufferRef second = first;
  first = {};
  CHECK(releases == 0);
  second = {};
  CHECK(releases == 1);
}

}  // namespace
}  // namespace tarry::testing
