#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tarry/stream.h"
#include "tarry/tensor.h"

namespace tarry {

namespace inspect {
struct Analysis;
}

/// While it lives, the ops that this thread records carry `name` in every report. Scopes nest, as in
/// "layer 3/attention". They change neither plans nor kernels.
class TARRY_API NameScope {
 public:
  explicit NameScope(std::string_view name);
  ~NameScope();
  NameScope(const NameScope&) = delete;
  NameScope& operator=(const NameScope&) = delete;

 private:
  std::uint32_t outer_;
};

struct TextOptions {
  bool fold = true;      ///< Kernels that repeat those before them, as layers do, take one line.
  bool sources = false;  ///< Each distinct kernel's LLVM IR or CUDA C++ follows.
};

/// Graphs, the kernels that they become, and the reason for each boundary between those. It holds no tensor.
class TARRY_API Report {
 public:
  /// Gives the text of a line of the user's program, or nothing.
  using LineReader = std::function<std::string(const std::string& file, int line)>;

  explicit Report(std::vector<inspect::Analysis> graphs);

  std::string text(const TextOptions& options = {}) const;

 private:
  std::shared_ptr<const std::vector<inspect::Analysis>> graphs_;
};

/// What `eval` would do for these tensors, without running or compiling anything. `target` is a device, or an
/// architecture such as "cuda:sm_90", which needs no GPU. By default it is the tensors' own device.
TARRY_API Report explain(std::span<const Tensor> tensors, std::string_view target = {});
/// What `stream.synchronize()` would do.
TARRY_API Report explain(const Stream& stream, std::string_view target = {});
/// The same for every stream.
TARRY_API Report explain(std::string_view target = {});

/// `explain(a, b)`, or `explain(a, b, "cuda:sm_90")`.
template <class... Rest>
Report explain(const Tensor& first, const Rest&... rest) {
  std::vector<Tensor> tensors{first};
  std::string_view target;
  [[maybe_unused]] const auto take = [&]<class Argument>(const Argument& argument) {
    if constexpr (std::same_as<Argument, Tensor>) {
      tensors.push_back(argument);
    } else {
      target = argument;
    }
  };
  (take(rest), ...);
  return explain(tensors, target);
}

}  // namespace tarry
