#pragma once

#include <set>

#include "io/file.h"

// A reader adds to `archive`. A writer's tensors are all defined, and it is given only the kinds of tensor
// and of metadata that its format holds.

namespace tarry {

void read_safetensors(const InputFile& file, Archive& archive);
void write_safetensors(const FileUse& use, const Archive& archive, const SaveOptions& options);

inline constexpr std::string_view kSafetensorsExtension = ".safetensors";
inline constexpr std::string_view kShardIndexExtension = ".safetensors.index.json";
/// What the name of an index adds to that of the single file that it stands for.
inline constexpr std::string_view kIndexSuffix = kShardIndexExtension.substr(kSafetensorsExtension.size());
void read_shards(const InputFile& index, Archive& archive);
void write_shards(const FileUse& use, const Archive& archive, const SaveOptions& options);
/// The files that an index names, relative to its folder.
std::set<std::string> shards_of(const InputFile& index);
/// True if `single`, with the contents that it has now, was there when the shards were saved.
bool supersedes(const InputFile& index, const InputFile& single);

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";
void read_npy(const InputFile& file, Archive& archive);
void write_npy(const FileUse& use, const Archive& archive, const SaveOptions& options);

void read_npz(const InputFile& file, Archive& archive);
void write_npz(const FileUse& use, const Archive& archive, const SaveOptions& options);

inline constexpr std::string_view kGgufMagic = "GGUF";
void read_gguf(const InputFile& file, Archive& archive);
void write_gguf(const FileUse& use, const Archive& archive, const SaveOptions& options);

}  // namespace tarry
