#include "runtime/cuda/nvrtc.h"

#include <memory>

#include <dlfcn.h>

#include "graph/fail.h"

namespace tarry::cuda {

Nvrtc::Nvrtc(int driver_major)
    : Library("NVRTC", "TARRY_NVRTC", toolkit_candidates("libnvrtc", driver_major)) {
  nvrtcVersion(&major_, &minor_);
  int count = 0;
  nvrtcGetNumSupportedArchs(&count);
  architectures_.resize(count);
  nvrtcGetSupportedArchs(architectures_.data());

  // NVRTC opens this by its bare name, and so misses it beside itself unless it is loaded already.
  dlopen(fmt::format("{}libnvrtc-builtins.so.{}.{}", folder(), major_, minor_).c_str(),
         RTLD_NOW | RTLD_LOCAL);
}

std::vector<std::string> Nvrtc::options(int capability) const {
  // A CUBIN also runs on the later devices of its own major version.
  int architecture = 0;
  for (const int known : architectures_) {
    if (known / 10 == capability / 10 && known <= capability && known > architecture) architecture = known;
  }
  if (architecture == 0) {
    throw Error(ErrorKind::Device,
                fmt::format("NVRTC {}.{} ({}) cannot compile for sm_{}: it knows sm_{} to sm_{}", major_,
                            minor_, path(), capability, architectures_.front(), architectures_.back()));
  }
  // An implicit FMA would give a fused value other bits than a stored one.
  std::vector<std::string> options{fmt::format("--gpu-architecture=sm_{}", architecture), "--std=c++17",
                                   "--fmad=false", "--device-as-default-execution-space"};
  if (std::pair(major_, minor_) >= std::pair(12, 9)) {
    // Left alone, it keeps a cache of its own, initialises the driver, and changes the process's stack limit.
    options.insert(options.end(), {"--no-cache", "--modify-stack-limit=false", "--minimal"});
  }
  return options;
}

std::string Nvrtc::identity(int capability) const {
  std::string identity = fmt::format("NVRTC {}.{}", major_, minor_);
  for (const std::string& option : options(capability)) identity += ' ' + option;
  return identity;
}

std::string Nvrtc::compile(const std::string& source, int capability) const {
  std::vector<std::string> flags = options(capability);
  // For callers' kernels. Tarry's own include nothing, so the toolkit's place is no part of the identity.
  flags.push_back(fmt::format("--include-path={}../include", folder()));
  std::vector<const char*> flag_texts;
  flag_texts.reserve(flags.size());
  for (const std::string& flag : flags) flag_texts.push_back(flag.c_str());

  ProgramHandle program = nullptr;
  nvrtcCreateProgram(&program, source.c_str(), "tarry.cu", 0, nullptr, nullptr);
  const auto destroy = [&](ProgramHandle* handle) { std::ignore = nvrtcDestroyProgram.attempt(handle); };
  const std::unique_ptr<ProgramHandle, decltype(destroy)> owner(&program, destroy);
  const auto fetch = [&](const auto& get_size, const auto& get) {
    std::size_t size = 0;
    get_size(program, &size);
    std::string bytes(size, '\0');
    get(program, bytes.data());
    return bytes;
  };
  if (const int status =
          nvrtcCompileProgram.attempt(program, static_cast<int>(flags.size()), flag_texts.data())) {
    const std::string log = fetch(nvrtcGetProgramLogSize, nvrtcGetProgramLog);
    throw Error(ErrorKind::Device,
                fmt::format("NVRTC refused a kernel with {}:\n{}", describe(status), log.c_str()));
  }
  return fetch(nvrtcGetCUBINSize, nvrtcGetCUBIN);
}

std::string Nvrtc::describe(int status) const {
  return reinterpret_cast<const char* (*)(int)>(symbol("nvrtcGetErrorString"))(status);
}

}  // namespace tarry::cuda
