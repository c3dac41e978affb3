#include "tests/random/trial.h"

#include <algorithm>
#include <optional>

#include "tarry/capture.h"
#include "tarry/creation.h"
#include "tarry/format.h"
#include "tarry/gradients.h"
#include "tarry/indexing.h"
#include "tarry/stream.h"
#include "tests/random/layouts.h"
#include "tests/random/recipes.h"
#include "tests/support/harness.h"
#include "tests/support/machine_variant.h"
#include "tests/support/oracle.h"

namespace tarry::testing {
namespace {

enum class Way : std::uint8_t { Fused, Unfused, Varied, Replayed };
constexpr const char* kWayNames[] = {"fused", "unfused", "varied", "replayed"};

/// Ops that wait keep their inputs alive, and a running total waits for a few terms.
constexpr std::int64_t kMostOverEager = 3;
constexpr std::int64_t kSpareBytes = 128 << 10;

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
  } catch (const BadWrite&) {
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
/// varied run.
Recording record_script(const Script& script, const MachineVariant* variant = nullptr,
                        const Supply& supply = std::identity(), Tensors* unchecked_writes = nullptr) {
  const bool varied = variant != nullptr;
  Recording recording;
  const std::vector<int> last = last_uses(script);
  std::vector<Expression> named(script.lines.size());
  std::vector<Expression> leaves;
  for (int place = 0; place < std::ssize(script.lines); ++place) {
    const Script::Line& line = script.lines[place];
    std::optional<StreamScope> scope;
    if (varied && line.on_other_stream) scope.emplace(variant->stream(/*second=*/true));
    Tensors side_results;
    auto [tensor, text] =
        record_line(line.recipe, {script, Dice(line.seed), named[line.operands[0]], named[line.operands[1]],
                                  leaves, side_results, supply, unchecked_writes});
    const bool read = line.read || last[place] == place;
    recording.listing +=
        fmt::format("auto v{} = {};  // {} {}{}{}{}{}{}\n", place, text, tensor.dtype(), tensor.shape(),
                    read ? " read" : "", line.held ? " held" : "", line.flushed ? " flushed" : "",
                    line.on_other_stream ? " on another stream" : "",
                    side_results.empty() ? "" : fmt::format(", and {} more read", side_results.size()));
    for (const int operand : line.operands) {
      if (last[operand] == place) named[operand] = {};
    }
    if (varied && line.flushed) indices_hold([&, &tensor = tensor] { eval(tensor); });
    if (varied && line.held) recording.held.push_back(tensor);
    if (read) recording.results.push_back(tensor);
    recording.results.insert(recording.results.end(), side_results.begin(), side_results.end());
    recording.lines.resize(recording.results.size(), place);
    if (last[place] > place) named[place] = {tensor, fmt::format("v{}", place)};
  }
  return recording;
}

/// What the queue computed by itself, the oracle would take on trust.
Recording record_for_oracle(const Script& script, Tensors& writes) {
  const SettingsGuard guard;
  set_queue_limits({.bytes = std::int64_t{1} << 50});
  return record_script(script, nullptr, std::identity(), &writes);
}

/// The bits of each result, or nothing for one whose read throws.
using Readings = std::vector<std::optional<std::vector<std::uint64_t>>>;

/// Captures the script on zeros, and replays it on its own data. Each piece of that is an argument, or is
/// closed over and changed between the calls, or is made inside the function.
Tensors replay(const Script& script) {
  enum class Source : std::uint8_t { Argument, Assigned, Written, Inside };
  Dice dice(script.replay_seed);
  std::vector<Source> sources;
  Tensors data;
  record_script(script, nullptr, [&](const Tensor& made) {
    const bool is_argument = script.replay_seed == 0 || dice.one_in(3);
    sources.push_back(is_argument ? Source::Argument : static_cast<Source>(dice.below(4)));
    return data.emplace_back(made);
  });

  Tensors state(data.size());
  const auto captured = capture([&](const Tensors& arguments) {
    auto argument = arguments.begin();
    std::size_t next = 0;
    Tensors results =
        record_script(script, nullptr, [&](const Tensor& made) {
          const Source source = sources.at(next++);
          return source == Source::Argument ? *argument++ : source == Source::Inside ? made : state[next - 1];
        }).results;
    for (Tensor& result : results) result = detach(result);
    return results;
  });
  const auto call_on = [&](const std::function<Tensor(Tensor&)>& take) {
    Tensors arguments;
    for (std::size_t place = 0; place < data.size(); ++place) {
      Tensor value = take(data[place]);
      if (sources[place] == Source::Argument) {
        arguments.push_back(std::move(value));
      } else if (sources[place] == Source::Written && state[place].defined()) {
        slice_assign(state[place], Ellipsis(), value);
      } else {
        state[place] = std::move(value);
      }
    }
    return captured(std::move(arguments));
  };

  // A recording for dense tensors must not serve the others. Zeros may make an index that is out of range.
  if (dice.one_in(4)) indices_hold([&] { call_on([](const Tensor& x) { return zeros_like(x); }); });
  indices_hold([&] { call_on(zeros_laid_out_as); });
  return call_on([](Tensor& x) { return std::move(x); });
}

Readings run(const Script& script, Way way) {
  const SettingsGuard guard;
  const bool varied = way == Way::Varied;
  set_fusion(way != Way::Unfused);
  // The fused runs of a script are on two instruction sets, and the scripts go round all that there are.
  const int level =
      way == Way::Unfused ? 0 : (script.vector_level + (varied ? 0 : 1)) % MachineVariant::kVectorLevels;
  const MachineVariant variant(level, varied ? script.scale : 0);
  if (way >= Way::Varied) {
    variant.run_as_large();
    set_threads(script.threads);
  }
  if (varied && script.queue_ops > 0) set_queue_limits({.ops = script.queue_ops});
  if (way == Way::Unfused && script.eager) set_queue_limits({.ops = 1});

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

/// A bad index is thrown at once by a write, and by a replay that is given its arguments to keep.
bool reports_bad_index(const std::exception& thrown, Way way) {
  const auto* const error = dynamic_cast<const Error*>(&thrown);
  return error != nullptr ? way == Way::Replayed && error->kind() == ErrorKind::Index
                          : dynamic_cast<const BadWrite*>(&thrown) != nullptr;
}

}  // namespace

std::string find_problem(const Script& script, Tally& tally) {
  Tensors writes;
  Recording reference = record_for_oracle(script, writes);
  std::ranges::move(writes, std::back_inserter(reference.results));
  std::vector<Expected> expected = oracle(std::exchange(reference.results, {}));
  const bool has_bad_index = std::ranges::any_of(
      expected, [](const Expected& result) { return result.fails != Expected::Fails::No; });
  expected.resize(reference.lines.size());
  for (const Expected& result : expected) {
    if (result.elements.empty()) continue;
    const auto unknown = static_cast<double>(std::ranges::count_if(result.elements, &Outcome::unknown));
    tally.checked += result.fails == Expected::Fails::Perhaps
                         ? 0
                         : 1 - unknown / static_cast<double>(result.shape.elements());
    ++tally.results;
  }

  Readings first;
  std::array<std::int64_t, std::size(kWayNames)> peaks{};
  for (const Way way : {Way::Fused, Way::Unfused, Way::Varied, Way::Replayed}) {
    // A replay draws other random values.
    if (way == Way::Replayed && reference.listing.find("uniform(") != std::string::npos) continue;
    const char* const name = kWayNames[static_cast<int>(way)];
    Readings readings;
    try {
      peaks[static_cast<int>(way)] = stats_during([&] { readings = run(script, way); }).bytes_peak;
    } catch (const std::exception& error) {
      if (has_bad_index && reports_bad_index(error, way)) continue;
      return fmt::format("{}: {}", name, error.what());
    }
    if (way == Way::Fused) first = readings;
    for (std::size_t place = 0; place < expected.size(); ++place) {
      std::string problem = readings[place] ? first_mismatch(expected[place], *readings[place])
                            : expected[place].fails == Expected::Fails::No ? "its read throws an index error"
                                                                           : "";
      if (problem.empty() && readings[place] && !first.empty() && first[place]) {
        problem = first_difference(expected[place], *first[place], *readings[place]);
      }
      if (!problem.empty()) return fmt::format("{}: v{}: {}", name, reference.lines[place], problem);
    }
  }
  const std::int64_t lazy = peaks[static_cast<int>(Way::Fused)];
  const std::int64_t eager = peaks[static_cast<int>(Way::Unfused)];
  if (script.eager && !has_bad_index && lazy > kMostOverEager * eager + kSpareBytes)
    return fmt::format("fused: it takes {} bytes at its peak, and eager execution {}", lazy, eager);
  return "";
}

std::string to_string(const Script& script) {
  Tensors writes;
  return fmt::format(
      "{}// Varied: threads {}, queue bound {}, vector level {}, scale {}, read {}. Replay seed {}\n",
      record_for_oracle(script, writes).listing, script.threads, script.queue_ops, script.vector_level,
      script.scale, script.read_order == 0 ? "together" : "one by one", script.replay_seed);
}

}  // namespace tarry::testing
