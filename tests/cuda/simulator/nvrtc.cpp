// NVRTC's API. It compiles nothing: its "CUBIN" is the source, which the simulated driver takes.

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <string_view>

#include "runtime/cuda/api.h"

// NOLINTBEGIN(readability-identifier-naming,bugprone-reserved-identifier)
struct _nvrtcProgram {
  std::string image;
  std::string log{};
};

namespace simulator {
namespace {

using tarry::cuda::ProgramHandle;

constexpr std::array kArchitectures{75, 80, 90};
constexpr int kInvalidOption = 5;

int size_with_nul(const std::string& text, std::size_t* size) {
  *size = text.size() + 1;
  return 0;
}

int copy_with_nul(const std::string& text, char* to) {
  std::copy_n(text.c_str(), text.size() + 1, to);
  return 0;
}

}  // namespace

extern "C" {

#define SIMULATOR_DECLARE(name, suffix, ...) int name##suffix(__VA_ARGS__);
TARRY_NVRTC_FUNCTIONS(SIMULATOR_DECLARE)

// No real release has this version, so the kernel cache never mixes their binaries with these.
int nvrtcVersion(int* major, int* minor) {
  *major = *minor = 0;
  return 0;
}

const char* nvrtcGetErrorString(int /*status*/) { return "SIMULATED_ERROR"; }

int nvrtcGetNumSupportedArchs(int* count) {
  *count = kArchitectures.size();
  return 0;
}

int nvrtcGetSupportedArchs(int* architectures) {
  std::ranges::copy(kArchitectures, architectures);
  return 0;
}

int nvrtcCreateProgram(ProgramHandle* program, const char* source, const char* /*name*/, int /*header_count*/,
                       const char* const* /*headers*/, const char* const* /*header_names*/) {
  *program = new _nvrtcProgram{source};
  return 0;
}

int nvrtcDestroyProgram(ProgramHandle* program) {
  delete *program;
  *program = nullptr;
  return 0;
}

int nvrtcCompileProgram(ProgramHandle program, int count, const char* const* options) {
  constexpr std::string_view kTarget = "--gpu-architecture=";
  std::string target;
  bool contracts = true;
  for (const std::string_view option : std::span(options, count)) {
    if (option.starts_with(kTarget)) target = option.substr(kTarget.size());
    if (option == "--fmad=false") contracts = false;
  }
  if (!target.starts_with("sm_") || contracts) {
    program->log = "the simulator needs a real architecture and --fmad=false";
    return kInvalidOption;
  }
  program->image.insert(0, target + '\n');
  return 0;
}

int nvrtcGetProgramLogSize(ProgramHandle program, std::size_t* size) {
  return size_with_nul(program->log, size);
}
int nvrtcGetProgramLog(ProgramHandle program, char* log) { return copy_with_nul(program->log, log); }
int nvrtcGetCUBINSize(ProgramHandle program, std::size_t* size) {
  return size_with_nul(program->image, size);
}
int nvrtcGetCUBIN(ProgramHandle program, char* image) { return copy_with_nul(program->image, image); }

}  // extern "C"
}  // namespace simulator
// NOLINTEND(readability-identifier-naming,bugprone-reserved-identifier)
