#pragma once

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "tarry/attributes.h"
#include "tarry/effect.h"
#include "tarry/list.h"
#include "tarry/memory.h"

namespace tarry {

/// What one run of a custom op works on. All of it is dense and row-major.
struct CustomCall {
  std::span<const MemoryView> operands;  ///< Only to be read.
  MemoryView result;                     ///< The first of `results`, if there is one.
  /// For a function on CUDA, the `CUstream` to launch on, whose context is current.
  void* cuda_stream = nullptr;
  std::span<const MemoryView> results{};  ///< Every element must be written.
  std::span<const Attribute> attributes{};

  /// The attribute of this name. Throws unless it is a `T`: bool, int64_t, double, string or vector<int64_t>.
  template <class T>
  const T& attribute(std::string_view name) const {
    return tarry::attribute<T>(attributes, name);
  }
};

/// Runs during a flush, on the flushing thread, so it must not use tensors or streams. Several streams may
/// call it at once. What it throws is thrown at each read of its results.
using CustomFunction = std::function<void(const CustomCall&)>;

/// CUDA C++ that Tarry compiles and caches. The kernel is `extern "C"`, and takes a pointer to each operand,
/// a pointer to each result, and then a `long long` for each of `Launch::arguments`.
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

struct TensorType {
  Shape shape;
  DType dtype;
};

struct CallOptions {
  std::vector<Attribute> attributes{};
  /// With one, the call runs exactly once and in its turn, whatever becomes of its results.
  std::optional<Effect> effect{};
};

/// The caller's own code as a recorded op. It is a kernel of its own, has no gradient, and without an effect
/// runs only if a result is needed. Make each one once: plans refer to it, so it is kept until the process
/// ends.
class TARRY_API CustomOp {
 public:
  /// Leave a function empty if the op does not run on that device.
  CustomOp(std::string name, CustomFunction cpu, std::variant<CustomFunction, CudaKernel> cuda = {});

  /// There is at least one operand, and they are on one device.
  Tensor operator()(List<Tensor> operands, const Shape& shape, DType dtype, CallSite site = CallSite()) const;

  /// One run that gives a tensor for each of `results`. There may be any number of operands and of results,
  /// and any may be empty. With no operand it runs on the default device.
  std::vector<Tensor> call(List<Tensor> operands, List<TensorType> results, CallOptions options = {},
                           CallSite site = CallSite()) const;

 private:
  class Definition;
  const Definition* definition_;
};

}  // namespace tarry
