#include "kernels/cuda/launch/compiler.h"

#include <fmt/format.h>

#include "runtime/cuda/nvrtc.h"
#include "runtime/cuda/per_device.h"
#include "runtime/cuda/timeline.h"

namespace tarry::cuda {
namespace {

const Nvrtc& nvrtc() {
  static const Nvrtc loaded(driver().major_version);
  return loaded;
}

class DeviceCompiler final : public Compiler {
 public:
  explicit DeviceCompiler(const Gpu& gpu) : gpu_(gpu), identity_(nvrtc().identity(gpu.capability)) {}

  const std::string& identity() const override { return identity_; }
  std::string compile(const std::string& source) const override {
    return nvrtc().compile(source, gpu_.capability);
  }
  std::shared_ptr<const Module> load(const std::string& binary) const override {
    return std::make_shared<DeviceModule>(gpu_, binary);
  }

 private:
  const Gpu& gpu_;
  const std::string identity_;
};

}  // namespace

DeviceModule::DeviceModule(const Gpu& gpu, const std::string& binary) : gpu_(gpu) {
  const ContextScope scope(gpu);
  driver().cuModuleLoadData(&handle_, binary.c_str());
}

DeviceModule::~DeviceModule() {
  clean_up([&] {
    const ContextScope scope(gpu_);
    Timeline::finish_all();  // Its kernels may still be waiting to run.
    driver().cuModuleUnload(handle_);
  });
}

FunctionHandle DeviceModule::function(const std::string& name, int shared_bytes) const {
  const std::lock_guard lock(mutex_);
  Function& function = functions_[name];
  if (function.handle != nullptr && shared_bytes <= function.shared_bytes) return function.handle;
  const ContextScope scope(gpu_);
  const int status = driver().cuModuleGetFunction.attempt(&function.handle, handle_, name.c_str());
  if (status == kNotFound)
    throw Error(ErrorKind::Value, fmt::format(R"(the source has no extern "C" kernel named '{}')", name));
  driver().cuModuleGetFunction.check(status);
  if (shared_bytes > 0) driver().cuFuncSetAttribute(function.handle, kMostDynamicShared, shared_bytes);
  function.shared_bytes = shared_bytes;
  return function.handle;
}

std::shared_ptr<const DeviceModule> module_for(const Gpu& gpu, const std::string& source) {
  const auto& compiler = per_device<DeviceCompiler>(gpu.device.index, gpu);
  return std::static_pointer_cast<const DeviceModule>(cached_module(compiler, source));
}

}  // namespace tarry::cuda
