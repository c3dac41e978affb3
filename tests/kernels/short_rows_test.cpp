#include "tarry/explain.h"
#include "tarry/tarry.h"
#include "tests/support/harness.h"
#include "tests/support/machine_variant.h"

namespace tarry::testing {
namespace {

/// Checks the result, and that rows went through scratch for it.
void check_in_lanes(const std::function<Tensor()>& build) {
  const std::string loops = explain({build()}).text({.loops = true});
  INFO(loops);
  CHECK(loops.find("transposed") != std::string::npos);
  check_against_oracle(build);
}

// Not a multiple of any vector, so that the last lanes have no row.
constexpr std::int64_t kRows = 2048 + 64 + 19;

TEST_CASE("each lane takes a short row of its own", "[cpu]") {
  const MachineVariant variant(GENERATE(0, 1, 2));
  variant.run_as_large();
  const std::int64_t length = GENERATE(5, 8, 11);
  const Tensor x = sample({kRows, length});
  check_in_lanes([&] { return nn::log_softmax(x); });
  check_in_lanes([&] { return argmax(x, 1); });
  check_in_lanes([&] { return cumulative_sum(x, 1); });
  check_in_lanes([&] { return mean(max(x, 1)); });
  // The result overwrites its operand.
  check_against_oracle([&] { return nn::softmax(stored(x + 1)); });
}

TEST_CASE("short rows can be of any dtype, and have gaps between them", "[cpu]") {
  const MachineVariant variant(GENERATE(0, 1));
  const DType dtype = GENERATE(DType::Bool, DType::Int8, DType::Float16, DType::Float64);
  const Tensor wide = sample({kRows, 13}, dtype);
  check_in_lanes([&] {
    const Tensor x = slice(wide, 1, 2, 9);
    return x == max(x, 1, /*keepdims=*/true);
  });
}

TEST_CASE("each lane takes a small matrix of its own", "[cpu]") {
  const int level = GENERATE(0, 1);
  const MachineVariant variant(level);
  variant.run_as_large();
  const Tensor x = sample({kRows, 3, 5});
  const Tensor y = sample({kRows, 5, 3});
  check_in_lanes([&] { return x.mT() + y; });
  check_in_lanes([&] { return nn::softmax(y, 1); });
  const Tensor padded = sample({kRows, 5, 7});
  const auto with_gaps = [&] { return nn::softmax(slice(padded, 2, 1, 4), 1); };
  // The lesser set may be SSE4, whose vectors these rows nearly fill.
  level == 0 ? check_in_lanes(with_gaps) : check_against_oracle(with_gaps);
}

}  // namespace
}  // namespace tarry::testing
