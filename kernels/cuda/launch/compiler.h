#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "kernels/kernel_cache.h"
#include "runtime/cuda/driver.h"

namespace tarry::cuda {

/// A CUBIN that is loaded on one device. Its functions live as long as it does.
class DeviceModule final : public Module {
 public:
  DeviceModule(const Gpu& gpu, const std::string& binary);
  ~DeviceModule() override;
  DeviceModule(const DeviceModule&) = delete;
  DeviceModule& operator=(const DeviceModule&) = delete;

  /// A kernel that is declared `extern "C"`, which from now on may be launched with this much dynamic shared
  /// memory.
  FunctionHandle function(const std::string& name, int shared_bytes = 0) const;

 private:
  struct Function {
    FunctionHandle handle = nullptr;
    int shared_bytes = 0;
  };

  const Gpu& gpu_;
  ModuleHandle handle_ = nullptr;
  mutable std::mutex mutex_;
  mutable std::map<std::string, Function> functions_;
};

/// CUDA C++, compiled for the device by NVRTC or found in the kernel cache.
std::shared_ptr<const DeviceModule> module_for(const Gpu& gpu, const std::string& source);

}  // namespace tarry::cuda
