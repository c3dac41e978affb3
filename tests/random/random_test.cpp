#include <limits>

#include "runtime/environment.h"
#include "tarry/format.h"
#include "tarry/stream.h"
#include "tests/random/reach.h"
#include "tests/random/trial.h"
#include "tests/support/fences.h"
#include "tests/support/harness.h"
#include "tests/support/process.h"

namespace tarry::testing {
namespace {

constexpr std::int64_t kDefaultCount = 400;
constexpr std::int64_t kMostFailuresShown = 5;

std::int64_t setting(const char* name, std::int64_t otherwise) {
  return environment_integer(name, 0, std::numeric_limits<std::int64_t>::max()).value_or(otherwise);
}

/// In a process of its own a crash is a problem like any other, and so can be shrunk.
std::string problem_of(const Script& script, Tally& tally) {
  if (setting("TARRY_RANDOM_ISOLATE", 0) == 0) return find_problem(script, tally);
  return Child([&] { return find_problem(script, tally); }).wait();
}

TEST_CASE("random programs agree with the oracle, however they are run") {
  const std::int64_t first = setting("TARRY_RANDOM_SEED", 0);
  const std::int64_t count = setting("TARRY_RANDOM_COUNT", kDefaultCount);
  const FencedMemory fences;
  const std::int64_t live = stats().bytes_live;
  // An observer has a GPU wait after each kernel, which would hide faults of ordering.
  const bool is_observed = default_device() == Device::cpu() && setting("TARRY_RANDOM_ISOLATE", 0) == 0;
  const auto reach = std::make_shared<Reach>();
  if (is_observed) add_observer(reach);
  Tally tally;
  std::int64_t failures = 0;
  for (std::int64_t seed = first; seed < first + count && failures < kMostFailuresShown; ++seed) {
    INFO("TARRY_RANDOM_SEED=" << seed);
    if (problem_of(random_script(seed), tally).empty()) continue;
    Tally ignored;
    const Script small = shrink(random_script(seed),
                                [&](const Script& script) { return !problem_of(script, ignored).empty(); });
    fmt::print("Seed {}, shrunk:\n{}// {}\n\n", seed, to_string(small), problem_of(small, ignored));
    ++failures;
  }
  remove_observer(*reach);
  CHECK(failures == 0);
  CHECK(stats().bytes_live == live);
  // The oracle must not get by with allowing anything. One program's gradients stand or fall together, so the
  // share varies widely in a short run.
  if (tally.results > 0)
    CHECK(tally.checked / static_cast<double>(tally.results) > (count >= kDefaultCount ? 0.9 : 0.75));
  if (!is_observed || count < kDefaultCount || failures > 0) return;
  for (const auto& [path, times] : reach->counts()) {
    INFO("how often it came up: " << path);
    CHECK(times > 0);
    if (count > kDefaultCount) fmt::print("{:8} {}\n", times, path);
  }
  if (count > kDefaultCount)
    fmt::print("{} results, {:.1f}% of their elements checked\n", tally.results,
               100 * tally.checked / static_cast<double>(tally.results));
}

TEST_CASE("shrinking keeps what the failure needs, and nothing else") {
  const Script large = random_script(2);
  const std::uint64_t culprit = large.lines[2].seed;
  const Script small = shrink(large, [&](const Script& script) {
    return std::ranges::count(script.lines, culprit, &Script::Line::seed) > 0;
  });
  CHECK(small.lines.size() == 2);
  CHECK(std::ranges::max(small.sizes) <= 2);
}

}  // namespace
}  // namespace tarry::testing
