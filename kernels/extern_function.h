#pragma once

#include <memory>
#include <span>
#include <string>

#include "graph/extern_call.h"
#include "kernels/backend.h"

namespace tarry {

/// A tensor in a device's memory, dense and row-major.
struct DenseTensor {
  std::byte* data;  ///< Null if it is empty.
  DType dtype;
  Shape shape;
  /// A result that nothing reads has memory all the same, but need not be written.
  bool is_read = true;
};

/// What one run of an extern call works on. An effect's tokens are left out.
struct ExternArguments {
  std::span<const DenseTensor> operands;
  std::span<const DenseTensor> results;
  std::span<const Attribute> attributes;
};

/// The code behind an extern call: see graph/extern_call.h. It must never be destroyed, since plans are
/// cached under its address.
class ExternFunction {
 public:
  explicit ExternFunction(std::string name) : name(std::move(name)) {}
  virtual ~ExternFunction() = default;

  /// Runs under the stream's lock, so it must not use tensors. What it throws fails all its results.
  virtual void run(Executor& executor, const ExternArguments& arguments) const = 0;
  /// Whether it may throw for a reason other than lack of memory.
  virtual bool can_fail() const { return false; }
  /// Whether `run` is safe on these shapes, dtypes and attributes, which come from a trace. It may throw.
  virtual bool accepts(const ExternArguments& /*arguments*/) const { return true; }

  const std::string name;
};

/// Turns the tensors that a graph has for a call, operands and then results, into those that its function
/// sees: without the tokens, and with the empty ones. The result refers to `tensors`.
ExternArguments arrange_arguments(const ExternCall& call, std::vector<DenseTensor>& tensors);

/// The kernel that runs an extern step. The step must outlive it.
std::unique_ptr<Kernel> prepare_extern(const Step& step);

}  // namespace tarry
