#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace tarry::inspect {

/// What Tarry finds on this machine.
struct SystemFacts {
  std::string version;
  std::vector<std::pair<std::string, std::string>> devices;  ///< Names and descriptions.
  std::string cuda_problem;                                  ///< Why no GPU can be used, if none can.
  std::string instruction_set;
  std::vector<std::string> instruction_sets;
  int threads = 0;
  std::string cache_folder;
  std::string cache_state;
  std::int64_t cache_files = 0;
  std::int64_t cache_bytes = 0;
};

SystemFacts survey_system();

}  // namespace tarry::inspect
