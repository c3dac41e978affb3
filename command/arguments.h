#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <tarry/compare.h>

namespace tarry::command {

/// How a model's inputs are chosen.
struct InputArguments {
  std::vector<std::string> files;       ///< "name=file.npy", or "file.npz".
  std::vector<std::string> shapes;      ///< "name=1x3x224x224".
  std::vector<std::string> dimensions;  ///< "batch=4".

  bool empty() const { return files.empty() && shapes.empty() && dimensions.empty(); }
};

/// The options of all the commands.
struct Arguments {
  std::string file;  ///< A model or a trace.
  InputArguments inputs;
  std::string device = "cpu";
  std::string precision = "float32";
  std::uint64_t seed = 0;
  bool json = false;
  int rows = 20;
  std::optional<int> flush;
  std::string target;
  std::string format = "text";
  std::string output;
  bool unfolded = false;
  bool sources = false;
  bool loops = false;
  std::string first;
  std::string second;
  CompareOptions comparing;
};

}  // namespace tarry::command
