#pragma once

#include "io/file.h"

// A reader adds to `archive`. A writer's tensors are all defined.

namespace tarry {

void read_safetensors(const InputFile& file, Archive& archive);
void write_safetensors(const FileUse& use, const NamedTensors& tensors, const SaveOptions& options);

inline constexpr std::string_view kShardIndexExtension = ".safetensors.index.json";
void read_shards(const InputFile& index, Archive& archive);
void write_shards(const FileUse& use, const NamedTensors& tensors, const SaveOptions& options);

void read_npy(const InputFile& file, Archive& archive);
void write_npy(const FileUse& use, const NamedTensors& tensors, const SaveOptions& options);

void read_npz(const InputFile& file, Archive& archive);
void write_npz(const FileUse& use, const NamedTensors& tensors, const SaveOptions& options);

void read_gguf(const InputFile& file, Archive& archive);

}  // namespace tarry
