#pragma once

#include <functional>
#include <mutex>
#include <variant>
#include <vector>

#include "ops/call.h"
#include "tarry/gradients.h"

// The gradient tape. A tensor that requires gradients owns a `AutogradNode`, which owns those of its inputs,
// so a forward pass that is dropped takes its tape along. Only a leaf's sum ever changes, so threads share
// the rest freely.

namespace tarry {

/// What a rule is asked: the gradient for input number `input`, given `grad` for the result.
struct Flow {
  const Tensor& grad;
  const Tensor& result;  ///< Defined if the rule was attached with `Keep::Result`.
  int input;
};

/// Its answer is then summed or broadcast to the input's shape, and cast to its dtype. Rules are tensor calls
/// on tensors that kept their own derivations, so they can be differentiated in turn. A rule must not capture
/// the result, which would then own itself.
using Vjp = std::function<Tensor(const Flow&)>;

class GradientSum;
/// A rule that adds to all its inputs' sums itself, and may use up the result's. An input whose gradient is
/// not wanted has a null sum.
using AccumulatingVjp = std::function<void(GradientSum& own, List<GradientSum*> sums)>;

enum class Keep : bool { Nothing, Result };

class AutogradNode : public TapeEntry {
 public:
  static AutogradNode* of(const Tensor& x) { return static_cast<AutogradNode*>(Handle::tape(x)); }

  /// An input that requires gradients. It holds the input's derivation, and not its value.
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

  /// A logical clock: later than any input's, and than all that its thread made before. A leaf's is 0.
  std::int64_t time = 0;
  int arity = 0;
  int writes = 0;  ///< How many writes in a row made this version of the tensor.
  std::vector<Edge> edges;
  std::variant<Vjp, AccumulatingVjp> vjp;
  Tensor result;  ///< Without its derivation.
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

/// Whether an op on these inputs is to be noted.
bool tracks(const std::same_as<Tensor> auto&... inputs) {
  return (inputs.requires_grad() || ...) && grad_enabled();
}

/// The result of an op that had nothing to do.
inline Tensor unchanged(const Tensor& x) { return tracks(x) ? x : Handle::share(Handle::node(x)); }

/// Gives `result` a derivation in place of any that it has. Null inputs stand for numbers.
void attach(Tensor& result, List<const Tensor*> inputs, std::variant<Vjp, AccumulatingVjp> vjp,
            Keep keep = Keep::Nothing);

/// For a composite that brings its own rule. It computes `result` from detached inputs.
template <class Function>
Tensor with_gradient(Tensor result, List<const Tensor*> inputs, Function vjp, Keep keep = Keep::Nothing) {
  if (std::ranges::any_of(inputs, &Tensor::requires_grad) && is_float(result.dtype()) && grad_enabled()) {
    attach(result, inputs, std::move(vjp), keep);
  }
  return result;
}

/// The rule of an op that leaves values as they are.
inline Tensor pass_gradient(const Flow& flow) { return flow.grad; }

}  // namespace tarry
