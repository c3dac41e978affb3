#include "fusion/optimizer.h"
#include "graph/printer.h"
#include "tarry/tarry.h"
#include "tests/plans/support.h"
#include "tests/support/harness.h"

namespace tarry::testing {
namespace {

using enum DType;

/// Both targets must get the same policy.
void check_has(const Tensor& result, std::string_view expected) {
  for (const Target& target : {cpu_target(), cuda_target()}) {
    std::string text;
    for (const Step& step : optimize(graph_of({result}), target, true).steps) text += print_loops(step);
    INFO(target.architecture << " should have `" << expected << "`:\n" << text);
    CHECK(text.find(expected) != std::string::npos);
  }
}

TEST_CASE("arithmetic on 16-bit floats is done in float32, and rounded after each op") {
  const Tensor x = input({1024}, BFloat16);
  check_has(sqrt(exp(x)), "float32(bfloat16(exp(float32(b0[i0]))))");
  check_has(x * 0.1, "= bfloat16(float32(b0[i0]) * c0)");
  check_has(x < input({1024}, BFloat16), "= float32(b0[i0]) < float32(b1[i0])\n");
  check_has(-x, "bitcast<uint16>(b0[i0]) ^ 0x8000");
  check_has(astype(x, Float64), "= float64(float32(b0[i0]))");
}

TEST_CASE("a scatter adds to 16-bit floats in float32") {
  const Tensor counts = input({256}, Float16);
  const Tensor places = input({4096}, Int64);
  check_has(scatter(counts, places, input({4096}, Float16), 0, ScatterMode::Add), "+= float32(");
}

TEST_CASE("float sums are taken in blocks or in float64, and integer sums plainly") {
  check_has(sum(input({1024, 512}), 1), "v0 += b0[n1*i0 + i1] (in blocks of 128)\n");
  check_has(cumulative_sum(input({1024, 512}), 1), "for i1 (in float64))");
  check_has(sum(input({1024, 512}, Int64), 1), "v0 += b0[n1*i0 + i1]\n");
  check_has(cumulative_sum(input({1024, 512}, Int64), 1), "for i1)");
}

}  // namespace
}  // namespace tarry::testing
