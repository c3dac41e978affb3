#pragma once

#include <filesystem>
#include <optional>

#include <sched.h>

namespace tarry {

/// The CPUs' worth of time that this process's control groups allow, rounded up, if they set a limit.
/// `root` is where /proc and /sys are found.
std::optional<int> cpu_quota(const std::filesystem::path& root = "/");

/// This thread's affinity, and the CPUs that an OpenMP library has taken out of it: under `OMP_PROC_BIND`,
/// one binds the thread that loads it to a single core. None if the system has more CPUs than a set holds.
std::optional<cpu_set_t> allowed_cpus();

/// The CPUs that this process can keep busy, by those and by its quota.
int cpu_allowance();

}  // namespace tarry
