#include "graph/rounding.h"
#include "io/formats.h"
#include "io/gguf/metadata.h"
#include "io/gguf/tensor_types.h"
#include "tarry/tarry.h"

namespace tarry {
namespace gguf {
namespace {

constexpr std::uint32_t kVersion = 3;

struct Entry {
  Shape shape;
  const TensorType* type;
  Weight stored;  ///< Its elements or its blocks are what the file holds.

  std::int64_t bytes() const { return shape.elements() / type->block_values * type->block_bytes; }
};

bool has_same_bits(const Tensor& tensor, const Tensor& float32) {
  if (tensor.dtype() != float32.dtype() || tensor.shape() != float32.shape()) return false;
  const auto bits = [&](const Tensor& x) {
    return bitcast(detach(x).to_device(float32.device()), DType::UInt32);
  };
  return all(bits(tensor) == bits(float32)).item<bool>();
}

Entry entry_for(const Archive& archive, const std::string& name, const Tensor& tensor, const CallSite& site) {
  // A tensor that was expanded on loading goes back as its blocks, unless its values have been changed.
  if (const auto loaded = archive.encoding.blocks.find(name); loaded != archive.encoding.blocks.end()) {
    const auto& [id, bytes] = loaded->second;
    const TensorType* const type = type_with(&TensorType::id, id);
    if (type != nullptr && type->decode != nullptr && has_same_bits(tensor, type->expand(bytes)))
      return {tensor.shape(), type, bytes};
  }
  const TensorType* const type = type_with(&TensorType::dtype, tensor.dtype());
  if (type == nullptr) {
    fail(site, ErrorKind::Type, "tensor {} is {}, which GGUF lacks; cast it, or save it as safetensors",
         quote(name), tensor.dtype());
  }
  return {tensor.shape(), type, tensor};
}

std::map<std::string, Entry> entries_of(const Archive& archive, const CallSite& site) {
  std::map<std::string, Entry> entries;
  for (const auto& [name, tensor] : archive.tensors)
    entries.emplace(name, entry_for(archive, name, tensor, site));
  for (const auto& [name, blocks] : archive.quantized)
    entries.emplace(name, Entry{blocks.shape(), type_with(&TensorType::format, blocks.format()), blocks});
  return entries;
}

void write_entry(Header& header, const std::string& name, const Entry& entry, std::uint64_t offset,
                 const CallSite& site) {
  if (entry.shape.rank() > kMostDimensions) {
    fail(site, ErrorKind::Value, "tensor {} has {} dimensions, and GGUF allows {}", quote(name),
         entry.shape.rank(), kMostDimensions);
  }
  header.text(name);
  header.write<std::uint32_t>(entry.shape.rank());
  for (int dim = entry.shape.rank() - 1; dim >= 0; --dim) header.write(entry.shape[dim]);
  header.write(entry.type->id);
  header.write(offset);
}

}  // namespace
}  // namespace gguf

void write_gguf(const FileUse& use, const Archive& archive, const SaveOptions& /*options*/) {
  const std::map<std::string, gguf::Entry> entries = gguf::entries_of(archive, use.site);
  const std::int64_t alignment = gguf::alignment_of(use, archive);

  gguf::Header header{std::string(kGgufMagic)};
  header.write(gguf::kVersion);
  header.write<std::uint64_t>(entries.size());
  header.write<std::uint64_t>(archive.metadata.size());
  gguf::write_settings(header, archive, use.site);
  std::uint64_t offset = 0;
  for (const auto& [name, entry] : entries) {
    gguf::write_entry(header, name, entry, offset, use.site);
    offset += round_up(entry.bytes(), alignment);
  }

  OutputFile file(use);
  const auto write_padded = [&](Bytes bytes) {
    file.write(bytes);
    file.write(std::string(round_up(std::ssize(bytes), alignment) - bytes.size(), '\0'));
  };
  write_padded(std::as_bytes(std::span(header.bytes)));
  for (const auto& [name, entry] : entries) {
    // One tensor's blocks are put together at a time, so that the model is never in memory twice.
    const auto* const blocks = std::get_if<QuantizedTensor>(&entry.stored);
    const Tensor stored = blocks != nullptr ? blocks->to_blocks(use.site) : std::get<Tensor>(entry.stored);
    write_padded(HostElements(stored, use.site).bytes());
  }
  file.commit();
}

}  // namespace tarry
