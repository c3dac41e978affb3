#include "tarry/dlpack.h"

#include <algorithm>
#include <memory>

#include <cxxabi.h>
#include <unistd.h>

#include "graph/fail.h"
#include "io/dlpack_abi.h"
#include "io/exports.h"

namespace tarry {
namespace {

dlpack::TypeCode code_of(DType dtype) {
  switch (dtype) {
    case DType::Bool: return dlpack::kBool;
    case DType::BFloat16: return dlpack::kBFloat;
    case DType::Float8E4M3FN: return dlpack::kFloat8E4M3FN;
    case DType::Float8E4M3FNUZ: return dlpack::kFloat8E4M3FNUZ;
    case DType::Float8E5M2: return dlpack::kFloat8E5M2;
    case DType::Float8E5M2FNUZ: return dlpack::kFloat8E5M2FNUZ;
    case DType::Float8E8M0FNU: return dlpack::kFloat8E8M0FNU;
    default: return is_float(dtype) ? dlpack::kFloat : is_signed(dtype) ? dlpack::kInt : dlpack::kUInt;
  }
}

/// None for a dtype of fewer than 8 bits, whose elements DLPack packs.
std::optional<dlpack::Type> type_of(DType dtype) {
  const int bits = traits_of(dtype).bits;
  if (bits < 8) return std::nullopt;
  return dlpack::Type{code_of(dtype), static_cast<std::uint8_t>(bits), 1};
}

DType dtype_from(dlpack::Type type, const CallSite& site) {
  if (const auto known = find_dtype([&](DType dtype) { return type_of(dtype) == type; })) return *known;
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

Tensor import_array(const dlpack::Array& array, std::shared_ptr<void> owner, bool copied,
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
  if (copied) return copy_from(memory, site);
  return borrow(memory, [owner = std::move(owner)]() mutable { owner.reset(); }, site);
}

/// One allocation for a DLPack tensor and all that it points to.
template <class Managed>
struct Package {
  Managed managed;
  ExportedMemory memory;
};

template <class Managed>
Managed* export_array(const Tensor& tensor, std::optional<bool> copy, std::optional<void*> cuda_stream,
                      const CallSite& site) {
  constexpr bool kHasFlags = std::same_as<Managed, dlpack::Versioned>;
  Export outgoing(tensor, site);
  const std::optional<dlpack::Type> type = type_of(tensor.dtype());
  if (!type) fail(site, ErrorKind::Type, "{} has fewer than 8 bits; convert it with astype", tensor.dtype());
  const bool is_safe_to_write = outgoing.is_exclusive() && !outgoing.is_constant();
  const bool reversed =
      std::ranges::any_of(outgoing.strides(), [](std::int64_t stride) { return stride < 0; });
  const bool copied = copy.value_or(reversed || !is_safe_to_write);
  const bool writable = copied || is_safe_to_write;
  if (!writable && !kHasFlags) {
    fail(site, ErrorKind::Value,
         "memory that is read-only or shared with other tensors needs DLPack 1.0 or a copy");
  }
  if (copied) outgoing.copy();

  auto* const result = new Package<Managed>{
      {}, outgoing.finish(writable ? Export::Writes::Allowed : Export::Writes::Forbidden, cuda_stream)};
  auto& [managed, memory] = *result;
  managed.array = {memory.data,          to_dlpack_device(memory.device), memory.shape.rank(), *type,
                   memory.shape.begin(), memory.strides.begin(),
                   /*byte_offset=*/0};
  managed.context = result;
  managed.deleter = [](Managed* self) { delete static_cast<Package<Managed>*>(self->context); };
  if constexpr (kHasFlags) {
    managed.major = dlpack::kMajorVersion;
    if (!writable) managed.flags |= dlpack::kReadOnly;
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
  return import_array(owner->array, owner, copy.value_or(true), site);
}

Tensor from_dlpack(DLManagedTensor* managed, std::optional<bool> copy, CallSite site) {
  site = site.named("from_dlpack");
  const auto owner = take_over<dlpack::Legacy>(managed, site);
  return import_array(owner->array, owner, copy.value_or(true), site);
}

DLManagedTensorVersioned* to_dlpack(const Tensor& tensor, std::optional<bool> copy, CallSite site) {
  return to_dlpack(tensor, copy, std::nullopt, site);
}

DLManagedTensor* to_legacy_dlpack(const Tensor& tensor, std::optional<bool> copy, CallSite site) {
  return to_legacy_dlpack(tensor, copy, std::nullopt, site);
}

DLManagedTensorVersioned* to_dlpack(const Tensor& tensor, std::optional<bool> copy,
                                    std::optional<void*> cuda_stream, CallSite site) {
  return reinterpret_cast<DLManagedTensorVersioned*>(
      export_array<dlpack::Versioned>(tensor, copy, cuda_stream, site.named("to_dlpack")));
}

DLManagedTensor* to_legacy_dlpack(const Tensor& tensor, std::optional<bool> copy,
                                  std::optional<void*> cuda_stream, CallSite site) {
  return reinterpret_cast<DLManagedTensor*>(
      export_array<dlpack::Legacy>(tensor, copy, cuda_stream, site.named("to_dlpack")));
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
