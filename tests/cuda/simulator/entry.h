#pragma once

namespace simulator {

/// What a compiled library exports for each of its kernels.
struct Entry {
  void (*call)(void* const* parameters);
  const unsigned char* parameter_sizes;  ///< Ends with 0.
  /// The library in memory. Its zero-initialised data, from `shared` on, is the kernels' shared memory.
  const char* begin;
  const char* shared;
  const char* end;
};

}  // namespace simulator
