#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "tarry/quantized.h"
#include "tarry/tensor.h"

namespace tarry {

using NamedTensors = std::map<std::string, Tensor>;

/// A safetensors file holds only text. A GGUF file holds all of these.
using MetadataValue = std::variant<std::string, bool, std::int64_t, double, std::vector<std::string>,
                                   std::vector<std::int64_t>, std::vector<double>>;

/// What a weight file holds. The one tensor of a .npy file is named "arr_0".
struct TARRY_API Archive {
  std::string path;
  NamedTensors tensors;
  std::map<std::string, QuantizedTensor> quantized;  ///< The Q8_0 and Q4_0 tensors of a GGUF file.
  std::map<std::string, MetadataValue> metadata;

  /// In either map.
  bool contains(const std::string& name) const;
  /// Throws an error that names the file if there is no such tensor.
  const Tensor& at(const std::string& name, CallSite site = CallSite()) const;
};

struct LoadOptions {
  Device device = default_device();
  /// On the CPU, tensors from safetensors and GGUF files use the mapped file, which other programs must then
  /// not write. With `copy` they are read into memory, as those from NumPy's files always are.
  bool copy = false;
};

/// Reads a .safetensors, .safetensors.index.json, .npy, .npz or .gguf file, or a model's folder.
TARRY_API Archive load(const std::string& path, const LoadOptions& options = {}, CallSite site = CallSite());

struct SaveOptions {
  std::map<std::string, std::string> metadata;  ///< Only safetensors files have any.
  bool compress = false;                        ///< For .npz.
  std::int64_t shard_bytes = 5'000'000'000;     ///< For .safetensors.index.json.
};

/// Writes a .safetensors, .safetensors.index.json, .npy or .npz file. If it fails, or the process is killed,
/// what was at `path` is unchanged. Tensors that were loaded from there keep their values.
TARRY_API void save(const std::string& path, const NamedTensors& tensors, const SaveOptions& options = {},
                    CallSite site = CallSite());

}  // namespace tarry
