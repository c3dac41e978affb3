#pragma once

#include <cstdint>
#include <vector>

#include "runtime/cuda/driver.h"

namespace tarry::cuda {

/// The blocks and threads of a launch.
struct Geometry {
  struct Extent {
    std::int64_t x = 1;
    std::int64_t y = 1;
    std::int64_t z = 1;
    friend bool operator==(const Extent&, const Extent&) = default;
  };
  Extent blocks{};
  Extent threads{};
  int shared_bytes = 0;  ///< Beyond what the kernel declares.
  friend bool operator==(const Geometry&, const Geometry&) = default;
};

/// Each parameter is a 64-bit word, of which the driver takes as many low bytes as the kernel declares.
struct WordLaunch {
  FunctionHandle function = nullptr;
  Geometry geometry{};
  std::vector<std::int64_t> words{};
  friend bool operator==(const WordLaunch&, const WordLaunch&) = default;
};

/// A launch as the driver takes it, with `pointers` as room for those to its words. Throws if a count does
/// not fit.
KernelNode describe_launch(const WordLaunch& launch, std::vector<void*>& pointers);

void launch_on(StreamHandle stream, const KernelNode& launch);

}  // namespace tarry::cuda
