#include "graph/callers.h"

#include <array>
#include <cstdint>
#include <new>

#include <fmt/format.h>

namespace tarry {
namespace {

// It holds 40,000 chains with paths of 80 characters. Pages that are not used cost no memory.
alignas(CallSite) constinit std::array<char, 4 << 20> arena{};
constinit std::size_t arena_used = 0;

/// A place's name comes from a file, so unless it is plain it is quoted, with escapes.
std::string place_of(const CallSite& site) {
  if (site.line != CallSite::kNamedPlace) return fmt::format("{}:{}", site.file, site.line);
  const std::string quoted = fmt::format("{:?}", site.file);
  return quoted == fmt::format("\"{}\"", site.file) ? site.file : quoted;
}

}  // namespace

const char* store_with_caller(std::string_view file, const CallSite& caller) {
  const std::size_t padded_name = (file.size() / alignof(CallSite) + 1) * alignof(CallSite);
  if (sizeof(CallSite) + padded_name > arena.size() - arena_used) return nullptr;
  char* const entry = arena.data() + arena_used;
  arena_used += sizeof(CallSite) + padded_name;
  new (entry) CallSite(caller);
  char* const name = entry + sizeof(CallSite);
  file.copy(name, file.size());  // The arena's zeros end it.
  return name;
}

const CallSite* caller_of(const CallSite& site) {
  const auto offset =
      reinterpret_cast<std::uintptr_t>(site.file) - reinterpret_cast<std::uintptr_t>(arena.data());
  if (offset >= arena.size()) return nullptr;
  return std::launder(reinterpret_cast<const CallSite*>(site.file - sizeof(CallSite)));
}

std::string to_string(const CallSite& site) {
  std::string text = place_of(site);
  for (const CallSite* caller = caller_of(site); caller != nullptr; caller = caller_of(*caller))
    text += " < " + place_of(*caller);
  return text;
}

}  // namespace tarry
