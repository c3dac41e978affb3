// A safetensors file is the length of a JSON header, the header, and the tensors back to back. A model in
// several such files has a JSON index that says which holds what.

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <set>

#include <nlohmann/json.hpp>

#include "io/formats.h"

namespace tarry {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr std::uint64_t kLongestHeader = 100'000'000;
constexpr const char* kMetadata = "__metadata__";
constexpr std::array<std::string_view, kDTypeCount> kTypeNames = {
    "BOOL", "I8", "I16", "I32", "I64", "U8", "U16", "U32", "U64", "F16", "BF16", "F32", "F64"};

/// Refuses, before a tree is built, what the parser would let through: repeated keys and runaway nesting.
class Screen final : public Json::json_sax_t {
 public:
  explicit Screen(const FileUse& file) : file_(file) {}

  bool start_object(std::size_t /*size*/) override { return enter(); }
  bool start_array(std::size_t /*size*/) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool key(std::string& key) override {
    if (!keys_.back().insert(key).second) file_.fail("the key {} appears twice", quote(key));
    return true;
  }
  bool parse_error(std::size_t place, const std::string& token, const Json::exception& /*error*/) override {
    file_.fail("the JSON is damaged at its byte {}, after {}", place, quote(token));
  }
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(std::int64_t /*value*/) override { return true; }
  bool number_unsigned(std::uint64_t /*value*/) override { return true; }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return true; }
  bool string(std::string& /*value*/) override { return true; }
  bool binary(Json::binary_t& /*value*/) override { return true; }

 private:
  bool enter() {
    constexpr std::size_t kDeepest = 16;
    if (keys_.size() == kDeepest) file_.fail("the JSON is nested more than {} deep", kDeepest);
    keys_.emplace_back();
    return true;
  }
  bool leave() {
    keys_.pop_back();
    return true;
  }

  const FileUse& file_;
  std::vector<std::set<std::string>> keys_;
};

Json parse_object(const FileUse& file, std::string_view text) {
  if (text.size() > kLongestHeader) file.fail("the JSON is longer than {} bytes", kLongestHeader);
  Screen screen(file);
  Json::sax_parse(text, &screen);
  Json json = Json::parse(text);
  if (!json.is_object()) file.fail("the JSON is not an object");
  return json;
}

std::string to_text(const FileUse& file, const Json& json, int indent) {
  try {
    return json.dump(indent);
  } catch (const Json::type_error&) {
    fail(file.site, ErrorKind::Value, "names and metadata must be UTF-8");
  }
}

struct Entry {
  std::string name;
  DType dtype;
  Shape shape;
  std::int64_t begin;
  std::int64_t end;
};

Shape read_sizes(const FileUse& file, const std::string& name, const Json& entry, const char* key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), [](const Json& size) { return size.is_number_unsigned(); })) {
    file.fail("tensor {} has no list of whole numbers as its {}", quote(name), key);
  }
  if (list->size() > kMaxRank) {
    file.fail("tensor {} has {} numbers in its {}, and the limit is {}", quote(name), list->size(), key,
              kMaxRank);
  }
  return Shape(list->get<std::vector<std::int64_t>>());
}

Entry read_entry(const InputFile& file, const std::string& name, const Json& entry) {
  const auto type = entry.find("dtype");
  if (type == entry.end() || !type->is_string()) file.fail("tensor {} has no dtype", quote(name));
  const auto* const known = std::ranges::find(kTypeNames, type->get<std::string>());
  if (known == kTypeNames.end()) {
    file.fail("tensor {} has the unsupported dtype {}", quote(name), quote(type->get<std::string>()));
  }
  const auto dtype = static_cast<DType>(known - kTypeNames.begin());
  const Shape shape = read_sizes(file, name, entry, "shape");
  const Shape range = read_sizes(file, name, entry, "data_offsets");
  const std::int64_t bytes = file.checked_size(name, shape, dtype);
  if (range.rank() != 2 || range[0] < 0 || range[1] < 0 || range[1] - range[0] != bytes) {
    file.fail("tensor {} is {} {} and takes {} bytes, but its data_offsets are {}", quote(name), dtype, shape,
              bytes, range);
  }
  return {name, dtype, shape, range[0], range[1]};
}

void read_metadata(const FileUse& file, const Json& metadata, Archive& archive) {
  if (!metadata.is_object() && !metadata.is_null()) file.fail("{} is not an object", kMetadata);
  for (const auto& [key, value] : metadata.items()) {
    if (!value.is_string()) file.fail("the metadata {} is not text", quote(key));
    archive.metadata[key] = value.get<std::string>();
  }
}

/// For each shard's file name, the tensors that the index expects there.
std::map<std::string, std::vector<std::string>> read_weight_map(const InputFile& index) {
  const Json json = parse_object(index, as_text(index.bytes()));
  const auto map = json.find("weight_map");
  if (map == json.end() || !map->is_object()) index.fail("the index has no weight_map");
  std::map<std::string, std::vector<std::string>> shards;
  for (const auto& [name, shard] : map->items()) {
    if (!shard.is_string()) index.fail("the index gives no file name for tensor {}", quote(name));
    const fs::path path = fs::path(shard.get<std::string>()).lexically_normal();
    if (path.empty() || path.is_absolute() || *path.begin() == "..") {
      index.fail("the shard {} is outside the index's folder", quote(shard.get<std::string>()));
    }
    shards[path].push_back(name);
  }
  return shards;
}

std::int64_t bytes_of(const Tensor& tensor) { return tensor.size() * size_of(tensor.dtype()); }

std::vector<NamedTensors> split_into_shards(const NamedTensors& tensors, std::int64_t shard_bytes) {
  std::vector<NamedTensors> shards;
  std::int64_t filled = 0;
  for (const auto& [name, tensor] : tensors) {
    if (shards.empty() || filled + bytes_of(tensor) > shard_bytes) {
      shards.emplace_back();
      filled = 0;
    }
    shards.back().emplace(name, tensor);
    filled += bytes_of(tensor);
  }
  return shards;
}

/// The usual names, or where files have those already, the same with a number after the stem.
std::vector<fs::path> unused_shard_paths(const std::string& stem, std::size_t count) {
  for (int attempt = 1;; ++attempt) {
    const std::string prefix = attempt == 1 ? stem : fmt::format("{}-v{}", stem, attempt);
    std::vector<fs::path> paths;
    while (paths.size() < count) {
      paths.emplace_back(fmt::format("{}-{:05}-of-{:05}.safetensors", prefix, paths.size() + 1, count));
    }
    std::error_code ignored;
    if (std::ranges::none_of(paths, [&](const fs::path& path) { return fs::exists(path, ignored); }))
      return paths;
  }
}

/// The shards that belong to the index that is there now, by its list and by their names.
std::vector<fs::path> present_shards(const FileUse& use, const fs::path& stem) {
  std::vector<fs::path> paths;
  try {
    for (const auto& [shard, names] : read_weight_map(InputFile(use, {}))) {
      if (shard.starts_with(stem.filename().string() + "-")) paths.push_back(stem.parent_path() / shard);
    }
  } catch (const Error&) {
    return {};
  }
  return paths;
}

}  // namespace

void read_safetensors(const InputFile& file, Archive& archive) {
  std::uint64_t length = 0;
  if (file.bytes().size() < sizeof(length)) file.fail("{} bytes cannot hold a header", file.bytes().size());
  std::memcpy(&length, file.bytes().data(), sizeof(length));
  const Bytes rest = file.bytes().subspan(sizeof(length));
  if (length > kLongestHeader) {
    file.fail("the header claims {} bytes, and the limit is {}; is this a safetensors file?", length,
              kLongestHeader);
  }
  if (length > rest.size()) file.fail("the file is cut short inside its header of {} bytes", length);
  const Json header = parse_object(file, as_text(rest.first(length)));
  const Bytes data = rest.subspan(length);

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
  if (end != std::ssize(data)) {
    file.fail("the file is {}: its tensors take {} bytes, and it has {}",
              end > std::ssize(data) ? "cut short" : "too long", end, data.size());
  }
  for (const auto& [name, dtype, shape, begin, stop] : entries) {
    archive.tensors[name] = file.mapped_tensor(data.subspan(begin, stop - begin), shape, dtype);
  }
}

void write_safetensors(const FileUse& use, const NamedTensors& tensors, const SaveOptions& options) {
  // With the widest elements first, after a padded header, every tensor is aligned and can be mapped.
  std::vector<std::pair<std::string, Tensor>> ordered(tensors.begin(), tensors.end());
  std::ranges::stable_sort(ordered, {}, [](const auto& named) { return -size_of(named.second.dtype()); });

  Json header = Json::object();
  if (!options.metadata.empty()) header[kMetadata] = options.metadata;
  std::int64_t end = 0;
  for (const auto& [name, tensor] : ordered) {
    if (name == kMetadata) fail(use.site, ErrorKind::Value, "no tensor can be named {}", kMetadata);
    header[name] = {{"dtype", kTypeNames[static_cast<int>(tensor.dtype())]},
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
  file.commit();
}

void read_shards(const InputFile& index, Archive& archive) {
  for (const auto& [name, tensors] : read_weight_map(index)) {
    Archive shard{.path = fs::path(index.path).replace_filename(name)};
    read_safetensors(InputFile({shard.path, index.site}, index.options()), shard);
    for (const std::string& tensor : tensors) archive.tensors[tensor] = shard.at(tensor, index.site);
    archive.metadata.merge(shard.metadata);
  }
}

// No shard is overwritten, and the index is replaced last, so a reader sees the old model or the new one.
void write_shards(const FileUse& use, const NamedTensors& tensors, const SaveOptions& options) {
  if (options.shard_bytes < 1) fail(use.site, ErrorKind::Value, "shard_bytes is {}", options.shard_bytes);
  const std::string stem = use.path.substr(0, use.path.size() - kShardIndexExtension.size());
  const std::vector<NamedTensors> shards = split_into_shards(tensors, options.shard_bytes);
  const std::vector<fs::path> old_paths = present_shards(use, stem);
  const std::vector<fs::path> paths = unused_shard_paths(stem, shards.size());
  const auto remove = [](const std::vector<fs::path>& files) {
    std::error_code ignored;
    for (const fs::path& path : files) fs::remove(path, ignored);
  };

  try {
    OutputFile index(use);
    Json weight_map = Json::object();
    std::int64_t total = 0;
    for (std::size_t shard = 0; shard < shards.size(); ++shard) {
      write_safetensors({paths[shard], use.site}, shards[shard], options);
      for (const auto& [name, tensor] : shards[shard]) {
        weight_map[name] = paths[shard].filename().string();
        total += bytes_of(tensor);
      }
    }
    index.write(to_text(use, {{"metadata", {{"total_size", total}}}, {"weight_map", weight_map}}, 2) + "\n");
    index.commit();
  } catch (...) {
    remove(paths);
    throw;
  }
  std::vector<fs::path> unused = old_paths;
  std::erase_if(unused, [&](const fs::path& path) { return std::ranges::count(paths, path) > 0; });
  remove(unused);
}

}  // namespace tarry
