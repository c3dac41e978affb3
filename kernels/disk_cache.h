#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

// One file for each binary, in `cache_dir()`: a checksum, then the binary. The cache is only ever a shortcut,
// so no failure here is an error. Its files are code that will run, so it is used only if nobody but this
// user and root can write to it.

namespace tarry {

using Digest = std::array<unsigned char, 16>;
Digest digest_of(std::string_view text);

/// Whether it exists, and nobody but this user and root can write to it.
bool is_trusted_folder(const std::string& folder);

/// Nothing if the entry is missing, damaged or not to be trusted.
std::optional<std::string> read_cached(const Digest& key);

/// Publishes the entry whole or not at all, and drops the oldest ones if the cache is over its bound.
void write_cached(const Digest& key, std::string_view binary);

}  // namespace tarry
