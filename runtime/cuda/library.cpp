#include "runtime/cuda/library.h"

#include <algorithm>

#include <dlfcn.h>
#include <link.h>

#include "graph/fail.h"
#include "runtime/environment.h"

namespace tarry::cuda {
namespace {

constexpr int kOldestMajor = 12;
/// The last whose ABI api.h has been checked against.
constexpr int kNewestMajor = 13;

}  // namespace

Library::Library(std::string_view title, const char* variable, std::vector<std::string> candidates) {
  const std::string chosen = environment_text(variable).value_or("");
  if (!chosen.empty()) candidates = {chosen};
  std::string tried;
  for (const std::string& candidate : candidates) {
    handle_ = dlopen(candidate.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (link_map* loaded = nullptr; handle_ != nullptr && dlinfo(handle_, RTLD_DI_LINKMAP, &loaded) == 0) {
      path_ = loaded->l_name;
      return;
    }
    tried += fmt::format("\n  {}", dlerror());
  }
  throw Error(ErrorKind::Device,
              chosen.empty()
                  ? fmt::format("{} was not found ({} can name its file). Tried:{}", title, variable, tried)
                  : fmt::format("{} was not found where {} says. Tried:{}", title, variable, tried));
}

void* Library::symbol(const char* name) const {
  void* const address = dlsym(handle_, name);
  if (address == nullptr) throw Error(ErrorKind::Device, fmt::format("{} has no function {}", path_, name));
  return address;
}

void Library::fail(const char* function, int status) const {
  throw Error(ErrorKind::Device,
              fmt::format("{} failed with error {}, {}", function, status, describe(status)));
}

std::vector<std::string> toolkit_candidates(std::string_view name, int newest_major) {
  std::vector<std::string> folders{""};
  if (const std::string home = environment_text("CUDA_HOME").value_or(""); !home.empty()) {
    folders.push_back(home + "/lib64/");
  }
  folders.emplace_back("/usr/local/cuda/lib64/");
  std::vector<std::string> candidates;
  for (int major = std::clamp(newest_major, kOldestMajor, kNewestMajor); major >= kOldestMajor; --major) {
    for (const std::string& folder : folders)
      candidates.push_back(fmt::format("{}{}.so.{}", folder, name, major));
  }
  return candidates;
}

}  // namespace tarry::cuda
