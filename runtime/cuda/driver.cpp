#include "runtime/cuda/driver.h"

#include <algorithm>
#include <array>

#include "graph/fail.h"
#include "runtime/cuda/per_device.h"
#include "runtime/fork.h"

namespace tarry::cuda {
namespace {

/// Before 12.1, a kernel's parameters could take only 4 KB.
constexpr int kOldestVersion = 12010;
/// The errors after which every call fails.
constexpr std::array kStickyErrors{226, 700, 702, 714, 715, 716, 717, 718, 719, 721, 810, 911};

}  // namespace

Driver::Driver()
    : Library("the CUDA driver", "TARRY_CUDA_DRIVER", {"libcuda.so.1"}), generation(fork_generation()) {
  if (const int status = cuInit.attempt(0); status != 0) {
    throw Error(ErrorKind::Device, fmt::format("{} finds no usable GPU: cuInit gave error {}, {}", path(),
                                               status, describe(status)));
  }
  int version = 0;
  cuDriverGetVersion(&version);
  major_version = version / 1000;
  if (version < kOldestVersion) {
    throw Error(ErrorKind::Device, fmt::format("{} is for CUDA {}.{}, and Tarry needs 12.1 or later", path(),
                                               major_version, version % 1000 / 10));
  }
  cuDeviceGetCount(&device_count);
}

std::string Driver::describe(int status) const {
  const char* name = nullptr;
  const char* meaning = nullptr;
  if (cuGetErrorName.attempt(status, &name) != 0 || cuGetErrorString.attempt(status, &meaning) != 0) {
    return "which the driver cannot name";
  }
  const bool sticky = std::ranges::find(kStickyErrors, status) != kStickyErrors.end();
  return fmt::format("{} ({}){}", name, meaning,
                     sticky ? "; the device is lost until the process restarts" : "");
}

const Driver& driver() {
  static const Driver loaded;
  if (loaded.generation != fork_generation()) {
    throw Error(ErrorKind::Device,
                "CUDA was in use when this process was forked, and a child cannot use it again");
  }
  return loaded;
}

Gpu::Gpu(int index) : device(Device::cuda(index)) {
  const Driver& api = driver();
  int handle = 0;
  api.cuDeviceGet(&handle, index);
  const auto attribute = [&](int which) {
    int value = 0;
    api.cuDeviceGetAttribute(&value, which, handle);
    return value;
  };
  std::array<char, 256> text{};
  api.cuDeviceGetName(text.data(), text.size() - 1, handle);
  name = text.data();
  capability = 10 * attribute(kCapabilityMajor) + attribute(kCapabilityMinor);
  multiprocessors = attribute(kMultiprocessorCount);
  api.cuDevicePrimaryCtxRetain(&context, handle);
}

const Gpu& gpu(int index) {
  const int count = driver().device_count;
  if (index < 0 || index >= count) {
    throw Error(ErrorKind::Device,
                fmt::format("there is no device cuda:{}: the driver reports {}", index, count));
  }
  return per_device<Gpu>(index, index);
}

ContextScope::ContextScope(const Gpu& gpu) {
  const Driver& api = driver();
  ContextHandle current = nullptr;
  api.cuCtxGetCurrent(&current);
  pushed_ = current != gpu.context;
  if (pushed_) api.cuCtxPushCurrent(gpu.context);
}

ContextScope::~ContextScope() {
  ContextHandle popped = nullptr;
  if (pushed_) clean_up([&] { driver().cuCtxPopCurrent(&popped); });
}

void finish_device(const Gpu& gpu) {
  const ContextScope scope(gpu);
  driver().cuCtxSynchronize();
}

EventHandle make_event() {
  EventHandle event = nullptr;
  driver().cuEventCreate(&event, kNoTiming);
  return event;
}

void refuse_capture(StreamHandle stream) {
  int capturing = 0;
  driver().cuStreamIsCapturing(stream, &capturing);
  if (capturing != 0) throw Error(ErrorKind::Device, "the CUDA stream is being captured into a graph");
}

}  // namespace tarry::cuda

int tarry::cuda_device_count() {
  try {
    return cuda::driver().device_count;
  } catch (const Error&) {
    return 0;
  }
}
