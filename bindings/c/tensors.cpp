// Making tensors, reading them, and files.

#include <mutex>

#include "boundary.h"

using namespace tarry;
using namespace tarry::c;

struct tarry_archive {
  explicit tarry_archive(Archive loaded) : archive(std::move(loaded)) {
    for (const auto& [name, tensor] : archive.tensors) names.push_back(name);
    for (const auto& [name, tensor] : archive.quantized) names.push_back(name);
  }

  const MetadataValue& setting(const char* key) const {
    const auto found = archive.metadata.find(required(key));
    if (found == archive.metadata.end())
      refuse(fmt::format("'{}' has no metadata '{}'", archive.path, key), ErrorKind::File);
    return found->second;
  }

  Archive archive;
  std::vector<std::string> names;
};

void tarry_free(tarry_tensor* x) { delete x; }

tarry_status tarry_share(tarry_out out, tarry_in x) {
  return produce(out, [&]() -> tarry_tensor {
    const Tensor* const held = std::get_if<Tensor>(&required(x)->value);
    if (held != nullptr && sharing(*held) == Sharing::Exported) return {snapshot(*held, kNoSite)};
    return {x->value};
  });
}

tarry_status tarry_float(tarry_out out, double value) {
  return produce(out, [&] { return Scalar(value); });
}

tarry_status tarry_integer(tarry_out out, int64_t value) {
  return produce(out, [&] { return Scalar(value); });
}

tarry_status tarry_from_bytes(tarry_out out, const void* data, size_t bytes, tarry_shape shape,
                              tarry_dtype dtype) {
  return produce(out, [&] {
    const std::span elements(static_cast<const std::byte*>(bytes > 0 ? required(data) : data), bytes);
    return from_bytes(elements, from_c(shape), from_c_dtype(dtype), default_device(), false, kNoSite);
  });
}

tarry_status tarry_borrow(tarry_out out, const tarry_memory* memory, void (*release)(void*), void* user) {
  const auto give_back = [=] {
    if (release != nullptr) release(user);
  };
  bool taken = false;
  const tarry_status status = produce(out, [&] {
    const MemoryView view = from_c(*required(memory));
    taken = true;
    return borrow(view, give_back, kNoSite);
  });
  if (!taken) give_back();
  return status;
}

tarry_status tarry_full(tarry_out out, tarry_shape shape, double value, tarry_dtype dtype) {
  return produce(out,
                 [&] { return full(from_c(shape), value, from_c_dtype(dtype), default_device(), kNoSite); });
}

tarry_status tarry_arange(tarry_out out, int64_t start, int64_t stop, int64_t step, tarry_dtype dtype) {
  return produce(out,
                 [&] { return arange(start, stop, step, from_c_dtype(dtype), default_device(), kNoSite); });
}

tarry_status tarry_describe(tarry_shape* shape, tarry_dtype* dtype, tarry_device* device, tarry_in x) {
  return guarded([&] {
    const QuantizedTensor* const blocks = quantized(x);
    const Tensor& held = blocks != nullptr ? blocks->codes() : tensor(x);
    if (shape != nullptr) *shape = to_c(blocks != nullptr ? blocks->shape() : held.shape());
    if (dtype != nullptr)
      *dtype = static_cast<tarry_dtype>(blocks != nullptr ? DType::Float32 : held.dtype());
    if (device != nullptr) *device = to_c(held.device());
  });
}

tarry_status tarry_read(void* data, size_t bytes, tarry_dtype dtype, tarry_in x) {
  return guarded([&] {
    const std::span destination(static_cast<std::byte*>(bytes > 0 ? required(data) : data), bytes);
    tensor(x).read_into(destination, from_c_dtype(dtype), kNoSite.named("read"));
  });
}

tarry_status tarry_export_memory(tarry_memory* memory, tarry_in x) {
  return guarded([&] {
    // Several threads may read one handle, and the first export is the one that lasts.
    static constinit std::mutex mutex;
    const Tensor& value = tensor(x);
    std::unique_lock lock(mutex);
    if (!x->exported) {
      lock.unlock();
      const auto made = std::make_shared<const ExportedMemory>(export_memory(value, kNoSite));
      lock.lock();
      if (!x->exported) x->exported = made;
    }
    *required(memory) = to_c(*x->exported);
  });
}

tarry_status tarry_export_read_only(tarry_memory* memory, tarry_in x) {
  return guarded([&] { *required(memory) = to_c(export_read_only(tensor(x), kNoSite)); });
}

tarry_status tarry_eval(const tarry_in* list, size_t count) {
  return guarded([&] { eval(parts(list, count)); });
}

tarry_status tarry_from_dlpack(tarry_out out, DLManagedTensorVersioned* managed) {
  if (out == nullptr) release_dlpack(managed);
  return produce(out, [&] { return from_dlpack(managed, {}, kNoSite); });
}

tarry_status tarry_borrow_dlpack(tarry_out out, DLManagedTensorVersioned* managed) {
  if (out == nullptr) release_dlpack(managed);
  return produce(out, [&] { return from_dlpack(managed, /*copy=*/false, kNoSite); });
}

tarry_status tarry_to_dlpack(DLManagedTensorVersioned** out, tarry_in x) {
  return guarded([&] {
    auto& result = *required(out);
    result = to_dlpack(tensor(x), {}, kNoSite);
  });
}

tarry_status tarry_load(tarry_archive** out, const char* path) {
  return produce(out, [&] { return load(required(path), {}, kNoSite); });
}

tarry_status tarry_load_mapped(tarry_archive** out, const char* path) {
  return produce(out, [&] { return load(required(path), {.copy = false}, kNoSite); });
}

void tarry_archive_free(tarry_archive* archive) { delete archive; }

const char* tarry_archive_name(const tarry_archive* archive, size_t index) {
  return archive != nullptr && index < archive->names.size() ? archive->names[index].c_str() : nullptr;
}

tarry_status tarry_archive_tensor(tarry_out out, const tarry_archive* archive, const char* name) {
  return produce(out, [&]() -> tarry_tensor {
    return std::visit([](const auto& weight) { return tarry_tensor{weight}; },
                      required(archive)->archive[required(name)]);
  });
}

tarry_status tarry_archive_number(double* out, const tarry_archive* archive, const char* key) {
  return guarded([&] {
    const auto as_number = [&]<class T>(const T& value) -> double {
      if constexpr (std::is_arithmetic_v<T>) return static_cast<double>(value);
      refuse(fmt::format("the metadata '{}' is not a number", key), ErrorKind::Type);
    };
    *required(out) = std::visit(as_number, required(archive)->setting(key));
  });
}

tarry_status tarry_archive_text(const char** out, const tarry_archive* archive, const char* key) {
  return guarded([&] {
    const auto* const text = std::get_if<std::string>(&required(archive)->setting(key));
    if (text == nullptr) refuse(fmt::format("the metadata '{}' is not text", key), ErrorKind::Type);
    *required(out) = text->c_str();
  });
}

tarry_status tarry_archive_save(const char* path, const tarry_archive* archive) {
  return guarded([&] { save(required(path), required(archive)->archive, {}, kNoSite); });
}

tarry_status tarry_save(const char* path, const char* const* names, const tarry_in* list, size_t count) {
  return guarded([&] {
    Archive named;
    for (size_t place = 0; place < count; ++place) {
      const char* const name = required(required(names)[place]);
      if (named.contains(name)) refuse(fmt::format("the name '{}' is given twice", name));
      if (const QuantizedTensor* const blocks = quantized(required(list)[place])) {
        named.quantized.emplace(name, *blocks);
      } else {
        named.tensors[name] = tensor(list[place]);
      }
    }
    save(required(path), named, {}, kNoSite);
  });
}
