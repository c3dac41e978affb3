// A model in several safetensors files has a JSON index that says which holds what.

#include <algorithm>
#include <filesystem>

#include "io/formats.h"
#include "io/header_json.h"

namespace tarry {
namespace {

namespace fs = std::filesystem;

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
