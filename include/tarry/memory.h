#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "tarry/tensor.h"

// Tensors over the caller's memory, and the memory behind tensors.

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

/// A tensor over the caller's memory, which must be aligned to its elements. On a GPU, its readers follow the
/// work given so far to this thread's stream.
///
/// Tarry never writes it. An op reads it when the op runs, and `copy` and `snapshot` read it at the call.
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
/// export `contiguous(x)` for row-major order. A tensor that requires gradients is refused, but in `no_grad`.
///
/// Unless the result is `constant` you may write to it, and that changes no tensor but this one. So it is a
/// copy if another handle, a view or a pending op shares the memory, and while it lives each op on this
/// tensor takes a snapshot.
TARRY_API ExportedMemory export_memory(const Tensor& tensor, CallSite site = CallSite());

/// As `export_memory`, for a caller that only reads. Nothing is copied, now or later.
TARRY_API ExportedMemory export_read_only(const Tensor& tensor, CallSite site = CallSite());

/// The same value, in memory that no other tensor shares. After `x = unshared(x)`, a write through an export
/// of `x` is sure to reach it. A tensor over borrowed memory stays there.
TARRY_API Tensor unshared(const Tensor& tensor, CallSite site = CallSite());

/// Who else may write the memory that a tensor lies in, or is a view of.
enum class Sharing : std::uint8_t { None, Borrowed, Exported };
TARRY_API Sharing sharing(const Tensor& tensor);

/// The value that the tensor has now, whatever is later written to borrowed or exported memory. It is the
/// tensor itself, still pending, if it rests on no such memory.
TARRY_API Tensor snapshot(Tensor tensor, CallSite site = CallSite());

}  // namespace tarry
