#include <new>

#include "tarry/control.h"
#include "tarry/tarry.h"
#include "tests/allocation/heap.h"
#include "tests/support/harness.h"

namespace tarry::testing {
namespace {

/// Every primitive, a gradient, a second stream, and inputs that die.
Tensors record_program() {
  Tensor weights = sample({24, 24}, DType::Float32, {.whole = true});
  weights.set_requires_grad();
  Tensor cache = sample({40, 24}, DType::Float32, {.whole = true});
  const Tensor rows = asarray({3, 0, -1});
  const Tensor hidden = nn::relu(matmul(take(cache, rows, 0), weights));
  slice_assign(cache, Slice{5, 8}, detach(hidden));
  const Tensor slope = gradients(sum(hidden), {weights})[0];
  const StreamScope scope((Stream()));
  return {cache, slope, cumulative_sum(sort(index_add(cache, rows, 1.0)), 0) + arange(24)};
}

/// Runs the program with one allocation failing, and tells whether it got as far as that one.
bool survives_failure(std::int64_t turn, const std::vector<Values>& right) {
  INFO("allocation " << turn);
  Tensors results;
  heap.countdown = turn;
  try {
    results = record_program();
    eval(results);
  } catch (const std::bad_alloc&) {
    SUCCEED();
  } catch (const Error& error) {
    CHECK(error.kind() == ErrorKind::Memory);
  }
  const bool reached = heap.countdown.exchange(0) == 0;
  for (std::size_t place = 0; place < results.size(); ++place) {
    try {
      check_values(results[place], right[place]);
    } catch (const Error& error) {
      CHECK(error.kind() == ErrorKind::Memory);
    }
  }
  return reached;
}

std::vector<Values> right_results() {
  const Tensors results = record_program();
  eval(results);
  std::vector<Values> right;
  for (const Tensor& result : results) right.push_back(values(result));
  return right;
}

TEST_CASE("with each allocation failing in turn, a result is right or a memory error, and nothing leaks",
          "[cpu]") {
  fused_and_unfused([] {
    set_threads(1);
    const std::vector<Values> right = right_results();
    const auto sweep = [&] {
      std::int64_t turn = 1;
      while (survives_failure(turn, right)) ++turn;
      return turn;
    };
    CHECK(stats_during([&] { CHECK(sweep() > 20); }).bytes_live == 0);
    // The first sweep has filled the caches.
    sweep();
    const std::int64_t before = heap.blocks;
    sweep();
    CHECK(heap.blocks <= before);
    CHECK(right_results() == right);
  });
}

TEST_CASE("the same holds for each allocation of the optimizer and the generator", "[cpu]") {
  const SettingsGuard guard;
  set_threads(1);
  const Tensor x = sample({6, 5}, DType::Float32, {.whole = true});
  const auto record = [&] { return x - max(x, 1, true); };
  const Values right = values(record());
  // The kernel is compiled now. Each stream that has no plan yet goes through all that comes before that.
  std::vector<Stream> streams(1);
  std::int64_t turn = 0;
  for (bool reached = true; reached;) {
    const StreamScope scope(streams.back());
    const Tensor y = record();
    const std::int64_t blocks = heap.blocks;
    bool planned = false;
    heap.countdown = ++turn;
    try {
      eval(y);
      planned = true;
    } catch (const std::bad_alloc&) {
      // A few buffers are kept for the next flush.
      planned = heap.blocks > blocks + 16;
      if (planned && stats_during([&] { eval(record()); }).plans_built > 0)
        FAIL("allocation " << turn << " leaks");
    } catch (const Error& error) {
      CHECK(error.kind() == ErrorKind::Memory);
      planned = true;
    }
    reached = heap.countdown.exchange(0) == 0;
    if (!planned) continue;
    check_values(record(), right);
    streams.emplace_back();
  }
  CHECK(turn > 500);
}

TEST_CASE("with memory running out at each buffer in turn, the same holds", "[cpu]") {
  fused_and_unfused([] {
    const std::vector<Values> right = right_results();
    const std::int64_t live = stats().bytes_live;
    std::int64_t limit = 0;
    for (bool failed = true; failed; limit += 256) {
      set_memory_limit(live + limit);
      try {
        const std::vector<Values> results = right_results();
        CHECK(results == right);
        failed = false;
      } catch (const Error& error) {
        CHECK(error.kind() == ErrorKind::Memory);
      }
      set_memory_limit({});
      CHECK(stats().bytes_live == live);
    }
    CHECK(limit > 4096);
  });
}

}  // namespace
}  // namespace tarry::testing
