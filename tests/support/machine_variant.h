#pragma once

#include <optional>
#include <string>

#include "kernels/cpu/thresholds.h"
#include "kernels/cuda/thresholds.h"
#include "tarry/stream.h"

namespace tarry::testing {

/// While it lives, the back ends behave as on another machine. A stream's plans keep their kernels, so
/// each variant has streams of its own, and makes the first of them current.
class MachineVariant {
 public:
  static constexpr int kVectorLevels = 3;
  static constexpr int kScales = 3;

  /// Level 0 is the processor's own instruction set, and the others are the lesser ones that it offers. At
  /// scales above 0, small tensors are planned as large ones are: for few cores at 1, and for many at 2.
  explicit MachineVariant(int vector_level, int scale = 0);
  MachineVariant(const MachineVariant&) = delete;
  MachineVariant& operator=(const MachineVariant&) = delete;
  ~MachineVariant();

  /// Has small kernels run as large ones do, with the same code: on threads, with streaming stores and with
  /// packed weights.
  void run_as_large() const;

  const Stream& stream(bool second) const;

 private:
  int vector_level_;
  int scale_;
  std::string outer_set_;
  cpu::Thresholds outer_thresholds_ = cpu::thresholds();
  cuda::Thresholds outer_gpu_thresholds_ = cuda::thresholds();
  std::optional<StreamScope> scope_;
};

}  // namespace tarry::testing
