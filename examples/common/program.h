#pragma once

#include <functional>
#include <string>
#include <vector>

#include "common/generation.h"

// The examples' command line. Each prints its result as one line of JSON.

namespace examples {

struct Arguments {
  CheckpointOptions checkpoint;
  int repeats = 0;
  bool profile = false;
  std::string input;
  std::string output;

  // For language models.
  std::vector<std::int64_t> tokens{1, 2, 3, 4, 5};
  std::int64_t count = 32;
  Sampling sampling;
  bool int8_activations = false;
};

enum class Task : std::uint8_t { Generate, Embed, Classify };

/// Parses the arguments, and calls `body` on the chosen device. Returns the exit code.
int run_program(int argc, char** argv, Task task, const std::function<void(const Arguments&)>& body);

/// The median time of the repeats of `work` after a first run, or with no repeats the time of that first.
/// With `--profile` it runs once more, and prints where the time went.
double time_runs(const Arguments& arguments, const std::function<void()>& work);

void print_generation(const LanguageModel& model, const Arguments& arguments);

}  // namespace examples
