#pragma once

#include <memory>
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

  /// A kernel that is declared `extern "C"`.
  FunctionHandle function(const char* name) const;

 private:
  const Gpu& gpu_;
  ModuleHandle handle_ = nullptr;
};

/// CUDA C++, compiled for the device by NVRTC or found in the kernel cache.
std::shared_ptr<const DeviceModule> module_for(const Gpu& gpu, const std::string& source);

}  // namespace tarry::cuda
