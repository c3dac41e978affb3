#pragma once

#include <functional>
#include <memory>

#include "tarry/tensor.h"

// Tensors over the caller's memory, and the memory behind tensors. Neither copies, and neither knows of
// gradients.

namespace tarry {

/// Where an array's elements are.
struct MemoryView {
  void* data = nullptr;  ///< The first element, at an address on `device`.
  DType dtype = DType::Float32;
  Shape shape;
  Shape strides;  ///< In elements, of any sign. Leave it empty for row-major order.
  Device device;
  /// Nobody writes this memory. Tarry may then keep a packed copy of a weight.
  bool constant = false;
};

/// A tensor over the caller's memory, which must be aligned to its elements. Bools must be 0 or 1.
///
/// Tarry never writes it. An op reads it when the op runs, so evaluate the readers before you change it.
/// `release` is called exactly once, on any thread, when nothing can read the memory again; that is at once
/// if this call throws. It must not throw.
TARRY_API Tensor borrow(const MemoryView& memory, std::function<void()> release = {},
                        CallSite site = CallSite());

/// As `borrow`, but the tensor gets a copy, and the memory need not be aligned.
TARRY_API Tensor copy_from(const MemoryView& memory, CallSite site = CallSite());

/// A tensor's memory. It stays valid, and Tarry leaves it as it is, while any copy of `owner` lives.
struct ExportedMemory : MemoryView {
  std::shared_ptr<const void> owner;
};

/// Computes the tensor and waits for it. The strides are always filled in, and may be zero or negative:
/// export `contiguous(x)` for row-major order. A write through the result changes every tensor that shares
/// the memory, and is forbidden if it is `constant`.
TARRY_API ExportedMemory export_memory(const Tensor& tensor, CallSite site = CallSite());

}  // namespace tarry
