#include "tests/cuda/simulator/machine.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "runtime/cuda/api.h"
#include "tests/cuda/simulator/simulator.h"

namespace simulator {
namespace {

/// A real launch blocks too, once the queue is about this deep.
constexpr std::size_t kDeepestQueue = 1024;
/// Beyond this, pages are left untouched, so that a test can address gigabytes and use few of them.
constexpr std::size_t kGarbageBytes = 256 << 20;

}  // namespace

void Stream::submit(std::function<void()> work) {
  waiting.push_back(std::move(work));
  if (waiting.size() > kDeepestQueue) run_until(finished + 1);
}

void Stream::run_until(std::uint64_t count) {
  while (finished < count) {
    const std::function<void()> work = std::move(waiting.front());
    waiting.pop_front();
    ++finished;
    try {
      work();
    } catch (const Refusal& fault) {
      machine().sticky_status = fault.status;
      throw;
    }
  }
}

std::uintptr_t Machine::allocate(std::size_t bytes, int device) {
  require(bytes > 0, kInvalidValue, "an allocation of 0 bytes");
  require(device == kPinned || bytes <= devices[device].bytes_free, tarry::cuda::kOutOfMemory,
          "the device is full");
  void* memory = nullptr;
  require(posix_memalign(&memory, 256, bytes) == 0, tarry::cuda::kOutOfMemory, "the host is full");
  std::memset(memory, 0xFE, std::min(bytes, kGarbageBytes));
  if (device != kPinned) devices[device].bytes_free -= bytes;
  const auto address = std::bit_cast<std::uintptr_t>(memory);
  allocations[address] = {address, address + bytes, device};
  return address;
}

void Machine::free(std::uintptr_t address, int device) {
  const auto found = allocations.find(address);
  require(found != allocations.end() && found->second.device == device, kInvalidValue, "no such allocation");
  if (device != kPinned) devices[device].bytes_free += found->second.end - address;
  allocations.erase(found);
  std::free(std::bit_cast<void*>(address));
}

const Allocation* Machine::find(std::uintptr_t address, std::size_t bytes) const {
  const auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return nullptr;
  const Allocation& allocation = std::prev(after)->second;
  return address < allocation.end && bytes <= allocation.end - address ? &allocation : nullptr;
}

Device& Machine::current_device() {
  require(!context_stack().empty(), kInvalidContext, "this thread has no current context");
  return devices[context_stack().back()->index];
}

Stream& Machine::stream(void* handle) {
  if (std::bit_cast<std::uintptr_t>(handle) <= 2) return current_device().default_stream;
  Stream& stream = *static_cast<Stream*>(handle);
  require(!stream.destroyed, kInvalidHandle, "the stream was destroyed");
  require(stream.device == current_device().index, kInvalidHandle, "the stream is of another context");
  return stream;
}

Machine& machine() {
  static auto* const instance = new Machine;
  return *instance;
}

std::deque<Device*>& context_stack() {
  // Tensors that die with their thread still make calls, so the stacks outlive thread-local objects.
  static auto* const stacks = new std::deque<std::deque<Device*>>;
  static thread_local std::deque<Device*>* own = nullptr;
  return own != nullptr ? *own : *(own = &stacks->emplace_back());
}

int serve(const char* function, const std::function<void(Machine&)>& body) {
  Machine& state = machine();
  const std::lock_guard lock(state.mutex);
  ++state.calls[function];
  if (state.sticky_status != 0) return state.sticky_status;
  try {
    if (state.failing_function == function) {
      state.failing_function.clear();
      throw Refusal{state.failing_status, "a test asked for this failure"};
    }
    body(state);
    return 0;
  } catch (const Refusal& refusal) {
    state.last_reason = refusal.reason;
    return refusal.status;
  }
}

}  // namespace simulator

using simulator::Machine;
using simulator::serve;

std::int64_t simulator_calls(const char* function) {
  std::int64_t count = 0;
  serve(__func__, [&](Machine& machine) { count = machine.calls[function]; });
  return count;
}

void simulator_fail_next(const char* function, int status) {
  serve(__func__, [&](Machine& machine) {
    machine.failing_function = function;
    machine.failing_status = status;
  });
}

void simulator_set_capturing(void* stream, bool capturing) {
  serve(__func__,
        [&](Machine& /*machine*/) { static_cast<simulator::Stream*>(stream)->capturing = capturing; });
}

void simulator_recover() {
  const std::lock_guard lock(simulator::machine().mutex);
  simulator::machine().sticky_status = 0;
}
