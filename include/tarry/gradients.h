#pragma once

#include <functional>
#include <vector>

#include "tarry/list.h"
#include "tarry/tensor.h"

// Reverse-mode gradients. The backward pass is recorded like any other work, and so fuses. See also
// `Tensor::set_requires_grad` and `Tensor::backward`.

namespace tarry {

/// Whether this thread's ops are noted for gradients.
TARRY_API bool grad_enabled();
TARRY_API void set_grad_enabled(bool enabled);

/// While it lives, this thread's ops are not noted for gradients.
class no_grad {
 public:
  no_grad() { set_grad_enabled(false); }
  ~no_grad() { set_grad_enabled(outer_); }
  no_grad(const no_grad&) = delete;
  no_grad& operator=(const no_grad&) = delete;

 private:
  bool outer_ = grad_enabled();
};

/// Whether `backward` gives it a `grad`: it requires gradients, and was computed from nothing that does.
TARRY_API bool is_leaf(const Tensor& x);

/// The same value, through which no gradient flows.
TARRY_API Tensor detach(const Tensor& x, CallSite site = CallSite());

/// The gradient of `y` for each of `inputs`, and zeros for one that it does not depend on. No `grad()`
/// changes. `seed` is the gradient of `y` itself, which only a `y` of one element can do without. With
/// `create_graph` the results can be differentiated in turn.
TARRY_API std::vector<Tensor> gradients(const Tensor& y, List<Tensor> inputs, const Tensor& seed = {},
                                        bool create_graph = false, CallSite site = CallSite());

struct ValueAndGradients {
  Tensor value;
  std::vector<Tensor> gradients;
};
/// Calls a function that gives one element, and differentiates it by each of `arguments`, which need not
/// require gradients. The results require gradients if anything that they depend on does, so calls nest.
TARRY_API ValueAndGradients value_and_grad(const std::function<Tensor(List<Tensor>)>& function,
                                           List<Tensor> arguments, CallSite site = CallSite());

using TensorFunction = std::function<Tensor(const Tensor&)>;
/// The function that gives the gradient of `function`. `grad(grad(f))` is the second derivative.
TARRY_API TensorFunction grad(TensorFunction function, CallSite site = CallSite());

}  // namespace tarry
