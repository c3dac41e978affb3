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

class Recordings;
template <class Function>
class Captured;

namespace inspect {
struct Analysis;
class Lines;
}  // namespace inspect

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
  /// Each kernel's loop program follows it, with its strategy, its layouts, and why it is not faster.
  bool loops = false;
};

/// Graphs, the kernels that they become, and the reason for each boundary between those. It holds no tensor.
class TARRY_API Report {
 public:
  /// Gives the text of a line of the user's program, or nothing.
  using LineReader = std::function<std::string(const std::string& file, int line)>;

  /// For the library's own use.
  explicit Report(std::vector<inspect::Analysis> graphs, std::shared_ptr<const inspect::Lines> lines = {},
                  std::string preface = {});

  std::string text(const TextOptions& options = {}) const;
  /// `graphs`, `ops`, `kernels`, `boundaries` and `repeats`, one to a line, and the same for the same
  /// program.
  std::string json() const;
  /// For Graphviz, with a box round each kernel's ops.
  std::string dot() const;
  /// One page that needs no other file and no network. By default it quotes lines from their files.
  std::string html(const LineReader& read_line = {}) const;
  /// Writes a .txt, .json, .dot or .html file.
  void save(const std::string& path, const LineReader& read_line = {}) const;

  /// Why two ops are in different kernels, or that they are not. Each is named by its number, as in "%12", or
  /// by words that it must all match: a call ("softmax"), a line ("model.py:12"), or part of a scope. Where
  /// many match, it takes the two that are closest.
  std::string why_split(std::string_view first, std::string_view second) const;

 private:
  std::shared_ptr<const std::vector<inspect::Analysis>> graphs_;
  std::shared_ptr<const inspect::Lines> lines_;  ///< Those that a trace came with.
  std::string preface_;                          ///< What its text says first, of a captured function.
};

/// What `eval` would do for these tensors, without running or compiling anything. `target` is a device, or an
/// architecture such as "cuda:sm_90", which needs no GPU. By default it is the tensors' own device.
TARRY_API Report explain(std::span<const Tensor> tensors, std::string_view target = {});
/// What `stream.synchronize()` would do.
TARRY_API Report explain(const Stream& stream, std::string_view target = {});
/// The same for every stream.
TARRY_API Report explain(std::string_view target = {});

/// Whether a captured function is replayed, and if not, why.
TARRY_API Report explain(const Recordings& recordings);
template <class Function>
Report explain(const Captured<Function>& captured) {
  return explain(captured.recordings());
}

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
