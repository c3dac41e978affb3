// A safetensors file is the length of a JSON header, the header, and the tensors back to back.

#include <algorithm>

#include "io/formats.h"
#include "io/header_json.h"

namespace tarry {
namespace {

constexpr const char* kMetadata = "__metadata__";

/// Empty if Tarry neither reads nor writes it in this format, which packs elements of fewer than 8 bits.
std::string_view type_name(DType dtype) {
  switch (dtype) {
    case DType::Bool: return "BOOL";
    case DType::Int8: return "I8";
    case DType::Int16: return "I16";
    case DType::Int32: return "I32";
    case DType::Int64: return "I64";
    case DType::UInt8: return "U8";
    case DType::UInt16: return "U16";
    case DType::UInt32: return "U32";
    case DType::UInt64: return "U64";
    case DType::Float16: return "F16";
    case DType::BFloat16: return "BF16";
    case DType::Float32: return "F32";
    case DType::Float64: return "F64";
    case DType::Float8E4M3FN: return "F8_E4M3";
    case DType::Float8E4M3FNUZ: return "F8_E4M3FNUZ";
    case DType::Float8E5M2: return "F8_E5M2";
    case DType::Float8E5M2FNUZ: return "F8_E5M2FNUZ";
    case DType::Float8E8M0FNU: return "F8_E8M0";
    default: return "";
  }
}

struct Entry {
  std::string name;
  DType dtype;
  Shape shape;
  std::int64_t begin;
  std::int64_t end;
  std::string unsupported;  ///< Why Tarry cannot hold it, if it cannot.
};

std::vector<std::int64_t> read_sizes(const FileUse& file, const std::string& name, const Json& entry,
                                     const char* key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), [](const Json& size) { return size.is_number_unsigned(); })) {
    file.fail("tensor {} has no list of whole numbers as its {}", quote(name), key);
  }
  return list->get<std::vector<std::int64_t>>();
}

Entry read_entry(const InputFile& file, const std::string& name, const Json& json) {
  const auto type = json.find("dtype");
  if (type == json.end() || !type->is_string()) file.fail("tensor {} has no dtype", quote(name));
  const std::vector<std::int64_t> sizes = read_sizes(file, name, json, "shape");
  const std::vector<std::int64_t> range = read_sizes(file, name, json, "data_offsets");
  if (range.size() != 2 || range[0] < 0 || range[1] < range[0]) {
    file.fail("the data_offsets of tensor {} are not a start and an end", quote(name));
  }
  Entry entry{.name = name, .begin = range[0], .end = range[1]};
  if (sizes.size() > kMaxRank) {
    entry.unsupported = fmt::format("has {} dimensions, and the limit is {}", sizes.size(), kMaxRank);
    return entry;
  }
  entry.shape = Shape(sizes);
  const auto spelling = type->get<std::string>();
  const auto known = find_dtype([&](DType dtype) { return type_name(dtype) == spelling; });
  if (spelling.empty() || !known) {
    entry.unsupported = "has the unsupported dtype " + quote(spelling);
    return entry;
  }
  entry.dtype = *known;
  const std::int64_t bytes = file.checked_size(name, entry.shape, entry.dtype);
  if (entry.end - entry.begin != bytes) {
    file.fail("tensor {} is {} {} and takes {} bytes, but its data_offsets are [{}, {}]", quote(name),
              entry.dtype, entry.shape, bytes, entry.begin, entry.end);
  }
  return entry;
}

void read_metadata(const FileUse& file, const Json& metadata, Archive& archive) {
  if (!metadata.is_object() && !metadata.is_null()) file.fail("{} is not an object", kMetadata);
  for (const auto& [key, value] : metadata.items()) {
    if (!value.is_string()) file.fail("the metadata {} is not text", quote(key));
    archive.metadata[key] = value.get<std::string>();
  }
}

}  // namespace

void read_safetensors(const InputFile& file, Archive& archive) {
  std::uint64_t length = 0;
  if (file.size() < sizeof(length)) file.fail("{} bytes cannot hold a header", file.size());
  file.read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length > kLongestHeader) {
    file.fail("the header claims {} bytes, and the limit is {}; is this a safetensors file?", length,
              kLongestHeader);
  }
  const std::uint64_t data_start = sizeof(length) + length;
  if (data_start > file.size()) file.fail("the file is cut short inside its header of {} bytes", length);
  const Json header = parse_object(file, file.text(sizeof(length), length));
  const auto data_bytes = static_cast<std::int64_t>(file.size() - data_start);

  std::vector<Entry> entries;
  for (const auto& [name, entry] : header.items()) {
    if (name == kMetadata) {
      read_metadata(file, entry, archive);
    } else {
      entries.push_back(read_entry(file, name, entry));
    }
  }
  std::ranges::sort(entries, {}, [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
  std::int64_t end = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != end) {
      file.fail("tensor {} {} at byte {} of the data", quote(entry.name),
                entry.begin < end ? "overlaps another" : "follows a gap", entry.begin);
    }
    end = entry.end;
  }
  if (end != data_bytes) {
    file.fail("the file is {}: its tensors take {} bytes, and it has {}",
              end > data_bytes ? "cut short" : "too long", end, data_bytes);
  }
  for (const Entry& entry : entries) {
    archive.tensors[entry.name] =
        entry.unsupported.empty()
            ? file.tensor_at(data_start + entry.begin, entry.shape, entry.dtype)
            : file.unsupported_tensor(entry.shape,
                                      fmt::format("tensor {} {}", quote(entry.name), entry.unsupported));
  }
}

void write_safetensors(const FileUse& use, const Archive& archive, const SaveOptions& /*options*/) {
  // With the widest elements first, after a padded header, every tensor is aligned and can be mapped.
  std::vector<std::pair<std::string, Tensor>> ordered(archive.tensors.begin(), archive.tensors.end());
  std::ranges::stable_sort(ordered, {}, [](const auto& named) { return -size_of(named.second.dtype()); });

  Json header = Json::object();
  for (const auto& [key, text] : archive.metadata) header[kMetadata][key] = std::get<std::string>(text);
  std::int64_t end = 0;
  for (const auto& [name, tensor] : ordered) {
    if (name == kMetadata) fail(use.site, ErrorKind::Value, "no tensor can be named {}", kMetadata);
    if (type_name(tensor.dtype()).empty()) {
      fail(use.site, ErrorKind::Type, "tensor {} is {}, which has fewer than 8 bits; convert it with astype",
           quote(name), tensor.dtype());
    }
    header[name] = {{"dtype", type_name(tensor.dtype())},
                    {"shape", std::vector(tensor.shape().begin(), tensor.shape().end())},
                    {"data_offsets", {end, end + bytes_of(tensor)}}};
    end += bytes_of(tensor);
  }
  std::string text = to_text(use, header, -1);
  text.append(-text.size() % 8, ' ');
  const std::uint64_t length = text.size();
  if (length > kLongestHeader) use.fail("the header would be longer than {} bytes", kLongestHeader);

  OutputFile file(use);
  file.write(std::as_bytes(std::span(&length, 1)));
  file.write(text);
  for (const auto& [name, tensor] : ordered) file.write(HostElements(tensor, use.site).bytes());
  file.date_after(use.path + std::string(kIndexSuffix));
  file.commit();
}

}  // namespace tarry
