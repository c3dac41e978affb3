// The members of Tensor that are ops.

#include "ops/composing.h"
#include "streams/storage.h"
#include "tarry/indexing.h"

namespace tarry {

Tensor Tensor::operator[](const Subscript& subscript) const {
  return slice(*this, subscript, subscript.site());
}

Tensor Tensor::mT(CallSite site) const { return matrix_transpose(*this, site); }

Tensor Tensor::to_device(Device target, CallSite site) const {
  const Call call(site, "to_device", *this);
  if (target == device()) return unchanged(*this);
  return with_gradient(transfer(*this, target, Call::site()), {this},
                       [source = device()](const Flow& flow) { return flow.grad.to_device(source); });
}

Tensor& Tensor::assign(const Tensor& value, CallSite site) & {
  const Call call(site, "assign", *this, value);
  const auto kind = [](DType of) { return is_float(of) ? 2 : is_integer(of) ? 1 : 0; };
  if (kind(value.dtype()) > kind(dtype())) {
    reject(ErrorKind::Type, "a tensor of {} cannot take a value of {}", dtype(), value.dtype());
  }
  if (value.device() != device()) {
    reject(ErrorKind::Device, "a tensor on {} cannot take a value on {}", device(), value.device());
  }
  const bool fits = value.shape() == shape() && value.dtype() == dtype();
  return rebind(*this, fits ? unchanged(value) : astype(broadcast_to(value, shape()), dtype()));
}

Tensor& Tensor::reshape_in_place(const Shape& shape, CallSite site) & {
  const Call call(site, "reshape", *this);
  return rebind(*this, reshape(*this, shape, site));
}

Tensor& Tensor::broadcast_in_place(const Shape& shape, CallSite site) & {
  const Call call(site, "broadcast_to", *this);
  return rebind(*this, broadcast_to(*this, shape, site));
}

Tensor& Tensor::astype_in_place(DType dtype, CallSite site) & {
  const Call call(site, "astype", *this);
  return rebind(*this, astype(*this, dtype, site));
}

Tensor& Tensor::to_device_in_place(Device device, CallSite site) & {
  const Call call(site, "to_device", *this);
  return rebind(*this, to_device(device, site));
}

}  // namespace tarry
