#include "runtime/cpu_allowance.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>
#include <thread>

#include <sched.h>

namespace tarry {
namespace {

/// One group's own limit. Version 2 of cgroups writes "max" for none, and version 1 writes -1.
std::optional<int> limit_of(const std::filesystem::path& group) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::ceil(quota / period));
}

}  // namespace

std::optional<int> cpu_quota(const std::filesystem::path& root) {
  std::optional<int> least;
  std::ifstream memberships(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(memberships, id, ':') && std::getline(memberships, controllers, ':') &&
         std::getline(memberships, path)) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    // Every ancestor's limit applies too. In a container, the mount's root is the container's own group.
    for (auto group = std::filesystem::path(path).relative_path();; group = group.parent_path()) {
      if (const auto limit = limit_of(root / "sys/fs/cgroup" / controllers / group)) {
        least = std::min(*limit, least.value_or(*limit));
      }
      if (group.empty()) break;
    }
  }
  return least;
}

int cpu_allowance() {
  cpu_set_t affinity;
  const int cpus = sched_getaffinity(0, sizeof(affinity), &affinity) == 0
                       ? CPU_COUNT(&affinity)
                       : static_cast<int>(std::thread::hardware_concurrency());
  return std::max(1, std::min(cpus, cpu_quota().value_or(cpus)));
}

}  // namespace tarry
