// A model in several safetensors files has a JSON index that says which holds what.
//
// A save overwrites no shard. It writes new ones, replaces the index, and then removes the old ones. So if a
// load finds its index still in place after it has read the shards, they were all that index's own.

#include <algorithm>
#include <filesystem>

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "io/formats.h"
#include "io/header_json.h"
#include "io/part_name.h"

namespace tarry {
namespace {

namespace fs = std::filesystem;

/// In an index's metadata: the digest of the single file, such as model.safetensors, that was there before
/// it.
constexpr const char* kSupersedes = "supersedes";

Json parse_index(const InputFile& index) { return parse_object(index, index.text(0, kLongestHeader + 1)); }

/// For each shard's file name, the tensors that the index expects there.
std::map<std::string, std::vector<std::string>> read_weight_map(const InputFile& index) {
  const Json json = parse_index(index);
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

/// False, with `archive` as it was, if a save replaced the index meanwhile.
bool try_read_shards(const InputFile& index, Archive& archive) {
  Archive whole{.path = archive.path};
  try {
    for (const auto& [name, tensors] : read_weight_map(index)) {
      Archive shard{.path = fs::path(index.path).replace_filename(name)};
      const InputFile file({shard.path, index.site}, index.options());
      read_safetensors(file, shard);
      file.check_unchanged();
      for (const std::string& tensor : tensors) whole.tensors[tensor] = shard.at(tensor, index.site);
      whole.metadata.merge(shard.metadata);
    }
  } catch (const Error&) {
    if (index.is_replaced()) return false;
    throw;
  }
  if (index.is_replaced()) return false;
  archive = std::move(whole);
  return true;
}

std::string digest_of(const InputFile& file) {
  constexpr std::uint64_t kPiece = 4 << 20;
  std::uint64_t digest = 0;
  for (std::uint64_t offset = 0; offset < file.size(); offset += kPiece) {
    const std::string piece = file.text(offset, kPiece);
    digest = XXH3_64bits_withSeed(piece.data(), piece.size(), digest);
  }
  return fmt::format("{:016x}", digest);
}

/// Nothing if there is no such file that could be loaded.
std::optional<std::string> digest_if_present(const FileUse& use) {
  try {
    return digest_of(InputFile(use, {}));
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::vector<Archive> split_into_shards(const Archive& archive, std::int64_t shard_bytes) {
  std::vector<Archive> shards;
  std::int64_t filled = 0;
  for (const auto& [name, tensor] : archive.tensors) {
    if (shards.empty() || filled + bytes_of(tensor) > shard_bytes) {
      shards.push_back({.metadata = archive.metadata});
      filled = 0;
    }
    shards.back().tensors.emplace(name, tensor);
    filled += bytes_of(tensor);
  }
  return shards;
}

/// The usual names, or where files have those already, the same with a number after the stem.
std::vector<fs::path> unused_shard_paths(const std::string& stem, std::size_t count) {
  for (int attempt = 1;; ++attempt) {
    PartName part{attempt == 1 ? stem : fmt::format("{}-v{}", stem, attempt), 1, count,
                  std::string(kSafetensorsExtension)};
    std::vector<fs::path> paths;
    for (; part.number <= count; ++part.number) paths.emplace_back(part.path());
    std::error_code ignored;
    if (std::ranges::none_of(paths, [&](const fs::path& path) { return fs::exists(path, ignored); }))
      return paths;
  }
}

/// The shards that belong to the index that is there now, by its list and by their names.
std::vector<fs::path> present_shards(const FileUse& use, const fs::path& stem) {
  std::vector<fs::path> paths;
  try {
    for (const std::string& shard : shards_of(InputFile(use, {}))) {
      if (shard.starts_with(stem.filename().string() + "-")) paths.push_back(stem.parent_path() / shard);
    }
  } catch (const Error&) {
    return {};
  }
  return paths;
}

/// Makes saves to one index take turns. Two at once would choose the same names, and mix their shards.
class SaveLock {
 public:
  explicit SaveLock(const FileUse& index)
      : path_(
            fs::path(index.path).replace_filename("." + fs::path(index.path).filename().string() + ".lock")) {
    // Each holder removes the file, so a lock on one that is gone is worth nothing.
    for (struct stat status{}; status.st_nlink == 0;) {
      file_.emplace(path_, O_RDWR | O_CREAT | O_NOFOLLOW);
      if (file_->number < 0) index.fail_to("create a file in its folder");
      if (flock(file_->number, LOCK_EX) != 0 && errno == EINTR) continue;
      if (fstat(file_->number, &status) != 0 && errno != ESTALE) index.fail_to("lock it");
    }
  }
  ~SaveLock() {
    unlink(path_.c_str());
    flock(file_->number, LOCK_UN);  // Closing is not enough, since a forked child shares the lock.
  }

 private:
  std::string path_;
  std::optional<Descriptor> file_;
};

}  // namespace

std::set<std::string> shards_of(const InputFile& index) {
  std::set<std::string> shards;
  for (const auto& [shard, tensors] : read_weight_map(index)) shards.insert(shard);
  return shards;
}

bool supersedes(const InputFile& index, const InputFile& single) {
  const Json json = parse_index(index);
  const auto metadata = json.find("metadata");
  return metadata != json.end() && metadata->contains(kSupersedes) &&
         (*metadata)[kSupersedes] == digest_of(single);
}

void read_shards(const InputFile& index, Archive& archive) {
  if (try_read_shards(index, archive)) return;
  constexpr int kMostRetries = 1000;
  for (int retry = 0; retry < kMostRetries; ++retry) {
    if (try_read_shards(InputFile(index, index.options()), archive)) return;
  }
  index.fail("it was saved again during each of {} tries to read it", kMostRetries);
}

void write_shards(const FileUse& use, const Archive& archive, const SaveOptions& options) {
  if (options.shard_bytes < 1) fail(use.site, ErrorKind::Value, "shard_bytes is {}", options.shard_bytes);
  if (archive.tensors.empty() && !archive.metadata.empty()) {
    fail(use.site, ErrorKind::Value, "with no tensors there is no shard to hold the metadata");
  }
  const std::string stem = use.path.substr(0, use.path.size() - kShardIndexExtension.size());
  const std::string single = stem + std::string(kSafetensorsExtension);
  const std::vector<Archive> shards = split_into_shards(archive, options.shard_bytes);
  const SaveLock lock(use);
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
      for (const auto& [name, tensor] : shards[shard].tensors) {
        weight_map[name] = paths[shard].filename().string();
        total += bytes_of(tensor);
      }
    }
    Json metadata = {{"total_size", total}};
    if (const auto digest = digest_if_present({single, use.site})) metadata[kSupersedes] = *digest;
    index.write(to_text(use, {{"metadata", metadata}, {"weight_map", weight_map}}, 2) + "\n");
    index.date_after(single);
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
