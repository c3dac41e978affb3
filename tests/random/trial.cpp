#include "tests/random/trial.h"

#include <algorithm>
#include <map>
#include <optional>

#include "kernels/cpu/instruction_set.h"
#include "tarry/format.h"
#include "tarry/stream.h"
#include "tests/random/recipes.h"
#include "tests/support/harness.h"
#include "tests/support/oracle.h"

namespace tarry::testing {
namespace {

enum class Way : std::uint8_t { Fused, Unfused, Varied };
constexpr const char* kWayNames[] = {"fused", "unfused", "varied"};

/// For each line, the last that uses it, or else itself.
std::vector<int> last_uses(const Script& script) {
  std::vector<int> last;
  for (const Script::Line& line : script.lines) {
    const auto place = static_cast<int>(last.size());
    last.push_back(place);
    for (const int operand : line.operands) last[operand] = place;
  }
  return last;
}

/// Tells whether `action` got through without meeting an index out of range.
bool indices_hold(const std::function<void()>& action) {
  try {
    action();
    return true;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Index) throw;
    return false;
  }
}

/// While it lives, the CPU compiles for a lesser instruction set, if the processor offers that one.
class VectorLevel {
 public:
  explicit VectorLevel(int level) {
    const auto& sets = cpu::instruction_sets();
    cpu::set_instruction_set(sets[level % sets.size()].name);
  }
  VectorLevel(const VectorLevel&) = delete;
  VectorLevel& operator=(const VectorLevel&) = delete;
  ~VectorLevel() { cpu::set_instruction_set(outer_); }

 private:
  std::string outer_ = cpu::instruction_set().name;
};

/// A stream's plans keep their kernels, so each vector level has streams of its own.
const Stream& varied_stream(const Script& script, bool other) {
  static std::map<std::pair<int, bool>, Stream> streams;
  return streams[{script.vector_level, other}];
}

struct Recording {
  Tensors results;
  std::vector<int> lines;  ///< Of the results.
  Tensors held;
  std::string listing;
};

/// Lets go of each tensor after its last use, as a program of temporaries does.
Recording record_script(const Script& script, bool varied) {
  Recording recording;
  const std::vector<int> last = last_uses(script);
  std::vector<Expression> named(script.lines.size());
  std::vector<Expression> leaves;
  for (int place = 0; place < std::ssize(script.lines); ++place) {
    const Script::Line& line = script.lines[place];
    std::optional<StreamScope> scope;
    if (varied) scope.emplace(varied_stream(script, line.on_other_stream));
    auto [tensor, text] = record_line(
        line.recipe, {script, Dice(line.seed), named[line.operands[0]], named[line.operands[1]], leaves});
    const bool read = line.read || last[place] == place;
    recording.listing +=
        fmt::format("auto v{} = {};  // {} {}{}{}{}{}\n", place, text, tensor.dtype(), tensor.shape(),
                    read ? " read" : "", line.held ? " held" : "", line.flushed ? " flushed" : "",
                    line.on_other_stream ? " on another stream" : "");
    for (const int operand : line.operands) {
      if (last[operand] == place) named[operand] = {};
    }
    if (varied && line.flushed) indices_hold([&, &tensor = tensor] { eval(tensor); });
    if (varied && line.held) recording.held.push_back(tensor);
    if (read) {
      recording.results.push_back(tensor);
      recording.lines.push_back(place);
    }
    if (last[place] > place) named[place] = {tensor, fmt::format("v{}", place)};
  }
  return recording;
}

/// The bits of each result, or nothing for one whose read throws.
using Readings = std::vector<std::optional<std::vector<std::uint64_t>>>;

Readings run(const Script& script, Way way) {
  const SettingsGuard guard;
  const bool varied = way == Way::Varied;
  set_fusion(way != Way::Unfused);
  std::optional<VectorLevel> level;
  if (varied) level.emplace(script.vector_level);
  if (varied) set_threads(script.threads);
  if (varied && script.queue_ops > 0) set_queue_limits({.ops = script.queue_ops});

  Recording recording = record_script(script, varied);
  Tensors& results = recording.results;
  Dice dice(script.read_order);
  std::vector<int> order;
  for (int place = 0; place < std::ssize(results); ++place)
    order.insert(order.begin() + dice.below(place + 1), place);
  if (!varied || script.read_order == 0) indices_hold([&] { eval(results); });
  Readings readings(results.size());
  for (const int place : order)
    indices_hold([&] { readings[place] = bits_of(std::exchange(results[place], {})); });
  return readings;
}

}  // namespace

std::string find_problem(const Script& script, Tally& tally) {
  Recording reference = record_script(script, /*varied=*/false);
  const std::vector<Expected> expected = oracle(std::exchange(reference.results, {}));
  for (const Expected& result : expected) {
    const auto unknown = static_cast<double>(std::ranges::count_if(result.elements, &Outcome::unknown));
    tally.checked += result.fails == Expected::Fails::Perhaps
                         ? 0
                         : 1 - unknown / static_cast<double>(result.shape.elements());
    ++tally.results;
  }

  Readings first;
  for (const Way way : {Way::Fused, Way::Unfused, Way::Varied}) {
    const char* const name = kWayNames[static_cast<int>(way)];
    Readings readings;
    try {
      readings = run(script, way);
    } catch (const std::exception& error) {
      return fmt::format("{}: {}", name, error.what());
    }
    if (way == Way::Fused) first = readings;
    for (std::size_t place = 0; place < expected.size(); ++place) {
      std::string problem = readings[place] ? first_mismatch(expected[place], *readings[place])
                            : expected[place].fails == Expected::Fails::No ? "its read throws an index error"
                                                                           : "";
      if (problem.empty() && readings[place] && first[place]) {
        problem = first_difference(expected[place], *first[place], *readings[place]);
      }
      if (!problem.empty()) return fmt::format("{}: v{}: {}", name, reference.lines[place], problem);
    }
  }
  return "";
}

std::string to_string(const Script& script) {
  return fmt::format("{}// Varied: threads {}, queue bound {}, vector level {}, read {}\n",
                     record_script(script, /*varied=*/false).listing, script.threads, script.queue_ops,
                     script.vector_level, script.read_order == 0 ? "together" : "one by one");
}

}  // namespace tarry::testing
