#include <algorithm>
#include <cctype>
#include <filesystem>

#include "io/formats.h"

namespace tarry {
namespace {

struct Format {
  std::string_view extension;
  void (*read)(const InputFile&, Archive&);
  void (*write)(const FileUse&, const NamedTensors&, const SaveOptions&);
  bool has_metadata;
};

constexpr Format kFormats[] = {
    {".safetensors", read_safetensors, write_safetensors, true},
    {kShardIndexExtension, read_shards, write_shards, true},
    {".npy", read_npy, write_npy, false},
    {".npz", read_npz, write_npz, false},
    {".gguf", read_gguf, nullptr, true},
};

const Format& format_of(const FileUse& use) {
  if (use.path.find('\0') != std::string::npos) {
    fail(use.site, ErrorKind::Value, "the path {} has a null character", quote(use.path));
  }
  std::string name = use.path;
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  std::string known;
  for (const Format& format : kFormats) {
    if (name.ends_with(format.extension)) return format;
    known += fmt::format(" {}", format.extension);
  }
  use.fail("the name must end in one of{}", known);
}

/// The weights of a model's folder, as Hugging Face lays it out. Any other path stands for itself.
std::string weights_in(const FileUse& use) {
  std::error_code ignored;
  const auto type = std::filesystem::status(use.path, ignored).type();
  const bool names_no_format = !std::filesystem::path(use.path).has_extension();
  if (type == std::filesystem::file_type::not_found && names_no_format) use.fail("there is no such folder");
  if (type != std::filesystem::file_type::directory) return use.path;
  for (const char* name : {"model.safetensors", "model.safetensors.index.json"}) {
    const auto file = std::filesystem::path(use.path) / name;
    if (std::filesystem::exists(file, ignored)) return file;
  }
  use.fail("the folder has neither model.safetensors nor model.safetensors.index.json");
}

}  // namespace

bool Archive::contains(const std::string& name) const {
  return tensors.contains(name) || quantized.contains(name);
}

const Tensor& Archive::at(const std::string& name, CallSite site) const {
  const auto found = tensors.lower_bound(name);
  if (found != tensors.end() && found->first == name) return found->second;
  const FileUse use{path, site.named("at")};
  if (quantized.contains(name)) use.fail("tensor {} is quantised, and so is in `quantized`", quote(name));
  if (tensors.empty()) use.fail("there is no tensor {}, nor any other", quote(name));
  use.fail("there is no tensor {} among its {}; a near name is {}", quote(name), tensors.size(),
           quote((found != tensors.end() ? found : std::prev(found))->first));
}

Archive load(const std::string& path, const LoadOptions& options, CallSite site) {
  FileUse use{path, site.named("load")};
  use.path = weights_in(use);
  const Format& format = format_of(use);
  Archive archive{.path = use.path};
  format.read(InputFile(use, options), archive);
  return archive;
}

void save(const std::string& path, const NamedTensors& tensors, const SaveOptions& options, CallSite site) {
  const FileUse use{path, site.named("save")};
  const Format& format = format_of(use);
  if (format.write == nullptr) fail(use.site, ErrorKind::Value, "{} files are only read", format.extension);
  if (!options.metadata.empty() && !format.has_metadata) {
    fail(use.site, ErrorKind::Value, "a {} file cannot hold metadata", format.extension);
  }
  std::vector<const Tensor*> all;
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.defined()) fail(use.site, ErrorKind::Value, "tensor {} is undefined", quote(name));
    all.push_back(&tensor);
  }
  eval(all);
  format.write(use, tensors, options);
}

}  // namespace tarry
