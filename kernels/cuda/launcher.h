#pragma once

#include <initializer_list>
#include <vector>

#include "kernels/backend.h"
#include "kernels/cuda/compiler.h"
#include "runtime/cuda/executor.h"

namespace tarry::cuda {

/// One generated source, compiled and loaded.
class Launcher {
 public:
  Launcher(const Gpu& gpu, const std::string& source);

  /// The parameters are the program's arguments, its faults if it has any, and then `more`.
  void launch(Executor& executor, const Geometry& geometry, const Program& program, const Launch& launch,
              std::initializer_list<std::int64_t> more = {});

 private:
  std::shared_ptr<const DeviceModule> module_;
  WordLaunch launch_;
};

/// Notices when a kernel's sizes change, which most launches' do not.
class SizeWatch {
 public:
  bool differ(const Program& program, const std::int64_t* arguments) const;
  void remember(const Program& program, const std::int64_t* arguments);

 private:
  bool has_any_ = false;
  std::vector<std::int64_t> sizes_;
};

}  // namespace tarry::cuda
