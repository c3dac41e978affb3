#include "tarry/dlpack.h"

#include <algorithm>
#include <memory>

#include <cxxabi.h>
#include <unistd.h>

#include "graph/fail.h"
#include "io/byte_size.h"
#include "io/dlpack_abi.h"
#include "streams/record.h"
#include "streams/storage.h"
#include "tarry/memory.h"

namespace tarry {
namespace {

dlpack::Type type_of(DType dtype) {
  const dlpack::TypeCode code = dtype == DType::Bool       ? dlpack::kBool
                                : dtype == DType::BFloat16 ? dlpack::kBFloat
                                : is_float(dtype)          ? dlpack::kFloat
                                : is_signed(dtype)         ? dlpack::kInt
                                                           : dlpack::kUInt;
  return {code, static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

DType dtype_from(dlpack::Type type, const CallSite& site) {
  for (int index = 0; index < kDTypeCount; ++index) {
    if (type_of(static_cast<DType>(index)) == type) return static_cast<DType>(index);
  }
  fail(site, ErrorKind::Type, "no dtype has DLPack's type code {} with {} bits and {} lanes", type.code,
       type.bits, type.lanes);
}

/// A deleter of Python's takes the GIL, and an exiting Python ends such a thread by unwinding it. Through a
/// destructor that would abort the process, so the thread sleeps instead.
template <class Managed>
void call_deleter(Managed* managed) noexcept {
  try {
    if (managed != nullptr && managed->deleter != nullptr) managed->deleter(managed);
  } catch (const abi::__forced_unwind&) {
    for (;;) pause();
  }
}

template <class Managed>
std::shared_ptr<Managed> take_over(void* managed, const CallSite& site) {
  if (managed == nullptr) fail(site, ErrorKind::Value, "the DLPack tensor is null");
  return {static_cast<Managed*>(managed), call_deleter<Managed>};
}

Tensor import_array(const dlpack::Array& array, std::shared_ptr<void> owner, std::optional<bool> copy,
                    const CallSite& site) {
  if (array.rank < 0 || array.rank > kMaxRank) {
    fail(site, ErrorKind::Value, "a tensor has 0 to {} dimensions, not {}", kMaxRank, array.rank);
  }
  // DLPack's read-only flag binds the consumer alone, so the memory is never taken for constant.
  const MemoryView memory{
      .data = static_cast<std::byte*>(array.data) + array.byte_offset,
      .dtype = dtype_from(array.type, site),
      .shape = Shape(std::span(array.shape, array.rank)),
      .strides = Shape(std::span(array.strides, array.strides != nullptr ? array.rank : 0)),
      .device = from_dlpack_device(array.device, site)};
  if (copy.value_or(!is_aligned(memory.data, memory.dtype))) return copy_from(memory, site);
  return borrow(memory, [owner = std::move(owner)]() mutable { owner.reset(); }, site);
}

/// One allocation for a DLPack tensor and all that it points to.
template <class Managed>
struct Export {
  Managed managed;
  ExportedMemory memory;
};

template <class Managed>
Managed* export_array(const Tensor& tensor, std::optional<bool> copy, const CallSite& site) {
  constexpr bool kHasFlags = std::same_as<Managed, dlpack::Versioned>;
  const Storage& storage = storage_of(tensor, site);
  const bool read_only = storage.buffer && storage.buffer->access == Access::ReadOnly;
  if (read_only && !kHasFlags && copy == false) {
    fail(site, ErrorKind::Value, "read-only memory needs DLPack 1.0 or a copy");
  }
  const bool reversed = std::ranges::any_of(storage.strides, [](std::int64_t stride) { return stride < 0; });
  const bool copied = copy.value_or(reversed || (read_only && !kHasFlags));

  auto* const result =
      new Export<Managed>{{}, export_memory(copied ? record_copy(tensor, site) : tensor, site)};
  auto& [managed, memory] = *result;
  managed.array = {memory.data,          to_dlpack_device(memory.device),
                   memory.shape.rank(),  type_of(memory.dtype),
                   memory.shape.begin(), memory.strides.begin(),
                   /*byte_offset=*/0};
  managed.context = result;
  managed.deleter = [](Managed* self) { delete static_cast<Export<Managed>*>(self->context); };
  if constexpr (kHasFlags) {
    managed.major = dlpack::kMajorVersion;
    if (memory.constant) managed.flags |= dlpack::kReadOnly;
    if (copied) managed.flags |= dlpack::kCopied;
  }
  return &managed;
}

}  // namespace

Tensor from_dlpack(DLManagedTensorVersioned* managed, std::optional<bool> copy, CallSite site) {
  site = site.named("from_dlpack");
  const auto owner = take_over<dlpack::Versioned>(managed, site);
  if (owner->major != dlpack::kMajorVersion) {
    fail(site, ErrorKind::Value, "the tensor is of DLPack {}.{}, not 1.x", owner->major, owner->minor);
  }
  if (copy == true && (owner->flags & dlpack::kCopied) != 0) copy.reset();
  return import_array(owner->array, owner, copy, site);
}

Tensor from_dlpack(DLManagedTensor* managed, std::optional<bool> copy, CallSite site) {
  site = site.named("from_dlpack");
  const auto owner = take_over<dlpack::Legacy>(managed, site);
  return import_array(owner->array, owner, copy, site);
}

DLManagedTensorVersioned* to_dlpack(const Tensor& tensor, std::optional<bool> copy, CallSite site) {
  return reinterpret_cast<DLManagedTensorVersioned*>(
      export_array<dlpack::Versioned>(tensor, copy, site.named("to_dlpack")));
}

DLManagedTensor* to_legacy_dlpack(const Tensor& tensor, std::optional<bool> copy, CallSite site) {
  return reinterpret_cast<DLManagedTensor*>(
      export_array<dlpack::Legacy>(tensor, copy, site.named("to_dlpack")));
}

void release_dlpack(DLManagedTensorVersioned* managed) noexcept {
  call_deleter(reinterpret_cast<dlpack::Versioned*>(managed));
}

void release_dlpack(DLManagedTensor* managed) noexcept {
  call_deleter(reinterpret_cast<dlpack::Legacy*>(managed));
}

DLPackDevice to_dlpack_device(Device device) {
  return {device.kind == DeviceKind::Cpu ? dlpack::kCpu : dlpack::kCuda, device.index};
}

Device from_dlpack_device(DLPackDevice device, CallSite site) {
  if (device.type == dlpack::kCpu || device.type == dlpack::kCudaHost) return Device::cpu();
  if (device.type == dlpack::kCuda || device.type == dlpack::kCudaManaged) return Device::cuda(device.id);
  fail(site.named("from_dlpack"), ErrorKind::Device, "DLPack's device type {} is neither the CPU nor CUDA",
       device.type);
}

}  // namespace tarry
