#pragma once

#include <cstdint>
#include <optional>

#include "tarry/tensor.h"

// As in <dlpack/dlpack.h>, which may be included too, and need not be.
struct DLManagedTensorVersioned;
struct DLManagedTensor;

namespace tarry {

/// Takes over a DLPack tensor, even if it throws. The data is copied at the call, unless `copy` is false:
/// then it is borrowed, as by `borrow`.
TARRY_API Tensor from_dlpack(DLManagedTensorVersioned* managed, std::optional<bool> copy = {},
                             CallSite site = CallSite());
TARRY_API Tensor from_dlpack(DLManagedTensor* managed, std::optional<bool> copy = {},
                             CallSite site = CallSite());

/// Exports as `export_memory` does, and waits, so that the result is safe on any stream. By default it also
/// copies constant memory, since some libraries write whatever they are told, and a tensor with a negative
/// stride, which few take. If `copy` is false, memory that is constant or shared is marked read-only instead.
TARRY_API DLManagedTensorVersioned* to_dlpack(const Tensor& tensor, std::optional<bool> copy = {},
                                              CallSite site = CallSite());
/// For consumers from before DLPack 1.0, which cannot be told that memory is read-only.
TARRY_API DLManagedTensor* to_legacy_dlpack(const Tensor& tensor, std::optional<bool> copy = {},
                                            CallSite site = CallSite());

/// For a consumer that names its `cudaStream_t`. That stream waits for the tensor, and this thread does not.
TARRY_API DLManagedTensorVersioned* to_dlpack(const Tensor& tensor, std::optional<bool> copy,
                                              std::optional<void*> cuda_stream, CallSite site = CallSite());
TARRY_API DLManagedTensor* to_legacy_dlpack(const Tensor& tensor, std::optional<bool> copy,
                                            std::optional<void*> cuda_stream, CallSite site = CallSite());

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
