#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>

#include "streams/executable.h"
#include "streams/tuning.h"

namespace tarry {

/// One stream's executables, by the structure of their graphs. It forgets the least recently used, and makes
/// more room while what it has forgotten is asked for again.
class PlanCache {
 public:
  /// The capacity is in bytes of keys.
  explicit PlanCache(std::size_t capacity = kPlanCacheBytes)
      : least_capacity_(capacity), capacity_(capacity) {}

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
  struct Dropped {
    std::size_t hash;
    std::size_t weight;
  };

  Structure* touch(std::string_view key);
  void adapt_capacity(std::string_view missed);
  void drop_oldest();

  std::list<Structure> recent_;
  std::unordered_map<std::string_view, std::list<Structure>::iterator, Hash> places_;
  std::size_t weight_ = 0;
  const std::size_t least_capacity_;
  std::size_t capacity_;
  /// The latest to be dropped, as many as the cache could grow to hold.
  std::deque<Dropped> dropped_;
  std::size_t dropped_weight_ = 0;
};

}  // namespace tarry
