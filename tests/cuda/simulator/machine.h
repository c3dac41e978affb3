#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

// The simulated devices, their memory and their streams. Work waits in its stream until something must wait
// for it, and then only that much runs, so a missing event gives a wrong result every time.

namespace simulator {

// The driver's statuses.
inline constexpr int kInvalidValue = 1;
inline constexpr int kInvalidDevice = 101;
inline constexpr int kInvalidImage = 200;
inline constexpr int kInvalidContext = 201;
inline constexpr int kNoBinaryForGpu = 209;
inline constexpr int kInvalidHandle = 400;
inline constexpr int kIllegalAddress = 700;
inline constexpr int kMisalignedAddress = 716;
inline constexpr int kLaunchFailed = 719;

/// Thrown inside the simulator, and returned to its caller as a status.
struct Refusal {
  int status;
  std::string reason;
};

inline void require(bool condition, int status, const char* reason) {
  if (!condition) throw Refusal{status, reason};
}

struct Stream {
  /// Queues work behind all that came before.
  void submit(std::function<void()> work);
  /// Runs the first `count` pieces of work ever submitted, and what they wait for.
  void run_until(std::uint64_t count);
  std::uint64_t submitted() const { return finished + waiting.size(); }

  int device;
  bool destroyed = false;
  bool capturing = false;
  std::uint64_t finished = 0;
  std::deque<std::function<void()>> waiting{};
};

struct Event {
  int device;
  Stream* stream = nullptr;
  std::uint64_t count = 0;
};

/// A device and its primary context.
struct Device {
  int index;
  const char* name;
  int capability;
  int multiprocessors;
  int shared_bytes;  ///< The most that a block can ask for.
  Stream default_stream{index};
  std::vector<Stream*> streams{};  ///< All the others, and those that were destroyed.
  std::size_t bytes_free = std::size_t{8} << 30;
};

inline constexpr int kDeviceCount = 2;
inline constexpr int kPinned = -1;

struct Allocation {
  std::uintptr_t begin;
  std::uintptr_t end;
  int device;  ///< Or `kPinned`.
};

struct Machine {
  /// Filled with garbage, as nothing may rely on fresh memory. Throws if the device is full.
  std::uintptr_t allocate(std::size_t bytes, int device);
  /// It waits for nothing, so work that still needs the memory faults.
  void free(std::uintptr_t address, int device);
  /// The allocation that holds all these bytes, or null.
  const Allocation* find(std::uintptr_t address, std::size_t bytes) const;

  Device& current_device();
  /// Throws unless the handle is that of a stream of the current device.
  Stream& stream(void* handle);

  std::mutex mutex;
  Device devices[kDeviceCount] = {{0, "Simulated sm_90", 90, 132, 227 << 10},
                                  {1, "Simulated sm_75", 75, 40, 64 << 10}};
  std::map<std::uintptr_t, Allocation> allocations;
  /// The fault that lost the devices, as on a real one.
  int sticky_status = 0;
  std::string last_reason;

  std::map<std::string, std::int64_t, std::less<>> calls;
  std::string failing_function;
  int failing_status = 0;
};

Machine& machine();

/// This thread's contexts, the current one last.
std::deque<Device*>& context_stack();

/// Runs one call of the API under the machine's lock, and gives its status.
int serve(const char* function, const std::function<void(Machine&)>& body);

}  // namespace simulator
