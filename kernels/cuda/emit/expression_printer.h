#pragma once

#include <span>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "graph/program.h"
#include "kernels/cuda/emit/index_width.h"

namespace tarry::cuda {

/// What generated kernels are called.
inline constexpr const char* kKernelName = "kernel";

/// Prints a program's values in CUDA C++: `b`, `s` and `c` with a slot are its buffers, sizes and constants,
/// `i` with an axis is a counter, and `v` with an id is any other value.
///
/// Inside a loop that is vectorised, each thread has several steps of it, its items. A value that differs
/// between them is an array, and `k` is the item.
class ExpressionPrinter {
 public:
  /// The prefix goes before parameters and counters, so that one kernel can hold several programs.
  explicit ExpressionPrinter(const Program& program, std::string prefix = "")
      : program_(program), prefix_(std::move(prefix)), indices_(find_indices(program)) {}

  /// The axis of the vector loop that is being printed.
  AxisId lane = kNoAxis;
  bool is_array(ValueId id) const { return lane != kNoAxis && program_.values[id].varies.has(lane); }

  /// Whether it has a name without being computed.
  bool is_given(ValueId id) const;
  std::string_view type(ValueId id) const;
  /// Its name or literal, as in "v7", or "v7[k]" if it is an array.
  std::string operator()(ValueId id) const;
  /// The same, but widened to int64 if it is an index, which may have only 32 bits.
  std::string as_data(ValueId id) const;
  std::string counter(AxisId axis) const { return fmt::format("{}i{}", prefix_, axis); }
  std::string extent(AxisId axis) const { return (*this)(program_.axes[axis].extent); }

  /// The expression that computes it from its inputs. Reductions and scans have none: their loops do it.
  std::string expression(ValueId id) const;
  /// The statement that stores one element.
  std::string store(const Store& store) const;

  /// Declares the program's arguments, and its faults if it has any.
  std::string parameters() const;

 private:
  std::string affine(ValueId id) const;
  std::string load(ValueId id) const;

  const Program& program_;
  std::string prefix_;
  std::vector<bool> indices_;
};

/// `bounds` are the most threads in a block, and perhaps the blocks that should fit a multiprocessor.
std::string kernel_opening(std::string_view bounds, std::string_view parameters);

/// Defines `Index`, and `Count`, which is its unsigned twin.
std::string index_types(IndexWidth width);

}  // namespace tarry::cuda
