#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "streams/node.h"
#include "tarry/capture_caller.h"

// The tensors that a captured function reads from outside. They are inputs, at their value at each call.

namespace tarry {

/// Notes the handles that this thread reads, but for those to the ops that it is recording on `queue`.
class Watch::Reads {
 public:
  struct Read {
    Ref watch;
    Tensor value;  ///< When it was first read.
    const TapeEntry* tape;
  };

  explicit Reads(const Queue& queue);
  ~Reads() { stop(); }
  Reads(const Reads&) = delete;
  Reads& operator=(const Reads&) = delete;

  static Reads* current() { return current_; }
  void note(const Tensor& handle) noexcept;
  void stop() noexcept;

  std::vector<Read> handles;
  std::unordered_set<const Node*> read_back;  ///< Tensors whose elements the function looked at.
  bool is_complete = true;                    ///< Unless memory ran out.

 private:
  static constinit inline thread_local Reads* current_ = nullptr;
  const Queue& queue_;
  std::unordered_set<const Watch*> seen_;
};

/// What a recording relies on of the tensors outside. It keeps none of them alive.
class Surroundings {
 public:
  /// Takes the trace's inputs, and then the handles that were read and have outlived the function, but for
  /// the placeholders and the results. Their values become `caller.outside`. Gives an obstacle, or nothing.
  std::string adopt(Watch::Reads& reads, const Trace& trace, std::span<const Tensor> placeholders,
                    Caller& caller);
  /// Says that kernels read one of them, which is computed, and so rely on its strides.
  void rely_on_layout(std::size_t place, const Node& node);

  /// Appends to `caller.outside` the tensors that the caller does not find itself, and tells whether the
  /// recording fits them all. It computes those that kernels read.
  bool gather(Caller& caller) const;

 private:
  struct Followed {
    Watch::Ref watch;  ///< Null if the caller finds it.
    bool defined = false;
    bool requires_grad = false;
    DType dtype{};
    Device device{};
    Shape shape{};
    std::optional<Shape> strides{};  ///< If kernels read it.

    bool fits(const Tensor& value) const;
  };

  std::vector<Followed> followed_;
  /// Pairs of inputs that had one value, which the graph reads only once.
  std::vector<std::pair<std::size_t, std::size_t>> twins_;
};

/// Puts a replay's inputs in memory, together. Throws if one of them has failed.
void store_inputs(std::span<const Tensor> tensors);

}  // namespace tarry
