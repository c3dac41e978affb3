#pragma once

#include <optional>
#include <vector>

#include "kernels/cuda/launch/loop_kernel.h"

namespace tarry::cuda {

/// A buffer, and an offset into it.
struct Place {
  int buffer;
  ValueId offset;
};

/// One of a product's loop nests as a kernel of its own, which has a dense buffer where the nest has a tile.
/// The buffer comes after the product's, and its strides after the product's sizes.
class OperandKernel {
 public:
  /// `value` is what goes into the buffer, or the product, which comes out of it.
  OperandKernel(const Gpu& gpu, const Program& whole, const Block& nest, ValueId value);

  const Program& program() const { return program_; }
  Place place() const { return place_; }
  const std::int64_t* arguments() const { return arguments_.data(); }

  /// Allocates the buffer, and fills in the arguments.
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
  Place place_{};
  std::optional<LoopKernel> kernel_;
  std::vector<std::int64_t> arguments_;
};

}  // namespace tarry::cuda
