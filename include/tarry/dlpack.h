#pragma once

#include <cstdint>
#include <optional>

#include "tarry/tensor.h"

// As in <dlpack/dlpack.h>, which may be included too, and need not be.
struct DLManagedTensorVersioned;
struct DLManagedTensor;

namespace tarry {

/// Takes over a DLPack tensor, even if it throws, and borrows its memory. `copy` is the array API's: true
/// always copies, false never does, and by default only memory that is not aligned is copied.
TARRY_API Tensor from_dlpack(DLManagedTensorVersioned* managed, std::optional<bool> copy = {},
                             CallSite site = CallSite());
TARRY_API Tensor from_dlpack(DLManagedTensor* managed, std::optional<bool> copy = {},
                             CallSite site = CallSite());

/// Computes the tensor and waits, so that the result is safe on any stream. By default it copies only a
/// tensor with a negative stride, which few libraries take.
TARRY_API DLManagedTensorVersioned* to_dlpack(const Tensor& tensor, std::optional<bool> copy = {},
                                              CallSite site = CallSite());
/// For consumers from before DLPack 1.0. They cannot be told that memory is read-only, so such memory is
/// copied.
TARRY_API DLManagedTensor* to_legacy_dlpack(const Tensor& tensor, std::optional<bool> copy = {},
                                            CallSite site = CallSite());

/// Calls the deleter of a DLPack tensor that no consumer took.
TARRY_API void release_dlpack(DLManagedTensorVersioned* managed) noexcept;
TARRY_API void release_dlpack(DLManagedTensor* managed) noexcept;

/// DLPack's `DLDevice`.
struct DLPackDevice {
  std::int32_t type;
  std::int32_t id;
};
TARRY_API DLPackDevice to_dlpack_device(Device device);
TARRY_API Device from_dlpack_device(DLPackDevice device, CallSite site = CallSite());

}  // namespace tarry
