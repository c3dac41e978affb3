// The driver's API, as far as Tarry uses it, and no more lenient than the real one.

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstring>
#include <string_view>

#include "runtime/cuda/api.h"
#include "tests/cuda/simulator/host_compiler.h"
#include "tests/cuda/simulator/machine.h"

// NOLINTBEGIN(readability-identifier-naming)
namespace simulator {
namespace {

using namespace tarry::cuda;

Device& device_at(Machine& machine, int index) {
  require(index >= 0 && index < kDeviceCount, kInvalidDevice, "no such device");
  return machine.devices[index];
}

Event& event_of(EventHandle handle) { return *reinterpret_cast<Event*>(handle); }

}  // namespace

extern "C" {

// These declarations hold the definitions to the signatures that Tarry calls.
#define SIMULATOR_DECLARE(name, suffix, ...) int name##suffix(__VA_ARGS__);
TARRY_DRIVER_FUNCTIONS(SIMULATOR_DECLARE)

int cuInit(unsigned flags) {
  return serve(__func__, [&](Machine&) { require(flags == 0, kInvalidValue, "flags must be 0"); });
}

int cuGetErrorName(int /*status*/, const char** name) {
  *name = "SIMULATED_ERROR";
  return 0;
}

int cuGetErrorString(int /*status*/, const char** meaning) {
  static thread_local std::string copy;
  const std::lock_guard lock(machine().mutex);
  *meaning = (copy = machine().last_reason).c_str();
  return 0;
}

int cuDriverGetVersion(int* version) {
  return serve(__func__, [&](Machine&) { *version = 13000; });
}

int cuDeviceGetCount(int* count) {
  return serve(__func__, [&](Machine&) { *count = kDeviceCount; });
}

int cuDeviceGet(int* device, int index) {
  return serve(__func__, [&](Machine& machine) { *device = device_at(machine, index).index; });
}

int cuDeviceGetName(char* name, int room, int device) {
  return serve(__func__,
               [&](Machine& machine) { std::snprintf(name, room, "%s", device_at(machine, device).name); });
}

int cuDeviceGetAttribute(int* value, int attribute, int index) {
  return serve(__func__, [&](Machine& machine) {
    const Device& device = device_at(machine, index);
    switch (attribute) {
      case kMultiprocessorCount: *value = device.multiprocessors; break;
      case kCapabilityMajor: *value = device.capability / 10; break;
      case kCapabilityMinor: *value = device.capability % 10; break;
      default: throw Refusal{kInvalidValue, "an attribute that is not simulated"};
    }
  });
}

int cuDevicePrimaryCtxRetain(ContextHandle* context, int device) {
  return serve(__func__, [&](Machine& machine) {
    *context = reinterpret_cast<ContextHandle>(&device_at(machine, device));
  });
}

// The context stack works on after a fault.
int cuCtxGetCurrent(ContextHandle* context) {
  const std::lock_guard lock(machine().mutex);
  *context = context_stack().empty() ? nullptr : reinterpret_cast<ContextHandle>(context_stack().back());
  return 0;
}

int cuCtxPushCurrent_v2(ContextHandle context) {
  const std::lock_guard lock(machine().mutex);
  context_stack().push_back(reinterpret_cast<Device*>(context));
  return 0;
}

int cuCtxPopCurrent_v2(ContextHandle* context) {
  const std::lock_guard lock(machine().mutex);
  if (context_stack().empty()) return kInvalidContext;
  *context = reinterpret_cast<ContextHandle>(context_stack().back());
  context_stack().pop_back();
  return 0;
}

// The oldest stream goes first, so work on a newer one that lacks an event runs too late.
int cuCtxSynchronize() {
  return serve(__func__, [&](Machine& machine) {
    Device& device = machine.current_device();
    for (Stream* stream : device.streams) stream->run_until(stream->submitted());
    device.default_stream.run_until(device.default_stream.submitted());
  });
}

int cuMemAlloc_v2(Address* address, std::size_t bytes) {
  return serve(__func__,
               [&](Machine& machine) { *address = machine.allocate(bytes, machine.current_device().index); });
}

int cuMemFree_v2(Address address) {
  return serve(__func__, [&](Machine& machine) { machine.free(address, machine.current_device().index); });
}

int cuMemHostAlloc(void** memory, std::size_t bytes, unsigned /*flags*/) {
  return serve(__func__, [&](Machine& machine) {
    machine.current_device();
    *memory = std::bit_cast<void*>(machine.allocate(bytes, kPinned));
  });
}

int cuMemFreeHost(void* memory) {
  return serve(__func__,
               [&](Machine& machine) { machine.free(std::bit_cast<std::uintptr_t>(memory), kPinned); });
}

int cuMemcpyAsync(Address to, Address from, std::size_t bytes, StreamHandle stream) {
  return serve(__func__, [&](Machine& machine) {
    const auto allocated = [=, &machine] {
      return machine.find(to, bytes) != nullptr && machine.find(from, bytes) != nullptr;
    };
    require(allocated(), kInvalidValue, "a copy outside device and pinned memory");
    machine.stream(stream).submit([=] {
      require(allocated(), kIllegalAddress, "memory was freed before its copy ran");
      std::memcpy(std::bit_cast<void*>(to), std::bit_cast<const void*>(from), bytes);
    });
  });
}

int cuStreamCreate(StreamHandle* stream, unsigned flags) {
  return serve(__func__, [&](Machine& machine) {
    require(flags == kNonBlocking, kInvalidValue,
            "streams that order against the default one are not simulated");
    Device& device = machine.current_device();
    *stream = reinterpret_cast<StreamHandle>(device.streams.emplace_back(new Stream{device.index}));
  });
}

int cuStreamDestroy_v2(StreamHandle stream) {
  return serve(__func__, [&](Machine& machine) { machine.stream(stream).destroyed = true; });
}

int cuStreamGetCtx(StreamHandle handle, ContextHandle* context) {
  return serve(__func__, [&](Machine& machine) {
    const bool special = std::bit_cast<std::uintptr_t>(handle) <= 2;
    const Stream& stream = special ? machine.stream(handle) : *reinterpret_cast<Stream*>(handle);
    *context = reinterpret_cast<ContextHandle>(&machine.devices[stream.device]);
  });
}

int cuStreamIsCapturing(StreamHandle handle, int* capturing) {
  return serve(__func__, [&](Machine& machine) { *capturing = machine.stream(handle).capturing ? 1 : 0; });
}

int cuStreamSynchronize(StreamHandle handle) {
  return serve(__func__, [&](Machine& machine) {
    Stream& stream = machine.stream(handle);
    stream.run_until(stream.submitted());
  });
}

int cuStreamWaitEvent(StreamHandle stream, EventHandle handle, unsigned /*flags*/) {
  return serve(__func__, [&](Machine& machine) {
    machine.stream(stream).submit([event = event_of(handle)] {
      if (event.stream != nullptr) event.stream->run_until(event.count);
    });
  });
}

int cuEventCreate(EventHandle* event, unsigned /*flags*/) {
  return serve(__func__, [&](Machine& machine) {
    *event = reinterpret_cast<EventHandle>(new Event{machine.current_device().index});
  });
}

int cuEventRecord(EventHandle handle, StreamHandle stream_handle) {
  return serve(__func__, [&](Machine& machine) {
    Stream& stream = machine.stream(stream_handle);
    require(event_of(handle).device == stream.device, kInvalidHandle, "the event is of another context");
    event_of(handle) = {stream.device, &stream, stream.submitted()};
  });
}

int cuEventSynchronize(EventHandle handle) {
  return serve(__func__, [&](Machine&) {
    if (const Event& event = event_of(handle); event.stream != nullptr) event.stream->run_until(event.count);
  });
}

// The image is what nvrtc.cpp makes: the architecture on a line of its own, then the source.
int cuModuleLoadData(ModuleHandle* handle, const void* image) {
  return serve(__func__, [&](Machine& machine) {
    const std::string_view text = static_cast<const char*>(image);
    require(text.starts_with("sm_"), kInvalidImage, "the image is not from the simulated NVRTC");
    const int architecture = std::stoi(std::string(text.substr(3, 4)));
    const Device& device = machine.current_device();
    require(architecture / 10 == device.capability / 10 && architecture <= device.capability, kNoBinaryForGpu,
            "the image is for another architecture");
    auto* const module = new Module(std::string(text.substr(text.find('\n') + 1)), architecture);
    module->device = device.index;
    *handle = reinterpret_cast<ModuleHandle>(module);
  });
}

int cuModuleUnload(ModuleHandle module) {
  return serve(__func__, [&](Machine&) { reinterpret_cast<Module*>(module)->unloaded = true; });
}

int cuModuleGetFunction(FunctionHandle* handle, ModuleHandle module, const char* name) {
  return serve(__func__, [&](Machine&) {
    auto& functions = reinterpret_cast<Module*>(module)->functions;
    const auto found = std::ranges::find(functions, name, &Function::name);
    require(found != functions.end(), kNotFound, "the module has no such kernel");
    *handle = reinterpret_cast<FunctionHandle>(&*found);
  });
}

int cuFuncSetAttribute(FunctionHandle function, int attribute, int value) {
  return serve(__func__, [&](Machine& machine) {
    require(attribute == kMostDynamicShared, kInvalidValue, "an attribute that is not simulated");
    require(value >= 0 && value <= machine.current_device().shared_bytes, kInvalidValue,
            "the device has less shared memory");
    reinterpret_cast<Function*>(function)->most_dynamic_shared = value;
  });
}

}  // extern "C"
}  // namespace simulator
// NOLINTEND(readability-identifier-naming)
