#include "tests/random/trial.h"

#include <algorithm>
#include <optional>

#include "tarry/capture.h"
#include "tarry/creation.h"
#include "tarry/format.h"
#include "tarry/gradients.h"
#include "tarry/stream.h"
#include "tests/random/recipes.h"
#include "tests/support/harness.h"
#include "tests/support/machine_variant.h"
#include "tests/support/oracle.h"

namespace tarry::testing {
namespace {

enum class Way : std::uint8_t { Fused, Unfused, Varied, Replayed };
constexpr const char* kWayNames[] = {"fused", "unfused", "varied", "replayed"};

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

struct Recording {
  Tensors results;
  std::vector<int> lines;  ///< Of the results.
  Tensors held;
  std::string listing;
};

/// Lets go of each tensor after its last use, as a program of temporaries does. With a variant, this is the
/// varied run. `argument` stands in for the first line's data.
Recording record_script(const Script& script, const MachineVariant* variant = nullptr,
                        const Tensor& argument = {}) {
  const bool varied = variant != nullptr;
  Recording recording;
  const std::vector<int> last = last_uses(script);
  std::vector<Expression> named(script.lines.size());
  std::vector<Expression> leaves;
  for (int place = 0; place < std::ssize(script.lines); ++place) {
    const Script::Line& line = script.lines[place];
    std::optional<StreamScope> scope;
    if (varied && line.on_other_stream) scope.emplace(variant->stream(/*second=*/true));
    auto [tensor, text] =
        record_line(line.recipe, {script, Dice(line.seed), named[line.operands[0]], named[line.operands[1]],
                                  leaves, place == 0 ? argument : Tensor()});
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

/// Captures the script on zeros, and replays it on its own first tensor.
Tensors replay(const Script& script) {
  Script first_line = script;
  first_line.lines.resize(1);
  const auto argument = [&] { return detach(record_script(first_line).results.front()); };
  const auto captured = capture([&](const Tensor& first) {
    Tensors results = record_script(script, nullptr, first).results;
    for (Tensor& result : results) result = detach(result);
    return results;
  });
  Tensor decoy = stored(zeros_like(argument()));
  captured(std::move(decoy));
  Tensor real = argument();
  return captured(std::move(real));
}

Readings run(const Script& script, Way way) {
  const SettingsGuard guard;
  const bool varied = way == Way::Varied;
  set_fusion(way != Way::Unfused);
  const MachineVariant variant(varied ? script.vector_level : 0, varied ? script.scale : 0);
  if (way >= Way::Varied) {
    variant.run_as_large();
    set_threads(script.threads);
  }
  if (varied && script.queue_ops > 0) set_queue_limits({.ops = script.queue_ops});

  Recording recording =
      way == Way::Replayed ? Recording{replay(script)} : record_script(script, varied ? &variant : nullptr);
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
  Recording reference = record_script(script);
  const std::vector<Expected> expected = oracle(std::exchange(reference.results, {}));
  for (const Expected& result : expected) {
    const auto unknown = static_cast<double>(std::ranges::count_if(result.elements, &Outcome::unknown));
    tally.checked += result.fails == Expected::Fails::Perhaps
                         ? 0
                         : 1 - unknown / static_cast<double>(result.shape.elements());
    ++tally.results;
  }

  Readings first;
  for (const Way way : {Way::Fused, Way::Unfused, Way::Varied, Way::Replayed}) {
    // A replay draws other random values.
    if (way == Way::Replayed && reference.listing.find("uniform(") != std::string::npos) continue;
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
  return fmt::format("{}// Varied: threads {}, queue bound {}, vector level {}, scale {}, read {}\n",
                     record_script(script).listing, script.threads, script.queue_ops, script.vector_level,
                     script.scale, script.read_order == 0 ? "together" : "one by one");
}

}  // namespace tarry::testing
