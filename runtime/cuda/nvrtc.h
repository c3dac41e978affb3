#pragma once

#include <string>
#include <vector>

#include "runtime/cuda/api.h"
#include "runtime/cuda/library.h"

namespace tarry::cuda {

/// NVRTC, which compiles CUDA C++ and needs no GPU. Several threads may use it at once.
class Nvrtc final : public Library {
 public:
  /// Finds a release whose binaries a driver for CUDA `driver_major` can run.
  explicit Nvrtc(int driver_major);

  /// All but the source that decides the binary for a device of this compute capability.
  std::string identity(int capability) const;
  /// A CUBIN for such a device.
  std::string compile(const std::string& source, int capability) const;

 private:
  std::vector<std::string> options(int capability) const;
  std::string folder() const { return path().substr(0, path().rfind('/') + 1); }
  std::string describe(int status) const override;

  TARRY_NVRTC_FUNCTIONS(TARRY_CHECKED_MEMBER)

  int major_ = 0;
  int minor_ = 0;
  std::vector<int> architectures_;
};

}  // namespace tarry::cuda
