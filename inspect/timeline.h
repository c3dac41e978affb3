#pragma once

#include <functional>
#include <string>
#include <vector>

#include "inspect/history.h"

namespace tarry::inspect {

/// On one track, two of these either nest or do not overlap, and the outer comes first.
struct Interval {
  std::string track;
  const char* category;
  std::string name;
  std::int64_t start;
  std::int64_t end;
  std::vector<std::pair<const char*, std::string>> details{};
};

/// Each stream has a track. Its kernels compile at once, so those get further tracks.
void walk_timeline(const History& history, const std::function<void(const Interval&)>& visit);

}  // namespace tarry::inspect
