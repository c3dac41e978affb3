#include "streams/plan_cache.h"

#include "tests/support/harness.h"

namespace tarry::testing {
namespace {

/// Asks for some keys in turn, adds an empty plan for each that is missing, and counts those.
int misses(PlanCache& cache, std::uint32_t first, std::uint32_t count) {
  int missed = 0;
  for (std::uint32_t key = first; key < first + count; ++key) {
    if (cache.find({&key, 1}, {}) != nullptr) continue;
    ++missed;
    cache.add({&key, 1}, std::make_unique<Executable>(Plan(), backend_for(Device::cpu()),
                                                      std::span<const std::int64_t>()));
  }
  return missed;
}

TEST_CASE("the plan cache grows to hold a cycle of plans, within a bound, and shrinks again") {
  PlanCache cache(10'300);  // Ten small plans.
  CHECK(misses(cache, 0, 30) == 30);
  misses(cache, 0, 30);
  CHECK(misses(cache, 0, 30) == 0);

  for (int round = 0; round < 3; ++round) CHECK(misses(cache, 100, 60) == 60);
  CHECK(misses(cache, 150, 10) == 0);
  CHECK(misses(cache, 149, 1) == 1);
}

}  // namespace
}  // namespace tarry::testing
