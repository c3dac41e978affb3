#pragma once

#include <array>
#include <functional>
#include <span>
#include <string>
#include <variant>

#include "tarry/list.h"
#include "tarry/memory.h"

namespace tarry {

/// What one run of a custom op works on. All of it is dense and row-major.
struct CustomCall {
  std::span<const MemoryView> operands;  ///< Only to be read.
  MemoryView result;                     ///< Every element must be written.
  /// For a function on CUDA, the `CUstream` to launch on, whose context is current.
  void* cuda_stream = nullptr;
};

/// Runs during a flush, on the flushing thread, so it must not use tensors or streams. Several streams may
/// call it at once. What it throws is thrown at each read of its result.
using CustomFunction = std::function<void(const CustomCall&)>;

/// CUDA C++ that Tarry compiles and caches. The kernel is `extern "C"`, and takes a pointer to each operand,
/// a pointer to the result, and then a `long long` for each of `Launch::arguments`.
struct CudaKernel {
  struct Launch {
    std::array<std::int64_t, 3> grid{1, 1, 1};
    std::array<std::int64_t, 3> block{1, 1, 1};
    int shared_bytes = 0;
    std::vector<std::int64_t> arguments{};
  };

  std::string source;
  std::string name;
  std::function<Launch(const CustomCall&)> launch;
};

/// The caller's own code as a recorded op. It is a kernel of its own, has no gradient, and runs only if its
/// result is needed. Make each one once: plans refer to it, so it is kept until the process ends.
class TARRY_API CustomOp {
 public:
  /// Leave a function empty if the op does not run on that device.
  CustomOp(std::string name, CustomFunction cpu, std::variant<CustomFunction, CudaKernel> cuda = {});

  /// There is at least one operand, and they are on one device.
  Tensor operator()(List<Tensor> operands, const Shape& shape, DType dtype, CallSite site = CallSite()) const;

 private:
  class Definition;
  const Definition* definition_;
};

}  // namespace tarry
