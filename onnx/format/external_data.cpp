#include "onnx/format/external_data.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <filesystem>
#include <system_error>

#include "onnx/format/limits.h"

namespace tarry::onnx {
namespace {

namespace fs = std::filesystem;

/// Some exporters write a file for each tensor, and a process may open only about a thousand.
constexpr std::size_t kMostOpenFiles = 32;

bool is_inside(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

}  // namespace

/// In a Hugging Face snapshot, the model and its data are both links into one folder of blobs. So the data
/// may be in the model's folder, or in that of the file that the model's path leads to.
std::string ExternalData::resolve(const std::string& tensor, const std::string& location) const {
  const fs::path relative = fs::path(location).lexically_normal();
  if (location.empty() || location.find('\0') != std::string::npos)
    model_.fail("tensor {} has external data, and no valid location for it", quote(tensor));
  const auto fail_outside = [&] {
    model_.fail("the external data {} of tensor {} is outside the model's folder", quote(location),
                quote(tensor));
  };
  if (relative.is_absolute() || *relative.begin() == "..") fail_outside();

  std::error_code error;
  const auto canonical = [&](const fs::path& path) {
    fs::path resolved = fs::canonical(path, error);
    if (error) model_.fail_to("reach its folder", error.value());
    return resolved;
  };
  const std::array folders{canonical((fs::path(".") / model_.path).parent_path()),
                           canonical(model_.path).parent_path()};
  fs::path path = fs::canonical(folders[0] / relative, error);
  if (error) path = fs::canonical(folders[1] / relative, error);
  if (error) {
    model_.fail_to(fmt::format("open the external data {} of tensor {}", quote(location), quote(tensor)),
                   error.value());
  }
  if (!is_inside(path, folders[0]) && !is_inside(path, folders[1])) fail_outside();
  return path;
}

std::optional<std::uint64_t> ExternalData::number(const std::string& tensor, const Entries& entries,
                                                  const char* key) const {
  const auto entry = entries.find(key);
  if (entry == entries.end()) return std::nullopt;
  const std::string& text = entry->second;
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size())
    model_.fail("the external data of tensor {} has the {} {}", quote(tensor), key, quote(text));
  return value;
}

ExternalData::Place ExternalData::find(const std::string& tensor, const Entries& entries,
                                       std::uint64_t size) {
  if (model_file_ == nullptr)
    model_.fail("tensor {} has external data, so the model must be loaded from its path", quote(tensor));
  const std::uint64_t offset = number(tensor, entries, "offset").value_or(0);
  const std::uint64_t length = number(tensor, entries, "length").value_or(size);
  if (length != size)
    model_.fail("tensor {} takes {} bytes, but its external data has the length {}", quote(tensor), size,
                length);

  const std::string location = entries.contains("location") ? entries.at("location") : "";
  if (!open_.contains(location)) {
    if (open_.size() == kMostOpenFiles) finish();
    open_.try_emplace(location, FileUse{resolve(tensor, location), model_.site}, model_file_->options());
  }
  Source& source = open_.at(location).source;
  if (offset > source.size() || size > source.size() - offset) {
    source.fail("the file is cut short: tensor {} takes {} bytes from byte {}, and the file has {}",
                quote(tensor), size, offset, source.size());
  }
  std::uint64_t& taken = bytes_taken_[source.path];
  taken += size;
  if (taken > kMostSharing * source.size())
    source.fail("the model's tensors come to more than {} times this file, which is the limit", kMostSharing);
  return {&source, offset};
}

void ExternalData::finish() {
  for (auto& [location, each] : open_) each.source.finish();
  open_.clear();
}

}  // namespace tarry::onnx
