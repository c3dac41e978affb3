#pragma once

#include <optional>
#include <vector>

#include "kernels/cuda/launch/loop_kernel.h"

namespace tarry::cuda {

/// One of a GEMM's loop nests as a kernel of its own, since cuBLASLt can run no prologue or epilogue of ours.
/// A dense temporary takes the place of the tile:
///
///     before:  for i, k: put_tile(exp(x[i, k]))        after:  for i, k: temporary[i*K + k] = exp(x[i, k])
///
/// Among the arguments, the temporary follows the GEMM's buffers, and its strides follow the GEMM's sizes.
class OperandKernel {
 public:
  /// `value` is the operand that goes into the temporary, or the GEMM's result, which comes out of it.
  OperandKernel(const Gpu& gpu, const Program& whole, const Block& nest, ValueId value);

  const Program& program() const { return program_; }
  Location location() const { return location_; }
  const std::int64_t* arguments() const { return arguments_.data(); }

  /// Allocates the temporary, and fills in the arguments.
  BufferRef bind(Executor& executor, const std::int64_t* given);
  void run(Executor& executor, Fault* faults);

 private:
  ValueId add(Value value);
  ValueId add_offset();
  void replace_tile(ValueId value);

  const Program& whole_;
  Program program_;
  std::vector<AxisId> axes_;
  int innermost_ = 0;
  Location location_{};
  std::optional<LoopKernel> kernel_;
  std::vector<std::int64_t> arguments_;
};

}  // namespace tarry::cuda
