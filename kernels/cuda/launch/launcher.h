#pragma once

#include <initializer_list>
#include <map>
#include <span>
#include <vector>

#include "kernels/backend.h"
#include "kernels/cuda/launch/compiler.h"
#include "runtime/cuda/executor.h"

namespace tarry::cuda {

/// One generated source, compiled and loaded.
class Launcher {
 public:
  Launcher(const Gpu& gpu, const std::string& source);

  /// The parameters are the program's arguments, its faults if it has any, and then `more`.
  void launch(Executor& executor, const Geometry& geometry, const Program& program, const Launch& launch,
              std::initializer_list<std::int64_t> more = {});
  void launch(Executor& executor, const Geometry& geometry, std::span<const std::int64_t> parameters);

 private:
  std::shared_ptr<const DeviceModule> module_;
  WordLaunch launch_;
};

/// The variants of one kernel, such as tile sizes, each compiled when a launch first needs it.
template <class Key>
class Variants {
 public:
  Launcher& get(const Key& key, const Gpu& gpu, const auto& write_source) {
    const auto known = launchers_.find(key);
    return (known != launchers_.end() ? known : launchers_.try_emplace(key, gpu, write_source()).first)
        ->second;
  }

 private:
  std::map<Key, Launcher> launchers_;
};

/// Notices when a kernel's sizes change, so that most launches reuse the last launch configuration.
class SizeWatch {
 public:
  bool differ(const Program& program, const std::int64_t* arguments) const;
  void remember(const Program& program, const std::int64_t* arguments);

 private:
  bool has_any_ = false;
  std::vector<std::int64_t> sizes_;
};

}  // namespace tarry::cuda
