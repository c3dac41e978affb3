#include "io/model_folder.h"

#include <filesystem>

#include <fmt/ranges.h>

#include "io/formats.h"
#include "io/part_name.h"

namespace tarry {
namespace {

namespace fs = std::filesystem;
using Names = std::set<std::string>;

/// Hidden files are left out: macOS puts a "._model.safetensors" beside each file on some disks.
Names weight_files(const FileUse& folder) {
  Names names;
  std::error_code error;
  for (fs::directory_iterator entry(folder.path, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with('.') && (name.ends_with(kSafetensorsExtension) ||
                                   name.ends_with(kShardIndexExtension) || name.ends_with(".gguf"))) {
      names.insert(name);
    }
  }
  if (error) folder.fail_to("list it", error.value());
  return names;
}

/// One name for each model: that of its file, of its first part, or of its index without ".index.json".
Names models_among(const FileUse& folder, Names files) {
  Names models;
  for (const std::string& name : Names(files)) {
    if (!name.ends_with(kShardIndexExtension)) continue;
    models.insert(name.substr(0, name.size() - kIndexSuffix.size()));
    files.erase(name);
    for (const std::string& shard : shards_of(InputFile({fs::path(folder.path) / name, folder.site}, {})))
      files.erase(shard);
  }
  const bool has_index = !models.empty();
  for (const std::string& name : files) {
    std::optional<PartName> part = PartName::parse(name);
    if (!part) {
      models.insert(name);
    } else if (part->extension != kSafetensorsExtension) {
      part->number = 1;
      models.insert(part->path());
    } else if (!has_index) {  // Beside an index, a shard that it does not name is from another save.
      folder.fail("the folder has the shard {}, and no index that names it", quote(name));
    }
  }
  return models;
}

/// A file's time changes when it is copied, so it is trusted only where the index's own record agrees.
std::string saved_last(const FileUse& folder, const std::string& single, const std::string& index) {
  const bool superseded =
      supersedes(InputFile({index, folder.site}, {}), InputFile({single, folder.site}, {}));
  std::error_code ignored;
  const auto order = fs::last_write_time(index, ignored) <=> fs::last_write_time(single, ignored);
  if (superseded && std::is_gteq(order)) return index;
  if (!superseded && std::is_lt(order)) return single;
  folder.fail("it is not clear whether '{}' or '{}' was saved last; load one by name, or remove the other",
              single, index);
}

}  // namespace

std::string weights_in(const FileUse& folder) {
  const Names files = weight_files(folder);
  const auto has_index = [&](const std::string& name) {
    return files.contains(name + std::string(kIndexSuffix));
  };
  std::string name = "model.safetensors";
  if (!files.contains(name) && !has_index(name)) {
    const Names models = models_among(folder, files);
    if (models.empty()) folder.fail("the folder has no safetensors or GGUF file");
    if (models.size() > 1) {
      folder.fail("the folder has several models, so load one by name: {}", fmt::join(models, ", "));
    }
    name = *models.begin();
  }
  std::string single = fs::path(folder.path) / name;
  if (!has_index(name)) return single;
  std::string index = single + std::string(kIndexSuffix);
  // An index may name the single file as its only shard.
  if (!files.contains(name) || shards_of(InputFile({index, folder.site}, {})).contains(name)) return index;
  return saved_last(folder, single, index);
}

}  // namespace tarry
