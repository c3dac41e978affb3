#pragma once

#include <functional>
#include <mutex>
#include <variant>
#include <vector>

#include "ops/call.h"
#include "tarry/gradients.h"

// The gradient tape, for reverse-mode differentiation. Each op on a tensor that requires gradients leaves an
// `AutogradNode` with the op's VJP: its vector-Jacobian product, which maps the gradient of the result to
// that of an input. For `y = a * b`, the VJP for `a` is `grad * b`.
//
// A tensor owns its node, and a node owns those of its inputs, so dropping a forward pass frees its tape.
// Only a leaf's sum ever changes, so threads share the rest without locks.

namespace tarry {

/// A VJP's arguments. It returns the gradient for input number `input`, given `grad` for the result.
struct Flow {
  const Tensor& grad;
  const Tensor& result;  ///< Defined if the VJP was attached with `Keep::Result`.
  int input;
};

/// What it returns is then summed or broadcast to the input's shape, and cast to its `gradient_dtype`. A VJP
/// is made of ordinary tensor calls, so it can be differentiated in turn. It must not capture the result,
/// which would then own itself: use `Keep::Result`.
using Vjp = std::function<Tensor(const Flow&)>;

class GradientSum;
/// A VJP that adds to its inputs' gradients itself, so that the gradient of `x[t]` touches only one row of
/// that of `x`. It may consume `own`, the result's gradient. An input whose gradient is not wanted has a null
/// sum.
using AccumulatingVjp = std::function<void(GradientSum& own, List<GradientSum*> sums)>;

enum class Keep : bool { Nothing, Result };

class AutogradNode : public TapeEntry {
 public:
  static AutogradNode* of(const Tensor& x) { return static_cast<AutogradNode*>(Handle::tape(x)); }

  /// An input that requires gradients. It holds the input's node, and not its value.
  struct Edge {
    AutogradNode* source;
    int input;
    DType dtype;
    Shape shape;
  };

  ~AutogradNode() override {
    for (const Edge& edge : edges) edge.source->release();
  }
  bool is_leaf() const { return time == 0; }

  /// A Lamport clock: later than each input's, and than all earlier nodes of its thread. A leaf's is 0.
  std::int64_t time = 0;
  int arity = 0;
  int writes = 0;  ///< How many writes in a row made this version of the tensor.
  std::vector<Edge> edges;
  std::variant<Vjp, AccumulatingVjp> vjp;
  Tensor result;  ///< Detached, or the node would own itself.
  CallSite site;
};

class Leaf final : public AutogradNode {
 public:
  void add(const Tensor& grad);

  /// Nothing is recorded or dropped under it: either may wait for a stream, and so give up Python's GIL.
  std::mutex mutex;
  Tensor sum;
  Tensor unrounded_sum;  ///< In float32, for a 16-bit leaf that has had several passes.
};

/// A storage-only float is too coarse for a gradient, most of which it would round to 0.
constexpr DType gradient_dtype(DType dtype) { return is_storage_only(dtype) ? DType::Float32 : dtype; }

/// Whether an op on these inputs goes on the tape.
bool tracks(const std::same_as<Tensor> auto&... inputs) {
  return (inputs.requires_grad() || ...) && grad_enabled();
}

/// The result of an op that is the identity: `x` itself, but detached inside `no_grad`.
inline Tensor unchanged(const Tensor& x) { return tracks(x) ? x : Handle::share(Handle::node(x)); }

/// Gives `result` a new autograd node, in place of any that it has. Null inputs stand for numbers.
void attach(Tensor& result, List<const Tensor*> inputs, std::variant<Vjp, AccumulatingVjp> vjp,
            Keep keep = Keep::Nothing);

/// Gives a composite a custom VJP. The caller computes `result` from detached inputs.
template <class Function>
Tensor with_gradient(Tensor result, List<const Tensor*> inputs, Function vjp, Keep keep = Keep::Nothing) {
  if (std::ranges::any_of(inputs, &Tensor::requires_grad) && is_float(result.dtype()) && grad_enabled()) {
    attach(result, inputs, std::move(vjp), keep);
  }
  return result;
}

/// The VJP of the identity, and so of casts, broadcasts and sums.
inline Tensor pass_gradient(const Flow& flow) { return flow.grad; }

}  // namespace tarry
