#pragma once

#include <bit>
#include <cstddef>
#include <string>

#include "runtime/cuda/api.h"
#include "runtime/cuda/library.h"
#include "tarry/device.h"
#include "tarry/error.h"

namespace tarry::cuda {

/// The CUDA driver, initialised.
class Driver final : public Library {
 public:
  Driver();

  TARRY_DRIVER_FUNCTIONS(TARRY_CHECKED_MEMBER)

  int major_version = 0;
  int device_count = 0;
  /// The `fork_generation` of the process that may use it.
  const int generation;

 private:
  std::string describe(int status) const override;
};

/// Loads the driver on first use. Throws a device error that says why, if there is none or it has no device.
const Driver& driver();

/// One device, with its primary context, which it shares with the other CUDA libraries in the process.
struct Gpu {
  explicit Gpu(int index);

  Device device;
  std::string name;
  int capability = 0;  ///< 90 for sm_90.
  int multiprocessors = 0;
  ContextHandle context = nullptr;
};

/// Opens the device on first use. It is never closed.
const Gpu& gpu(int index);

/// While it lives, this thread's driver calls go to one device. The caller's own context comes back after it.
class ContextScope {
 public:
  explicit ContextScope(const Gpu& gpu);
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  bool pushed_ = false;
};

/// Blocks until all the work given so far to the device is done, whichever library gave it.
void finish_device(const Gpu& gpu);

/// An event that orders work and keeps no time, on the current device.
EventHandle make_event();

/// Throws if the caller is capturing the stream into a graph, where work would be recorded and not run.
void refuse_capture(StreamHandle stream);

inline Address address_of(const void* pointer) { return std::bit_cast<Address>(pointer); }

/// Runs clean-up that has nobody to report to. It can fail only where the device is lost, the process is
/// exiting or it is a forked child, and then the device runs nothing more and there is nothing to clean up.
void clean_up(const auto& work) noexcept {
  try {
    work();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
}

}  // namespace tarry::cuda
