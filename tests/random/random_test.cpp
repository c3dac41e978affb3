#include <limits>

#include "runtime/environment.h"
#include "tarry/format.h"
#include "tests/random/trial.h"
#include "tests/support/fences.h"
#include "tests/support/harness.h"
#include "tests/support/process.h"

namespace tarry::testing {
namespace {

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
  const std::int64_t count = setting("TARRY_RANDOM_COUNT", 300);
  const FencedMemory fences;
  const std::int64_t live = stats().bytes_live;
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
  CHECK(failures == 0);
  CHECK(stats().bytes_live == live);
  // The oracle must not get by with allowing anything.
  if (tally.results >= 100) CHECK(tally.checked / static_cast<double>(tally.results) > 0.9);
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
