#pragma once

#include "io/gguf/cursor.h"

namespace tarry::gguf {

/// Adds the key and the value at the cursor to `archive`, and notes the value's type.
void read_setting(Cursor& cursor, Archive& archive);

/// Writes each key and value, in the type that it was loaded with if it was.
void write_settings(Header& header, const Archive& archive, const CallSite& site);

/// Nothing if the key is missing. Fails if its value is no integer, or is below `least`.
std::optional<std::int64_t> integer_setting(const FileUse& file, const Archive& archive,
                                            const std::string& key, std::int64_t least);

/// Of the data, and of each tensor in it.
std::int64_t alignment_of(const FileUse& file, const Archive& archive);

}  // namespace tarry::gguf
