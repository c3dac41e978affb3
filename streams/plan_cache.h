#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>

#include "streams/executable.h"

namespace tarry {

/// One stream's executables, by the structure of their graphs. It forgets the least recently used.
class PlanCache {
 public:
  /// An executable of this structure whose guards hold, fitted to the parameters. Null if there is none.
  Executable* find(std::span<const std::uint32_t> key, std::span<const std::int64_t> parameters);

  /// The plan of this structure that was used last, whatever its guards. Null if there is none.
  const Plan* latest(std::span<const std::uint32_t> key);

  /// What it returns is valid until the next call.
  Executable& add(std::span<const std::uint32_t> key, std::unique_ptr<Executable> executable);

 private:
  struct Structure {
    std::string key;
    std::list<std::unique_ptr<Executable>> variants;  ///< The most recently used first.
  };
  struct Hash {
    std::size_t operator()(std::string_view key) const;
  };

  Structure* touch(std::string_view key);

  std::list<Structure> recent_;
  std::unordered_map<std::string_view, std::list<Structure>::iterator, Hash> places_;
  std::size_t weight_ = 0;
};

}  // namespace tarry
