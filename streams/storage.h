#pragma once

#include <functional>
#include <span>

#include "streams/node.h"

// The ways between tensors and memory. None of them knows of gradients.

namespace tarry {

/// A computed tensor over memory that is aligned to its elements. Strides of rank 0 stand for dense ones.
Tensor from_storage(Storage storage, const Shape& shape, DType dtype, Device device, const CallSite& site);
/// Makes a computed tensor, which no other thread can see, a failed one.
void mark_failed(const Tensor& tensor, std::shared_ptr<const Error> error);

/// A computed tensor with a copy of `bytes`, which hold its elements in row-major order.
Tensor from_host(std::span<const std::byte> bytes, const Shape& shape, DType dtype, Device device,
                 const CallSite& site);

/// The same on the CPU, where `fill` writes the elements if there are any. It must not use tensors.
Tensor from_host(const Shape& shape, DType dtype, const CallSite& site,
                 const std::function<void(std::byte*)>& fill);

/// Submits the work for the tensor, and throws its failure if it has one. The result lives as long as the
/// tensor. On the CPU the memory can be read at once; elsewhere, acquire it on a stream first.
const Storage& storage_of(const Tensor& tensor, const CallSite& site);

/// A copy of the tensor on another device.
Tensor transfer(const Tensor& tensor, Device device, const CallSite& site);

}  // namespace tarry
