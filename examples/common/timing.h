#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

namespace examples {

double seconds_for(const auto& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// The median time of `repeats` runs after a first, or with no repeats the time of that first.
double median_seconds(int repeats, const auto& work) {
  std::vector<double> times{seconds_for(work)};
  if (repeats > 0) times.clear();
  while (std::ssize(times) < repeats) times.push_back(seconds_for(work));
  return median(times);
}

}  // namespace examples
