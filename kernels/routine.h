#pragma once

#include <memory>
#include <span>

#include "kernels/backend.h"

namespace tarry {

/// A tensor in a device's memory, dense and row-major.
struct DenseTensor {
  std::byte* data;
  DType dtype;
  Shape shape;
};

/// Work that is no loop program: a sort, or the user's own function. It must never be destroyed, since plans
/// are cached under its address.
class Routine {
 public:
  virtual ~Routine() = default;
  /// Runs under the stream's lock, so it must not use tensors. What it throws fails its result.
  virtual void run(Executor& executor, std::span<const DenseTensor> operands,
                   const DenseTensor& result) const = 0;
  /// Whether it may throw for a reason other than lack of memory.
  virtual bool can_fail() const { return false; }
};

/// The kernel that runs a step's routine. The step must outlive it.
std::unique_ptr<Kernel> prepare_routine(const Step& step);

}  // namespace tarry
