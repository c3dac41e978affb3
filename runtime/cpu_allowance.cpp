#include "runtime/cpu_allowance.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include <dlfcn.h>
#include <link.h>

#include "runtime/environment.h"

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

/// The loaded libraries named like libgomp, libomp or libiomp5. Wheels bring their own, under names of their
/// own.
std::vector<std::string> openmp_libraries() {
  std::vector<std::string> paths;
  const auto note = [](dl_phdr_info* library, std::size_t /*size*/, void* found) {
    const std::string name = std::filesystem::path(library->dlpi_name).filename();
    if (name.starts_with("libgomp") || name.starts_with("libomp") || name.starts_with("libiomp"))
      static_cast<std::vector<std::string>*>(found)->emplace_back(library->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(note, &paths);
  return paths;
}

/// OpenMP's places are the affinity that the process had before it was bound, or what `OMP_PLACES` chose of
/// it.
void add_places(void* openmp, cpu_set_t& cpus) {
  const auto count_places = reinterpret_cast<int (*)()>(dlsym(openmp, "omp_get_num_places"));
  const auto count_cpus = reinterpret_cast<int (*)(int)>(dlsym(openmp, "omp_get_place_num_procs"));
  const auto list_cpus = reinterpret_cast<void (*)(int, int*)>(dlsym(openmp, "omp_get_place_proc_ids"));
  if (count_places == nullptr || count_cpus == nullptr || list_cpus == nullptr) return;
  for (int place = 0; place < count_places(); ++place) {
    std::vector<int> ids(count_cpus(place));
    list_cpus(place, ids.data());
    for (const int id : ids) CPU_SET(id, &cpus);
  }
}

/// Asking a library for its places starts it up, so none is asked without cause.
bool may_openmp_bind() {
  return environment_text("OMP_PROC_BIND") || environment_text("OMP_PLACES") ||
         environment_text("GOMP_CPU_AFFINITY") || environment_text("KMP_AFFINITY");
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

std::optional<cpu_set_t> allowed_cpus() {
  cpu_set_t cpus;
  if (sched_getaffinity(0, sizeof(cpus), &cpus) != 0) return std::nullopt;
  if (!may_openmp_bind()) return cpus;
  for (const std::string& path : openmp_libraries()) {
    if (void* const openmp = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
      add_places(openmp, cpus);
      dlclose(openmp);
    }
  }
  return cpus;
}

int cpu_allowance() {
  const auto allowed = allowed_cpus();
  const int cpus = allowed ? CPU_COUNT(&*allowed) : static_cast<int>(std::thread::hardware_concurrency());
  return std::max(1, std::min(cpus, cpu_quota().value_or(cpus)));
}

}  // namespace tarry
