#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace tarry::testing {

/// A random tensor program. Each line fits itself to whatever operands it is given, so a script stays valid
/// when lines are removed or sizes change. That is what lets a failure be shrunk.
struct Script {
  struct Line {
    int recipe;
    std::uint64_t seed;           ///< Decides the recipe's every choice.
    std::array<int, 2> operands;  ///< Earlier lines.

    bool read = false;  ///< Always so for a line that nothing uses.
    // What the varied run does with the result.
    bool held = false;
    bool flushed = false;
    bool on_other_stream = false;
  };

  std::vector<Line> lines;
  std::array<std::int64_t, 4> sizes;  ///< Where the sizes of new tensors come from.
  bool differentiable = false;
  /// The unfused run computes each op at its call, and the fused run's peak memory is held against it.
  bool eager = false;
  /// Decides how a replay comes by each piece of data. With zero, all are arguments.
  std::uint64_t replay_seed = 0;

  // More of what the varied run varies.
  std::uint64_t read_order = 0;  ///< Zero reads all at once.
  int threads = 1;
  int queue_ops = 0;  ///< Zero for the default.
  // As `MachineVariant` takes them.
  int vector_level = 0;
  int scale = 0;
};

/// Scripts whose seeds differ only in the last bit have the same lines and other sizes, so the second meets
/// the first's cached plans.
Script random_script(std::uint64_t seed);

/// A script that still `fails`, from which no simple step leads to a smaller one that does.
Script shrink(Script script, const std::function<bool(const Script&)>& fails);

}  // namespace tarry::testing
