#include "inspect/system.h"

#include <algorithm>
#include <filesystem>

#include "graph/fail.h"
#include "inspect/wording.h"
#include "kernels/cpu/isa/host.h"
#include "kernels/disk_cache.h"
#include "runtime/cuda/driver.h"
#include "runtime/cuda/nvrtc.h"
#include "tarry/control.h"
#include "tarry/debug.h"
#include "tarry/settings.h"

namespace tarry {
namespace {

using namespace inspect;
namespace fs = std::filesystem;

void survey_gpus(SystemFacts& system) {
  try {
    const cuda::Driver& driver = cuda::driver();
    for (int index = 0; index < driver.device_count; ++index) {
      const cuda::Gpu& gpu = cuda::gpu(index);
      system.devices.emplace_back(to_string(gpu.device),
                                  fmt::format("{}, sm_{}, {} multiprocessors, driver for CUDA {}", gpu.name,
                                              gpu.capability, gpu.multiprocessors, driver.major_version));
    }
    const cuda::Nvrtc needed_too(driver.major_version);
  } catch (const Error& error) {
    system.cuda_problem = error.what();
    std::ranges::replace(system.cuda_problem, '\n', ' ');
  }
}

void survey_cache(SystemFacts& system) {
  const std::string& folder = system.cache_folder = cache_dir();
  std::error_code error;
  system.cache_state = folder.empty()               ? "off"
                       : !fs::exists(folder, error) ? "not made yet"
                       : !is_trusted_folder(folder) ? "not used, since other users can write to it"
                       : cache_read_only()          ? "read-only"
                                                    : "in use";
  for (fs::directory_iterator file(folder, error); !error && file != fs::end(file); file.increment(error)) {
    std::error_code not_a_file;
    const std::uintmax_t bytes = file->file_size(not_a_file);
    if (not_a_file) continue;
    ++system.cache_files;
    system.cache_bytes += static_cast<std::int64_t>(bytes);
  }
}

}  // namespace

SystemFacts inspect::survey_system() {
  SystemFacts system{.version = TARRY_VERSION,
                     .devices = {{"cpu", cpu::instruction_sets().front().cpu}},
                     .instruction_set = cpu::instruction_set().name,
                     .threads = threads()};
  for (const cpu::InstructionSet& set : cpu::instruction_sets()) system.instruction_sets.push_back(set.name);
  survey_gpus(system);
  survey_cache(system);
  return system;
}

std::string system_text() {
  const SystemFacts system = survey_system();
  Table rows{{"version", system.version}};
  for (const auto& [name, description] : system.devices) rows.push_back({name, printable(description)});
  if (!system.cuda_problem.empty()) rows.push_back({"cuda", "not usable: " + printable(system.cuda_problem)});
  rows.push_back({"instruction set", fmt::format("{}, with vectors of {} bytes, out of {}",
                                                 system.instruction_set, cpu::instruction_set().vector_bytes,
                                                 fmt::join(system.instruction_sets, ", "))});
  rows.push_back({"threads", fmt::to_string(system.threads)});
  rows.push_back({"kernel cache", system.cache_folder.empty()
                                      ? system.cache_state
                                      : fmt::format("{}: {}; {}, {}", printable(system.cache_folder),
                                                    system.cache_state, counted(system.cache_files, "file"),
                                                    quantity(static_cast<double>(system.cache_bytes), "B"))});
  return table(rows, "<<");
}

}  // namespace tarry
