#pragma once

#include <functional>
#include <mutex>
#include <vector>

#include "ops/call.h"
#include "tarry/gradients.h"

// The gradient tape. A tensor that requires gradients owns a `Derivation`, which owns those of its inputs, so
// a forward pass that is dropped takes its tape along. Only a leaf's sum ever changes, so threads share the
// rest freely.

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
using Rule = std::function<Tensor(const Flow&)>;
enum class Keep : bool { Nothing, Result };

class Derivation : public TapeEntry {
 public:
  static Derivation* of(const Tensor& x) { return static_cast<Derivation*>(Handle::tape(x)); }

  /// An input that requires gradients. It holds the input's derivation, and not its value.
  struct Edge {
    Derivation* source;
    int input;
    DType dtype;
    Shape shape;
  };

  ~Derivation() override {
    for (const Edge& edge : edges) edge.source->release();
  }
  bool is_leaf() const { return depth == 0; }

  /// Greater than that of any input, and of any op that this thread noted earlier. Going back by depth thus
  /// adds each step's term to a weight's gradient at that step, and not all of them at the end.
  std::int64_t depth = 0;
  std::vector<Edge> edges;
  Rule rule;
  Tensor result;  ///< Without its derivation.
  CallSite site;
};

class Leaf final : public Derivation {
 public:
  std::mutex mutex;
  Tensor sum;
};

/// Whether an op on these inputs is to be noted.
bool tracks(const std::same_as<Tensor> auto&... inputs) {
  return (inputs.requires_grad() || ...) && grad_enabled();
}

/// The result of an op that had nothing to do.
inline Tensor unchanged(const Tensor& x) { return tracks(x) ? x : Handle::share(Handle::node(x)); }

/// Gives `result` a derivation in place of any that it has. Null inputs stand for numbers.
void attach(Tensor& result, List<const Tensor*> inputs, Rule rule, Keep keep = Keep::Nothing);

/// For a composite that brings its own rule. It computes `result` from detached inputs.
template <class Function>
Tensor with_gradient(Tensor result, List<const Tensor*> inputs, Function rule, Keep keep = Keep::Nothing) {
  if (std::ranges::any_of(inputs, &Tensor::requires_grad) && is_float(result.dtype()) && grad_enabled()) {
    attach(result, inputs, std::move(rule), keep);
  }
  return result;
}

/// The rule of an op that leaves values as they are.
inline Tensor pass_gradient(const Flow& flow) { return flow.grad; }

}  // namespace tarry
