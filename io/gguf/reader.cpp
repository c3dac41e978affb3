// A GGUF file is a list of typed settings, a list of tensors, and their data. A split model is several such
// files, of which the first has the model's settings.

#include "graph/rounding.h"
#include "io/formats.h"
#include "io/gguf/metadata.h"
#include "io/gguf/tensor_types.h"
#include "io/part_name.h"

namespace tarry {
namespace gguf {
namespace {

constexpr const char* kSplitNumber = "split.no";  // From 0.
constexpr const char* kSplitCount = "split.count";
constexpr const char* kSplitTensors = "split.tensors.count";

struct Entry {
  std::string name;
  Shape shape;
  std::uint32_t type_id;
  const TensorType* type;  ///< Null if it is unknown. Its size is then taken as 0.
  Shape byte_shape{0};     ///< With each row as its bytes.
  std::uint64_t offset;

  std::uint64_t bytes() const { return byte_shape.elements(); }
};

Entry read_entry(Cursor& cursor) {
  const InputFile& file = cursor.file;
  Entry entry{.name = cursor.text()};
  const auto rank = cursor.read<std::uint32_t>();
  if (rank > kMostDimensions) {
    file.fail("tensor {} has {} dimensions, and GGUF allows {}", quote(entry.name), rank, kMostDimensions);
  }
  // The innermost comes first.
  for (std::uint32_t dim = 0; dim < rank; ++dim) entry.shape.insert(0, cursor.read<std::int64_t>());
  entry.type_id = cursor.read<std::uint32_t>();
  entry.type = type_with(&TensorType::id, entry.type_id);
  entry.offset = cursor.read<std::uint64_t>();
  // No type is wider, so no size below can overflow.
  file.checked_size(entry.name, entry.shape, DType::Float64);
  if (entry.type == nullptr) return entry;

  entry.byte_shape = rank > 0 ? entry.shape : Shape{1};
  std::int64_t& row = entry.byte_shape[entry.byte_shape.rank() - 1];
  if (row % entry.type->block_values != 0) {
    file.fail("the rows of tensor {}, of shape {}, are not whole blocks of {}", quote(entry.name),
              entry.shape, entry.type->block_values);
  }
  row = row / entry.type->block_values * entry.type->block_bytes;
  return entry;
}

/// Adds the settings to `archive`. Gives the tensors, which lie apart inside the file, with offsets from its
/// start.
std::vector<Entry> read_header(const InputFile& file, Archive& archive) {
  if (file.text(0, kGgufMagic.size()) != kGgufMagic) file.fail("it does not start as a GGUF file does");
  Cursor cursor(file);
  cursor.read<std::uint32_t>();
  const auto version = cursor.read<std::uint32_t>();
  if (version != 0 && version % 0x10000 == 0) file.fail("it is big-endian, which is not supported");
  if (version != 2 && version != 3) file.fail("it is of GGUF version {}, not 2 or 3", version);

  const std::size_t tensors = cursor.count("tensors");
  const std::size_t settings = cursor.count("settings");
  while (archive.metadata.size() < settings) read_setting(cursor, archive);
  std::vector<Entry> entries;
  while (entries.size() < tensors) entries.push_back(read_entry(cursor));

  const std::uint64_t start = std::min<std::uint64_t>(
      round_up(static_cast<std::int64_t>(cursor.place()), alignment_of(file, archive)), file.size());
  const std::uint64_t data_bytes = file.size() - start;
  std::ranges::sort(entries, {}, &Entry::offset);
  std::uint64_t end = 0;
  for (Entry& entry : entries) {
    if (entry.offset > data_bytes || entry.bytes() > data_bytes - entry.offset) {
      file.fail("the file is cut short: tensor {} takes {} bytes from {}, and the data has {}",
                quote(entry.name), entry.bytes(), entry.offset, data_bytes);
    }
    if (entry.bytes() > 0 && entry.offset < end) file.fail("tensor {} overlaps another", quote(entry.name));
    end = std::max(end, entry.offset + entry.bytes());
    entry.offset += start;
  }
  return entries;
}

void add_tensor(const InputFile& file, const Entry& entry, Archive& archive) {
  const auto& [name, shape, type_id, type, byte_shape, offset] = entry;
  if (archive.contains(name)) file.fail("tensor {} appears twice", quote(name));
  if (type != nullptr && type->dtype) {
    archive.tensors[name] = file.tensor_at(offset, shape, *type->dtype);
  } else if (type != nullptr && type->format) {
    const Tensor bytes = file.tensor_at(offset, byte_shape, DType::UInt8);
    archive.quantized.emplace(name, QuantizedTensor::from_blocks(bytes, *type->format, file.site));
  } else if (type != nullptr && type->decode != nullptr) {
    const Tensor bytes = file.tensor_at(offset, byte_shape, DType::UInt8);
    archive.tensors[name] = type->expand(bytes);
    archive.encoding.blocks[name] = {type_id, bytes};
  } else {
    archive.tensors[name] = file.unsupported_tensor(
        shape,
        fmt::format("tensor {} has ggml type {} ({}); of the quantised types only {} are read", quote(name),
                    type_id, type != nullptr ? type->name : "unknown", readable_quantized_types()));
  }
}

/// Adds the tensors of one part of a split model to `archive`, and with the first part its settings.
void add_part(const InputFile& file, const PartName& name, Archive& archive) {
  Archive part;
  const std::vector<Entry> entries = read_header(file, part);
  if (integer_setting(file, part, kSplitNumber, 0) != name.number - 1 ||
      integer_setting(file, part, kSplitCount, 0) != name.count) {
    file.fail("its header does not say that it is part {} of {}", name.number, name.count);
  }
  for (const Entry& entry : entries) add_tensor(file, entry, archive);
  file.check_unchanged();
  if (name.number > 1) return;
  archive.metadata = std::move(part.metadata);
  archive.encoding.metadata_types = std::move(part.encoding.metadata_types);
}

/// `given` is any one of the parts.
void read_split(const InputFile& given, std::size_t count, Archive& archive) {
  std::optional<PartName> name = PartName::parse(given.path);
  if (!name || name->count != count) {
    given.fail("it is one of {} parts, and its name must end as \"{}\" does for the others to be found",
               count, PartName{"", 1, count, ".gguf"}.path());
  }
  for (name->number = 1; name->number <= count; ++name->number) {
    add_part(InputFile({name->path(), given.site}, given.options()), *name, archive);
  }
  const std::int64_t found = std::ssize(archive.tensors) + std::ssize(archive.quantized);
  const std::int64_t expected = integer_setting(given, archive, kSplitTensors, 0).value_or(found);
  if (found != expected)
    given.fail("its {} parts have {} tensors, and should have {}", count, found, expected);
  // The archive is the whole model, and must not be saved as a first part.
  for (const char* key : {kSplitNumber, kSplitCount, kSplitTensors}) archive.metadata.erase(key);
}

}  // namespace
}  // namespace gguf

void read_gguf(const InputFile& file, Archive& archive) {
  const std::vector<gguf::Entry> entries = gguf::read_header(file, archive);
  // A file that was merged from parts keeps the key, with a count of 0.
  const std::int64_t parts = gguf::integer_setting(file, archive, gguf::kSplitCount, 0).value_or(1);
  if (parts > 1) return gguf::read_split(file, parts, archive);
  for (const gguf::Entry& entry : entries) gguf::add_tensor(file, entry, archive);
}

}  // namespace tarry
