// Calls that make an alias of a computed tensor record no op, which a captured function would miss.

#include "tests/faults/common.h"

namespace tarry::testing {
namespace {

TEST_CASE("a replay follows a closed-over tensor through a bitcast and a long unstack") {
  Tensor state = stored(zeros({100}));
  const auto bits = capture([&](const Tensor& x) { return bitcast(state, DType::Int32) + x; });
  const auto last = capture([&](const Tensor& x) { return unstack(state).back() + x; });
  const Tensor zero = stored(zeros({}, DType::Int32));
  check_values(bits(zero), {0});
  check_values(last(zero), {0});
  state = stored(ones({100}));
  check_values(bits(zero), {0x3f800000});
  check_values(last(zero), {1});
}

}  // namespace
}  // namespace tarry::testing
