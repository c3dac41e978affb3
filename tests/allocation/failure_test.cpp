#include <new>

#include "tarry/control.h"
#include "tarry/tarry.h"
#include "tests/allocation/heap.h"
#include "tests/support/harness.h"
#include "tests/support/model_writer.h"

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

/// Runs `action` with allocation number `turn` failing, and tells whether it got as far as that one. It may
/// throw only for lack of memory.
bool fails_at(std::int64_t turn, const std::function<void()>& action) {
  const std::int64_t failures = heap.failures;
  ErrorKind thrown = ErrorKind::Memory;
  heap.countdown = turn;
  try {
    action();
  } catch (const std::bad_alloc&) {
    thrown = ErrorKind::Memory;
  } catch (const Error& error) {
    thrown = error.kind();
  }
  heap.countdown = 0;
  CHECK(thrown == ErrorKind::Memory);
  return heap.failures > failures;
}

/// The same for the program, whose results must then each be right or a memory error.
bool survives_failure(std::int64_t turn, const std::vector<Values>& right) {
  INFO("allocation " << turn);
  Tensors results;
  const bool reached = fails_at(turn, [&] {
    results = record_program();
    eval(results);
  });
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
  heap.stays_out = GENERATE(false, true);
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
  heap.stays_out = false;
  for (bool reached = true; reached;) {
    const StreamScope scope(streams.back());
    const Tensor y = record();
    const std::int64_t blocks = heap.blocks;
    reached = fails_at(++turn, [&] { eval(y); });
    // Only a plan may be kept, beside a few buffers for the next flush.
    if (heap.blocks <= blocks + 16) continue;
    INFO("allocation " << turn);
    CHECK(stats_during([&] { check_values(record(), right); }).plans_built == 0);
    streams.emplace_back();
  }
  CHECK(turn > 500);
}

TEST_CASE("memory may run out while an error is being reported", "[cpu]") {
  heap.stays_out = GENERATE(false, true);
  for (std::int64_t turn = 1, reached = 1; reached != 0; ++turn) {
    const Tensor indices = asarray({9});
    Tensor bad = take(stored(ones({4})), indices);
    bad = bad + 1;
    reached = fails_at(turn, [&] { Stream::current().synchronize(); }) ? 1 : 0;
    CHECK_THROWS_AS(values(bad), Error);
  }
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

TEST_CASE("an ONNX model survives each allocation failing, in its load and in a call", "[cpu]") {
  heap.stays_out = GENERATE(false, true);
  const std::string file = ModelWriter()
                               .input("total", {"rows", 4})
                               .constant("term", full({4}, 2.0))
                               .node("Add", {"total", "term"}, "next")
                               .output("next")
                               .contents();
  const auto load = [&] { return onnx::load(std::as_bytes(std::span(file))); };
  std::int64_t turn = 1;
  while (fails_at(turn, load)) ++turn;
  CHECK(turn > 20);

  const onnx::Model model = load();
  model({{"total", sample({3, 4})}});
  turn = 0;
  for (bool reached = true; reached;) {
    INFO("allocation " << ++turn);
    onnx::Values inputs{{"total", stored(zeros({3, 4}) + 1)}};
    onnx::Values outputs;
    reached = fails_at(turn, [&] { outputs = model(std::move(inputs)); });
    // With no heap, an input that was moved in may be lost. It is then absent, and never half written.
    if (!outputs.empty()) {
      check_values(outputs.at("next").tensor(), {3});
    } else if (!inputs.at("total").is_absent()) {
      check_values(inputs.at("total").tensor(), {1});
    }
  }
}

}  // namespace
}  // namespace tarry::testing
