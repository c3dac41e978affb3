#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <string>
#include <system_error>
#include <utility>
#include <variant>
#include <vector>

#include "tarry/quantized.h"
#include "tarry/tensor.h"

namespace tarry {

using NamedTensors = std::map<std::string, Tensor>;

/// Any tensor of a file, quantised or not.
using Weight = std::variant<Tensor, QuantizedTensor>;

struct InnerArray;

/// A safetensors file holds only text. A GGUF file holds all of these, and its text need not be UTF-8.
/// Integers are loaded as unsigned only where `int64_t` cannot hold them.
using MetadataValue =
    std::variant<std::string, bool, std::int64_t, double, std::vector<std::string>, std::vector<std::int64_t>,
                 std::vector<double>, std::uint64_t, std::vector<std::uint64_t>, std::vector<InnerArray>>;

/// An element of an array of arrays.
struct InnerArray {
  MetadataValue elements;
  bool operator==(const InnerArray&) const = default;
};

/// How a GGUF file stored what `load` has widened, so that `save` can store it in the same way.
struct GgufEncoding {
  /// By key, GGUF's value type for the number, or for the elements of each innermost array.
  std::map<std::string, std::vector<std::uint32_t>> metadata_types;
  /// By name, the ggml type and the bytes of each tensor that is expanded to float32.
  std::map<std::string, std::pair<std::uint32_t, Tensor>> blocks;
};

struct SaveOptions {
  std::map<std::string, std::string>
      metadata;                              ///< For safetensors and GGUF. It is added to an archive's own.
  bool compress = false;                     ///< For .npz.
  std::int64_t shard_bytes = 5'000'000'000;  ///< For .safetensors.index.json.
};

/// What a weight file holds. The one tensor of a .npy file is named "arr_0".
struct TARRY_API Archive {
  std::string path;
  /// One of a type that Tarry lacks is here too. Reading or saving it throws an error that names it.
  NamedTensors tensors;
  std::map<std::string, QuantizedTensor> quantized;  ///< The Q8_0 and Q4_0 tensors of a GGUF file.
  std::map<std::string, MetadataValue> metadata;
  GgufEncoding encoding;

  /// In either map.
  bool contains(const std::string& name) const;
  /// From either map. Throws an error that names the file if there is no such tensor.
  const Weight operator[](const std::string& name) const;
  /// The same, for a tensor that is not quantised.
  const Tensor& at(const std::string& name, CallSite site = CallSite()) const;
  /// As `tarry::save`, with every tensor and the metadata. Throws if the format cannot hold them all.
  void save(const std::string& to, const SaveOptions& options = {}, CallSite site = CallSite()) const;
};

/// An error of kind `File` that the operating system caused, and not the file's contents.
class TARRY_API SystemError : public Error {
 public:
  SystemError(const std::string& message, std::error_code code)
      : Error(ErrorKind::File, message), code_(code) {}
  std::error_code code() const noexcept { return code_; }

 private:
  std::error_code code_;
};

struct LoadOptions {
  Device device = default_device();
  /// If false, CPU tensors from safetensors and GGUF files borrow the file's own pages. That takes no time
  /// and no memory, and is for files that no program will write to while the tensors live.
  bool copy = true;
};

/// Reads a safetensors, NumPy or GGUF file, all the shards of an index or the parts of a split GGUF, or the
/// model in a folder. The contents choose the format.
TARRY_API Archive load(const std::string& path, const LoadOptions& options = {}, CallSite site = CallSite());

/// Writes a .safetensors, .safetensors.index.json, .npy, .npz or .gguf file. If it fails, or the process is
/// killed, what was at `path` is unchanged. Tensors that were loaded from there keep their values.
TARRY_API void save(const std::string& path, const NamedTensors& tensors, const SaveOptions& options = {},
                    CallSite site = CallSite());

/// A template, so that a list in braces always means `NamedTensors`.
void save(const std::string& path, const std::same_as<Archive> auto& archive, const SaveOptions& options = {},
          CallSite site = CallSite()) {
  archive.save(path, options, site);
}

}  // namespace tarry
