#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "tarry/export.h"

// What a program that embeds Tarry decides for it. Each holds for the whole process. A callback may be called
// on any thread, on several at once, and with a stream's lock held: it must not use tensors or streams.

namespace tarry {

/// Caps `bytes_live + bytes_pooled`, over all devices. An allocation that would pass the cap first empties
/// the pools and drops packed weights, and then fails as a memory error. Borrowed and mapped memory does not
/// count. Default: `TARRY_MEMORY_LIMIT`, or none.
TARRY_API void set_memory_limit(std::optional<std::int64_t> bytes);
TARRY_API std::optional<std::int64_t> memory_limit();

/// Where the pool of main memory gets its buffers.
struct Allocator {
  /// Null if there is no memory. `bytes` is a multiple of `alignment`.
  std::function<void*(std::size_t bytes, std::size_t alignment)> allocate;
  /// Must not throw.
  std::function<void(void* data, std::size_t bytes)> free;
};

/// Later buffers come from `allocator`, or with none from the system. Each goes back to where it came from.
TARRY_API void set_allocator(std::optional<Allocator> allocator);

enum class LogLevel : std::uint8_t {
  Debug,    ///< A plan was built, or a kernel came from the disk cache.
  Info,     ///< Something slow: a compile, or a trim at the memory limit.
  Warning,  ///< The kernel cache cannot be used.
};
using LogCallback = std::function<void(LogLevel level, std::string_view message)>;

/// Sends messages of level `least` and above to `callback`. Without one, Tarry says nothing.
TARRY_API void set_log_callback(LogCallback callback, LogLevel least = LogLevel::Info);

/// While true, kernels are read from the disk cache, and nothing there is written or removed. Default:
/// `TARRY_CACHE_READ_ONLY`, or false.
TARRY_API void set_cache_read_only(bool read_only);
TARRY_API bool cache_read_only();

/// While false, a flush that needs a kernel that no cache has throws a compile error, and its tensors stay
/// pending. Default: `TARRY_COMPILE`, or true.
TARRY_API void set_compile_allowed(bool allowed);
TARRY_API bool compile_allowed();

/// For a host with a global lock, such as an interpreter. `begin` is called before a thread computes or waits
/// for a stream. If it returns a token, `end` gets that once the thread has let go of the stream. Neither is
/// called with a stream's lock held, nor by a call that only records.
struct WaitHooks {
  void* (*begin)() noexcept;
  void (*end)(void* token) noexcept;
  /// If not null, it is asked between a flush's kernels, with the stream's lock held. Once it says yes, the
  /// tensors that are not finished fail.
  bool (*gives_up)() noexcept = nullptr;
};
/// `hooks` is null, or lasts as long as the process.
TARRY_API void set_wait_hooks(const WaitHooks* hooks);

}  // namespace tarry
