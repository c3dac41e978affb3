#include <algorithm>
#include <cctype>
#include <filesystem>

#include "io/formats.h"
#include "io/model_folder.h"

namespace tarry {
namespace {

using namespace std::string_view_literals;

/// What a format has room for, beside plain tensors.
enum class Extras : std::uint8_t { None, TextMetadata, All };

struct Format {
  std::string_view extension;
  bool (*starts_so)(std::string_view start);
  void (*read)(const InputFile&, Archive&);
  void (*write)(const FileUse&, const Archive&, const SaveOptions&);
  Extras extras;
};

/// The high half of the header's length, and the header's first byte.
bool starts_as_safetensors(std::string_view start) {
  return start.size() > 8 && start.substr(4).starts_with("\0\0\0\0{"sv);
}

bool starts_as_json(std::string_view start) {
  const std::size_t first = start.find_first_not_of("\xEF\xBB\xBF \t\r\n");  // With a byte-order mark.
  return first != std::string_view::npos && start[first] == '{' && start.find('\0') == std::string_view::npos;
}

bool starts_as_npy(std::string_view start) { return start.starts_with(kNpyMagic); }
bool starts_as_zip(std::string_view start) {
  return start.starts_with("PK\3\4") || start.starts_with("PK\5\6");
}
bool starts_as_gguf(std::string_view start) { return start.starts_with(kGgufMagic); }

// Safetensors is tried first, since the length that it starts with may look like another format's magic.
constexpr Format kFormats[] = {
    {kSafetensorsExtension, starts_as_safetensors, read_safetensors, write_safetensors, Extras::TextMetadata},
    {kShardIndexExtension, starts_as_json, read_shards, write_shards, Extras::TextMetadata},
    {".npy", starts_as_npy, read_npy, write_npy, Extras::None},
    {".npz", starts_as_zip, read_npz, write_npz, Extras::None},
    {".gguf", starts_as_gguf, read_gguf, write_gguf, Extras::All},
};

FileUse checked_use(const std::string& path, const CallSite& site) {
  if (path.find('\0') != std::string::npos) {
    fail(site, ErrorKind::Value, "the path {} has a null character", quote(path));
  }
  return {path, site};
}

const Format* format_by_extension(std::string name) {
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  for (const Format& format : kFormats) {
    if (name.ends_with(format.extension)) return &format;
  }
  return nullptr;
}

const Format& format_to_read(const InputFile& file) {
  const std::string start = file.text(0, 64);
  for (const Format& format : kFormats) {
    if (format.starts_so(start)) return format;
  }
  // The reader that the name calls for can say what is wrong with it.
  if (const Format* const named = format_by_extension(file.path)) return *named;
  file.fail("it is not a safetensors, NumPy or GGUF file; it starts with {}", quote(start.substr(0, 16)));
}

const Format& format_to_write(const FileUse& use) {
  if (const Format* const named = format_by_extension(use.path)) return *named;
  std::string known;
  for (const Format& format : kFormats) known += fmt::format(" {}", format.extension);
  use.fail("the name must end in one of{}", known);
}

/// Refuses what `format` would drop.
void check_room(const Format& format, const Archive& archive, const CallSite& site) {
  if (format.extras == Extras::All) return;
  if (!archive.quantized.empty()) {
    fail(site, ErrorKind::Type,
         "tensor {} is quantised, which a {} file cannot hold; dequantize it, or save a .gguf",
         quote(archive.quantized.begin()->first), format.extension);
  }
  constexpr const char* kRemedy = "leave it out (in Python, pass metadata={}), or save a";
  for (const auto& [key, value] : archive.metadata) {
    if (!std::holds_alternative<std::string>(value)) {
      fail(site, ErrorKind::Type, "the metadata {} is not text, so a {} file cannot hold it; {} .gguf",
           quote(key), format.extension, kRemedy);
    }
    // Hugging Face marks each safetensors file with {"format": "pt"}, which says nothing of the model.
    if (format.extras == Extras::None && key != "format") {
      fail(site, ErrorKind::Value, "a {} file cannot hold the metadata {}; {} .safetensors", format.extension,
           quote(key), kRemedy);
    }
  }
}

}  // namespace

bool Archive::contains(const std::string& name) const {
  return tensors.contains(name) || quantized.contains(name);
}

// The result is const so that `archive[name] = x`, which would change nothing, does not compile.
const Weight Archive::operator[](const std::string& name) const {
  const auto found = quantized.find(name);
  return found != quantized.end() ? Weight(found->second) : at(name, CallSite("", 0));
}

const Tensor& Archive::at(const std::string& name, CallSite site) const {
  const auto found = tensors.lower_bound(name);
  if (found != tensors.end() && found->first == name) return found->second;
  const FileUse use{path, site.named("at")};
  if (quantized.contains(name)) use.fail("tensor {} is quantised, and so is in `quantized`", quote(name));
  if (tensors.empty()) use.fail("there is no tensor {}", quote(name));
  use.fail("there is no tensor {} among its {}; a near name is {}", quote(name),
           tensors.size() + quantized.size(),
           quote((found != tensors.end() ? found : std::prev(found))->first));
}

void Archive::save(const std::string& to, const SaveOptions& options, CallSite site) const {
  const FileUse use = checked_use(to, site.named("save"));
  const Format& format = format_to_write(use);
  Archive whole = *this;
  for (const auto& [key, text] : options.metadata) whole.metadata[key] = text;
  check_room(format, whole, use.site);

  std::vector<const Tensor*> to_compute;
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.defined()) fail(use.site, ErrorKind::Value, "tensor {} is undefined", quote(name));
    if (quantized.contains(name)) fail(use.site, ErrorKind::Value, "two tensors are named {}", quote(name));
    // One that may go back as blocks need not be expanded.
    if (!encoding.blocks.contains(name)) to_compute.push_back(&tensor);
  }
  eval(to_compute);
  format.write(use, whole, options);
}

Archive load(const std::string& path, const LoadOptions& options, CallSite site) {
  FileUse use = checked_use(path, site.named("load"));
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) use.path = weights_in(use);
  const InputFile file(use, options);
  Archive archive{.path = use.path};
  format_to_read(file).read(file, archive);
  file.check_unchanged();
  return archive;
}

void save(const std::string& path, const NamedTensors& tensors, const SaveOptions& options, CallSite site) {
  Archive{.tensors = tensors}.save(path, options, site);
}

}  // namespace tarry
