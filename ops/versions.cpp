// How a write gives a handle its next version.

#include "ops/composing.h"
#include "streams/index_checks.h"
#include "tarry/aliasing.h"

namespace tarry {
namespace {

void require_writable(const Tensor& x) {
  if (Handle::is_parameter(x) && grad_enabled()) {
    reject(ErrorKind::Value,
           "a leaf that requires gradients can be written only inside no_grad, or it would stop being one");
  }
}

/// Where gradients are off, a write is not seen by them: the new version takes the place of the old, as in
/// PyTorch. If it has another shape, dtype or device, a leaf's is a new leaf, and any other has no gradient.
void inherit_tape(const Tensor& x, Tensor& version) {
  if (!x.requires_grad() || grad_enabled()) return;
  if (version.shape() == x.shape() && version.dtype() == x.dtype() && version.device() == x.device()) {
    Handle::set_tape(version, Handle::tape(x));
  } else {
    Handle::set_tape(version,
                     AutogradNode::of(x)->is_leaf() && is_float(version.dtype()) ? new Leaf : nullptr);
  }
  if (Handle::is_parameter(x) && version.requires_grad()) Handle::make_parameter(version);
}

}  // namespace

Tensor& rebind(Tensor& x, Tensor version) {
  require_writable(x);
  check_before_write(version);
  inherit_tape(x, version);
  return x = std::move(version);
}

void exchange_version(Tensor& tensor, Tensor& version, CallSite site) {
  const Call call(site, "assign", tensor, version);
  require_writable(tensor);
  inherit_tape(tensor, version);
  std::swap(tensor, version);
}

}  // namespace tarry
