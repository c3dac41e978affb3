#pragma once

#include <filesystem>
#include <optional>

namespace tarry {

/// The CPUs' worth of time that this process's control groups allow, rounded up, if they set a limit.
/// `root` is where /proc and /sys are found.
std::optional<int> cpu_quota(const std::filesystem::path& root = "/");

/// The CPUs that this process can keep busy, by its affinity and its quota.
int cpu_allowance();

}  // namespace tarry
