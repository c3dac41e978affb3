// A GGUF file is a list of typed settings, a list of tensors, and their data.

#include <algorithm>
#include <bit>
#include <cstring>

#include "io/formats.h"
#include "tarry/tarry.h"

namespace tarry {
namespace {

/// Reads the header's fields, which are not aligned.
class Cursor {
 public:
  explicit Cursor(const InputFile& file) : file(file), rest_(file.bytes()) {}

  std::size_t place() const { return file.bytes().size() - rest_.size(); }

  template <class T>
  T read() {
    T value;
    std::memcpy(&value, take(sizeof(T)).data(), sizeof(T));
    return value;
  }
  std::string text() { return std::string(as_text(take(read<std::uint64_t>()))); }

  /// A count of things, refused at once if the rest of the file cannot hold them.
  std::size_t count(std::string_view things) {
    constexpr std::uint64_t kMost = 1 << 24;
    const auto claimed = read<std::uint64_t>();
    if (claimed > std::min<std::uint64_t>(rest_.size(), kMost)) {
      file.fail("the header claims {} {} at byte {}, more than the file or the limit of {} allows", claimed,
                things, place(), kMost);
    }
    return claimed;
  }

  const InputFile& file;

 private:
  Bytes take(std::uint64_t bytes) {
    if (bytes > rest_.size())
      file.fail("the file is cut short: the header wants {} bytes at byte {}", bytes, place());
    return std::exchange(rest_, rest_.subspan(bytes)).first(bytes);
  }

  Bytes rest_;
};

enum class Kind : std::uint32_t { U8, I8, U16, I16, U32, I32, F32, Bool, Text, Array, U64, I64, F64 };

/// Calls `use` with a function that reads one value of this kind.
MetadataValue with_reader(Cursor& cursor, Kind kind, const std::string& key, const auto& use) {
  const auto number = [&]<class T>(T /*example*/) {
    using Wide = std::conditional_t<std::floating_point<T>, double, std::int64_t>;
    return use([&] { return static_cast<Wide>(cursor.read<T>()); });
  };
  switch (kind) {
    case Kind::Bool:
    case Kind::U8: return number(std::uint8_t{});
    case Kind::I8: return number(std::int8_t{});
    case Kind::U16: return number(std::uint16_t{});
    case Kind::I16: return number(std::int16_t{});
    case Kind::U32: return number(std::uint32_t{});
    case Kind::I32: return number(std::int32_t{});
    case Kind::U64:
    case Kind::I64: return number(std::int64_t{});
    case Kind::F32: return number(float{});
    case Kind::F64: return number(double{});
    case Kind::Text: return use([&] { return cursor.text(); });
    case Kind::Array:
      cursor.file.fail("the setting {} is a nested array, which is not supported", quote(key));
  }
  cursor.file.fail("the setting {} has the unknown type {}", quote(key), static_cast<std::uint32_t>(kind));
}

MetadataValue read_value(Cursor& cursor, const std::string& key) {
  const auto kind = cursor.read<Kind>();
  if (kind == Kind::Bool) return cursor.read<std::uint8_t>() != 0;
  if (kind != Kind::Array)
    return with_reader(cursor, kind, key, [](auto read) -> MetadataValue { return read(); });

  const auto element = cursor.read<Kind>();
  const std::size_t count = cursor.count("array elements");
  return with_reader(cursor, element, key, [&](auto read) -> MetadataValue {
    std::vector<decltype(read())> values;
    while (values.size() < count) values.push_back(read());
    return values;
  });
}

// Files that are named Q4_0 have a few tensors in these two formats. Each takes uint8 [blocks, bytes].

Tensor columns(const Tensor& blocks, int start, int count) { return slice(blocks, 1, start, start + count); }

Tensor half_at(const Tensor& blocks, int start) {
  const auto byte = [&](int place) { return astype(columns(blocks, place, 1), DType::UInt16); };
  return astype(bitcast(byte(start) | (byte(start + 1) << 8), DType::Float16), DType::Float32);
}

/// Each run of `run` bytes gives its lowest `bits` bits, then the next, and so on.
Tensor unpack(const Tensor& bytes, int run, int bits) {
  const Tensor shifts = reshape(arange(0, 8, bits, DType::UInt8, bytes.device()), {-1, 1});
  const Tensor runs = reshape(bytes, {bytes.shape(0), bytes.shape(1) / run, 1, run});
  return flatten((runs >> shifts) & ((1 << bits) - 1), 1);
}

Tensor decode_q4_1(const Tensor& blocks) {
  return half_at(blocks, 0) * unpack(columns(blocks, 4, 16), 16, 4) + half_at(blocks, 2);
}

Tensor decode_q6_k(const Tensor& blocks) {
  const Tensor codes =
      unpack(columns(blocks, 0, 128), 64, 4) | (unpack(columns(blocks, 128, 64), 32, 2) << 4);
  const Tensor scales = half_at(blocks, 208) * bitcast(columns(blocks, 192, 16), DType::Int8);
  return expand_dims(scales, -1) * reshape(bitcast(codes, DType::Int8) - 32, {blocks.shape(0), 16, 16});
}

struct Type {
  std::uint32_t id;
  DType dtype;  ///< uint8 for blocks.
  int values_in_block = 1;
  int elements_in_block = 1;
  std::optional<BlockFormat> format{};
  Tensor (*decode)(const Tensor& blocks) = nullptr;
};

constexpr Type kTypes[] = {
    {0, DType::Float32},
    {1, DType::Float16},
    {2, DType::UInt8, kBlockValues, block_bytes(BlockFormat::Q4_0), BlockFormat::Q4_0},
    {3, DType::UInt8, 32, 20, {}, decode_q4_1},
    {8, DType::UInt8, kBlockValues, block_bytes(BlockFormat::Q8_0), BlockFormat::Q8_0},
    {14, DType::UInt8, 256, 210, {}, decode_q6_k},
    {24, DType::Int8},
    {25, DType::Int16},
    {26, DType::Int32},
    {27, DType::Int64},
    {28, DType::Float64},
    {30, DType::BFloat16},
};

struct Entry {
  std::string name;
  Shape shape;
  const Type* type;
  std::uint64_t offset;
};

Entry read_entry(Cursor& cursor) {
  Entry entry{.name = cursor.text()};
  const auto rank = cursor.read<std::uint32_t>();
  if (rank > 4) cursor.file.fail("tensor {} has {} dimensions, and GGUF allows 4", quote(entry.name), rank);
  // The innermost comes first.
  for (std::uint32_t dim = 0; dim < rank; ++dim) entry.shape.insert(0, cursor.read<std::int64_t>());
  const auto id = cursor.read<std::uint32_t>();
  entry.type = std::ranges::find(kTypes, id, &Type::id);
  if (entry.type == std::end(kTypes)) {
    cursor.file.fail(
        "tensor {} has ggml type {}; of the quantised types only Q8_0, Q4_0, Q4_1 and Q6_K are read",
        quote(entry.name), id);
  }
  entry.offset = cursor.read<std::uint64_t>();
  return entry;
}

void add_tensor(const InputFile& file, Bytes data, const Entry& entry, Archive& archive) {
  const auto& [name, shape, type, offset] = entry;
  if (archive.contains(name)) file.fail("tensor {} appears twice", quote(name));
  file.checked_size(name, shape, type->dtype);
  if ((shape.rank() == 0 ? 1 : shape.back()) % type->values_in_block != 0) {
    file.fail("the rows of tensor {}, of shape {}, are not whole blocks of {}", quote(name), shape,
              type->values_in_block);
  }
  Shape stored = shape;
  if (shape.rank() > 0)
    stored[shape.rank() - 1] = shape.back() / type->values_in_block * type->elements_in_block;
  const std::uint64_t bytes = file.checked_size(name, stored, type->dtype);
  if (offset > data.size() || bytes > data.size() - offset) {
    file.fail("the file is cut short: tensor {} takes {} bytes from {}, and the data has {}", quote(name),
              bytes, offset, data.size());
  }

  const Tensor tensor = file.mapped_tensor(data.subspan(offset, bytes), stored, type->dtype);
  if (type->format) {
    archive.quantized.emplace(name, QuantizedTensor::from_blocks(tensor, *type->format, file.site));
  } else if (type->decode != nullptr) {
    const Shape blocks{tensor.size() / type->elements_in_block, type->elements_in_block};
    archive.tensors[name] = reshape(type->decode(reshape(tensor, blocks)), shape);
  } else {
    archive.tensors[name] = tensor;
  }
}

std::size_t alignment_of(const InputFile& file, const Archive& archive) {
  const auto setting = archive.metadata.find("general.alignment");
  if (setting == archive.metadata.end()) return 32;
  const auto* const alignment = std::get_if<std::int64_t>(&setting->second);
  if (alignment == nullptr || *alignment < 1) file.fail("general.alignment is not a positive integer");
  return *alignment;
}

}  // namespace

void read_gguf(const InputFile& file, Archive& archive) {
  if (!as_text(file.bytes()).starts_with("GGUF")) file.fail("it does not start as a GGUF file does");
  Cursor cursor(file);
  cursor.read<std::uint32_t>();
  const auto version = cursor.read<std::uint32_t>();
  if (version != 0 && version % 0x10000 == 0) file.fail("it is big-endian, which is not supported");
  if (version != 2 && version != 3) file.fail("it is of GGUF version {}, not 2 or 3", version);

  const std::size_t tensors = cursor.count("tensors");
  const std::size_t settings = cursor.count("settings");
  while (archive.metadata.size() < settings) {
    const std::string key = cursor.text();
    if (!archive.metadata.emplace(key, read_value(cursor, key)).second)
      file.fail("the setting {} appears twice", quote(key));
  }
  std::vector<Entry> entries;
  while (entries.size() < tensors) entries.push_back(read_entry(cursor));

  const std::size_t alignment = alignment_of(file, archive);
  const std::size_t start = (cursor.place() + alignment - 1) / alignment * alignment;
  const Bytes data = file.bytes().subspan(std::min(start, file.bytes().size()));
  for (const Entry& entry : entries) add_tensor(file, data, entry, archive);
}

}  // namespace tarry
