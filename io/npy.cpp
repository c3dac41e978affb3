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

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr const char* kOnlyName = "arr_0";
/// NumPy has no bfloat16.
constexpr std::array<std::string_view, kDTypeCount> kTypeCodes = {"b1", "i1", "i2", "i4", "i8", "u1", "u2",
                                                                  "u4", "u8", "f2", "",   "f4", "f8"};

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

void read_type(const FileUse& file, std::string_view name, Literal& literal, NpyHeader& header) {
  if (literal.take("[")) file.fail("{} is a structured array, which is not supported", quote(name));
  const std::string_view type = literal.text();
  const std::string_view code = type.substr(type.find_first_of("<>|=") == 0 ? 1 : 0);
  if (code.starts_with('O'))
    file.fail("{} holds pickled Python objects, which are never loaded", quote(name));
  const auto* const known = std::ranges::find(kTypeCodes, code);
  if (code.empty() || known == kTypeCodes.end()) {
    file.fail("{} has the unsupported dtype {}", quote(name), quote(type));
  }
  header.dtype = static_cast<DType>(known - kTypeCodes.begin());
  header.big_endian = type.starts_with('>');
}

void read_fields(const FileUse& file, std::string_view name, std::string_view text, NpyHeader& header) {
  Literal literal(file, name, text);
  std::set<std::string_view> keys;
  literal.each("{", "}", [&] {
    const std::string_view key = literal.text();
    literal.expect(":");
    if (!keys.insert(key).second) file.fail("the header of {} repeats the key {}", quote(name), quote(key));
    if (key == "descr") {
      read_type(file, name, literal, header);
    } else if (key == "fortran_order") {
      header.fortran_order = literal.flag();
    } else if (key == "shape") {
      literal.each("(", ")", [&] {
        if (header.shape.rank() == kMaxRank)
          file.fail("{} has more than {} dimensions", quote(name), kMaxRank);
        header.shape.push_back(literal.integer());
      });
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

NpyHeader NpyHeader::parse(const InputFile& file, std::string_view name, Bytes start, std::uint64_t size) {
  const std::string_view text = as_text(start);
  constexpr std::size_t kLengthAt = kMagic.size() + 2;
  if (!text.starts_with(kMagic) || text.size() < kLengthAt + 4) {
    file.fail("{} does not start as a NumPy array does", quote(name));
  }
  const auto version = static_cast<int>(start[kMagic.size()]);
  if (version < 1 || version > 3) file.fail("{} is of .npy version {}, not 1, 2 or 3", quote(name), version);
  const std::size_t fields_at = kLengthAt + (version == 1 ? 2 : 4);
  std::uint32_t length = 0;
  std::memcpy(&length, &text[kLengthAt], fields_at - kLengthAt);

  NpyHeader header{.header_bytes = fields_at + length};
  if (header.header_bytes > kLongest) {
    file.fail("the header of {} claims {} bytes, and the limit is {}", quote(name), header.header_bytes,
              kLongest);
  }
  if (header.header_bytes > text.size()) file.fail("{} is cut short inside its header", quote(name));
  read_fields(file, name, text.substr(fields_at, length), header);
  header.element_bytes = file.checked_size(name, header.shape, header.dtype);
  if (header.element_bytes != size - header.header_bytes) {
    file.fail("{} is {}: {} {} takes {} bytes, and it has {}", quote(name),
              header.element_bytes > size - header.header_bytes ? "cut short" : "too long", header.dtype,
              header.shape, header.element_bytes, size - header.header_bytes);
  }
  return header;
}

std::string NpyHeader::text_for(const FileUse& use, std::string_view name, const Tensor& tensor) {
  const std::string_view code = kTypeCodes[static_cast<int>(tensor.dtype())];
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
  fields.append(-(kMagic.size() + 4 + fields.size() + 1) % kAlignment, ' ').push_back('\n');
  const char version_and_length[] = {1, 0, static_cast<char>(fields.size()),
                                     static_cast<char>(fields.size() >> 8)};
  return std::string(kMagic).append(version_and_length, 4).append(fields);
}

Tensor NpyHeader::tensor(const InputFile& file, Bytes elements) const {
  std::vector<std::byte> swapped;
  if (big_endian) {
    swapped.assign(elements.begin(), elements.end());
    for (auto element = swapped.begin(); element != swapped.end(); element += size_of(dtype)) {
      std::reverse(element, element + size_of(dtype));
    }
    elements = swapped;
  }
  Tensor stored = file.copied_tensor(elements, shape, dtype);
  if (!fortran_order) return stored;
  return from_storage({storage_of(stored, file.site).buffer, 0, reversed(dense_strides(reversed(shape)))},
                      shape, dtype, stored.device(), file.site);
}

// The elements are copied, since NumPy overwrites a file in place, and a mapped tensor would change with it.
void read_npy(const InputFile& file, Archive& archive) {
  const NpyHeader header = NpyHeader::parse(file, kOnlyName, file.bytes(), file.bytes().size());
  archive.tensors[kOnlyName] = header.tensor(file, file.bytes().subspan(header.header_bytes));
}

void write_npy(const FileUse& use, const NamedTensors& tensors, const SaveOptions& /*options*/) {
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
