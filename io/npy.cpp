// A .npy file is a magic string, a version, the length of a Python dict literal, that literal, and the
// elements.

#include "io/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <set>

#include "io/formats.h"
#include "streams/storage.h"

namespace tarry {
namespace {

constexpr const char* kOnlyName = "arr_0";

/// A dtype in a header's `descr`, after the byte order. Empty if NumPy has no such dtype.
std::string_view type_code(DType dtype) {
  switch (dtype) {
    case DType::Bool: return "b1";
    case DType::Int8: return "i1";
    case DType::Int16: return "i2";
    case DType::Int32: return "i4";
    case DType::Int64: return "i8";
    case DType::UInt8: return "u1";
    case DType::UInt16: return "u2";
    case DType::UInt32: return "u4";
    case DType::UInt64: return "u8";
    case DType::Float16: return "f2";
    case DType::Float32: return "f4";
    case DType::Float64: return "f8";
    default: return "";
  }
}

/// Reads the little of Python that a header uses.
class Literal {
 public:
  Literal(const FileUse& file, std::string_view name, std::string_view text)
      : file_(file), name_(name), rest_(text) {}

  bool take(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) fail_expecting(token);
  }

  /// Calls `item` for each item between the brackets. A comma may follow the last.
  void each(std::string_view open, std::string_view close, const auto& item) {
    expect(open);
    while (!take(close)) {
      item();
      if (!take(",")) return expect(close);
    }
  }

  std::string_view text() {
    const char* const mark = take("'") ? "'" : take("\"") ? "\"" : nullptr;
    if (mark == nullptr) fail_expecting("a string");
    const std::string_view contents = rest_.substr(0, rest_.find(mark));
    rest_.remove_prefix(contents.size());
    expect(mark);
    return contents;
  }

  /// Passes over a list, if one comes next. A header has at most one, so it ends at the last bracket.
  bool skip_list() {
    if (!take("[")) return false;
    rest_.remove_prefix(std::min(rest_.rfind(']'), rest_.size()));
    expect("]");
    return true;
  }

  bool flag() {
    if (take("True")) return true;
    expect("False");
    return false;
  }

  std::int64_t integer() {
    skip_spaces();
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) fail_expecting("a 64-bit integer");
    rest_.remove_prefix(end - rest_.data());
    take("L");  // As Python 2 wrote them.
    return value;
  }

 private:
  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }
  [[noreturn]] void fail_expecting(std::string_view wanted) const {
    file_.fail("the header of {} is damaged: expected {} before {}", quote(name_), wanted,
               quote(rest_.substr(0, 20)));
  }

  const FileUse& file_;
  std::string_view name_;
  std::string_view rest_;
};

void read_type(Literal& literal, NpyHeader& header) {
  if (literal.skip_list()) {
    header.unsupported = "is a structured array, which is not supported";
    return;
  }
  const std::string_view type = literal.text();
  const std::string_view code = type.substr(type.find_first_of("<>|=") == 0 ? 1 : 0);
  const auto known = find_dtype([&](DType dtype) { return type_code(dtype) == code; });
  if (code.starts_with('O')) {
    header.unsupported = "holds pickled Python objects, which are never loaded";
  } else if (code.empty() || !known) {
    header.unsupported = "has the unsupported dtype " + quote(type);
  } else {
    header.dtype = *known;
    header.big_endian = type.starts_with('>');
  }
}

void read_shape(Literal& literal, NpyHeader& header) {
  std::vector<std::int64_t> sizes;
  literal.each("(", ")", [&] { sizes.push_back(literal.integer()); });
  if (sizes.size() > kMaxRank) {
    header.unsupported = fmt::format("has {} dimensions, and the limit is {}", sizes.size(), kMaxRank);
  } else {
    header.shape = Shape(sizes);
  }
}

void read_fields(const FileUse& file, std::string_view name, std::string_view text, NpyHeader& header) {
  Literal literal(file, name, text);
  std::set<std::string_view> keys;
  literal.each("{", "}", [&] {
    const std::string_view key = literal.text();
    literal.expect(":");
    if (!keys.insert(key).second) file.fail("the header of {} repeats the key {}", quote(name), quote(key));
    if (key == "descr") {
      read_type(literal, header);
    } else if (key == "fortran_order") {
      header.fortran_order = literal.flag();
    } else if (key == "shape") {
      read_shape(literal, header);
    } else {
      file.fail("the header of {} has the unknown key {}", quote(name), quote(key));
    }
  });
  if (keys.size() != 3) file.fail("the header of {} lacks descr, fortran_order or shape", quote(name));
}

Shape reversed(Shape shape) {
  std::ranges::reverse(shape);
  return shape;
}

}  // namespace

NpyHeader NpyHeader::parse(const InputFile& file, std::string_view name, std::string_view start,
                           std::uint64_t size) {
  constexpr std::size_t kLengthAt = kNpyMagic.size() + 2;
  if (!start.starts_with(kNpyMagic) || start.size() < kLengthAt + 4) {
    file.fail("{} does not start as a NumPy array does", quote(name));
  }
  const auto version = static_cast<int>(start[kNpyMagic.size()]);
  if (version < 1 || version > 3) file.fail("{} is of .npy version {}, not 1, 2 or 3", quote(name), version);
  const std::size_t fields_at = kLengthAt + (version == 1 ? 2 : 4);
  std::uint32_t length = 0;
  std::memcpy(&length, &start[kLengthAt], fields_at - kLengthAt);

  NpyHeader header{.header_bytes = fields_at + length};
  if (header.header_bytes > kLongest) {
    file.fail("the header of {} claims {} bytes, and the limit is {}", quote(name), header.header_bytes,
              kLongest);
  }
  if (header.header_bytes > start.size()) file.fail("{} is cut short inside its header", quote(name));
  read_fields(file, name, start.substr(fields_at, length), header);
  if (!header.unsupported.empty()) {
    header.unsupported = fmt::format("{} {}", quote(name), header.unsupported);
    return header;
  }
  const std::uint64_t wanted = file.checked_size(name, header.shape, header.dtype);
  const std::uint64_t found = size - header.header_bytes;
  if (wanted != found) {
    file.fail("{} is {}: {} {} takes {} bytes, and it has {}", quote(name),
              wanted > found ? "cut short" : "too long", header.dtype, header.shape, wanted, found);
  }
  return header;
}

std::string NpyHeader::text_for(const FileUse& use, std::string_view name, const Tensor& tensor) {
  const std::string_view code = type_code(tensor.dtype());
  if (code.empty()) {
    tarry::fail(use.site, ErrorKind::Type,
                "tensor {} is {}, which NumPy lacks; cast it, or save it as safetensors", quote(name),
                tensor.dtype());
  }
  std::string sizes;
  for (const std::int64_t size : tensor.shape()) sizes += fmt::format("{}, ", size);
  std::string fields = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({})}}",
                                   size_of(tensor.dtype()) == 1 ? '|' : '<', code, sizes);
  constexpr std::size_t kAlignment = 64;
  fields.append(-(kNpyMagic.size() + 4 + fields.size() + 1) % kAlignment, ' ').push_back('\n');
  const char version_and_length[] = {1, 0, static_cast<char>(fields.size()),
                                     static_cast<char>(fields.size() >> 8)};
  return std::string(kNpyMagic).append(version_and_length, 4).append(fields);
}

Tensor NpyHeader::tensor(const InputFile& file, const std::function<void(std::span<std::byte>)>& read) const {
  Tensor stored = file.filled_tensor(shape, dtype, [&](std::span<std::byte> elements) {
    read(elements);
    if (!big_endian) return;
    for (auto element = elements.begin(); element != elements.end(); element += size_of(dtype)) {
      std::reverse(element, element + size_of(dtype));
    }
  });
  if (!fortran_order) return stored;
  return from_storage({storage_of(stored, file.site).buffer, 0, reversed(dense_strides(reversed(shape)))},
                      shape, dtype, stored.device(), file.site);
}

// It is never mapped, since NumPy overwrites a file in place.
void read_npy(const InputFile& file, Archive& archive) {
  const NpyHeader header = NpyHeader::parse(file, kOnlyName, file.text(0, NpyHeader::kLongest), file.size());
  if (!header.unsupported.empty()) file.fail("{}", header.unsupported);
  archive.tensors[kOnlyName] =
      header.tensor(file, [&](std::span<std::byte> elements) { file.read(header.header_bytes, elements); });
}

void write_npy(const FileUse& use, const Archive& archive, const SaveOptions& /*options*/) {
  const NamedTensors& tensors = archive.tensors;
  if (tensors.size() != 1) {
    fail(use.site, ErrorKind::Value, "a .npy file holds one tensor, not {}; use .npz", tensors.size());
  }
  const auto& [name, tensor] = *tensors.begin();
  OutputFile file(use);
  file.write(NpyHeader::text_for(use, name, tensor));
  file.write(HostElements(tensor, use.site).bytes());
  file.commit();
}

}  // namespace tarry
