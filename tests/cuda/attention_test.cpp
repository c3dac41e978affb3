// Flash attention: a GEMM, a row program and a GEMM as one kernel.

#include <limits>

#include <tarry/tarry.h>

#include "tests/cuda/support.h"
#include "tests/support/machine_variant.h"
#include "tests/support/oracle.h"

namespace tarry::testing {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

std::int64_t rows_that_fill() { return 12 * backend_for(default_device()).target().costs.parallel_tasks; }

struct Sizes {
  std::int64_t queries = 70;
  std::int64_t keys = 75;
  std::int64_t head_size = 5;
  std::int64_t width = 6;
  DType dtype = DType::Float32;
};

struct Inputs {
  explicit Inputs(const Sizes& sizes)
      : heads(rows_that_fill() / sizes.queries + 1),
        q(sample({heads, sizes.queries, sizes.head_size}, sizes.dtype, {.low = -2, .high = 2})),
        k(sample({heads, sizes.keys, sizes.head_size}, sizes.dtype, {.low = -2, .high = 2})),
        v(sample({heads, sizes.keys, sizes.width}, sizes.dtype)) {}

  Tensor scores() const { return matmul(q, k.mT()); }

  std::int64_t heads;
  Tensor q;
  Tensor k;
  Tensor v;
};

/// `passes` is how often the kernel computes the scores.
void check_attention(int passes, const std::function<Tensor()>& build) {
  Tensor found = build();
  const std::string source = source_for(found);
  CHECK(count_of(source, "__global__") == 1);
  CHECK(count_of(source, "  online_softmax(") + count_of(source, "  reduce_scores(") +
            count_of(source, "  weigh_scores(") ==
        passes);
  const Tensor pending = build();
  const std::string mismatch = first_mismatch(oracle(Tensors{pending}).front(), bits_of(found));
  INFO(mismatch);
  CHECK(mismatch.empty());
}

TEST_CASE("attention is one pass, right at the edges of its tiles") {
  const MachineVariant small_device(0, /*scale=*/2);
  for (const Sizes& sizes : {Sizes{}, Sizes{64, 64, 16, 16}, Sizes{33, 129, 2, 9}, Sizes{150, 20, 17, 70}}) {
    INFO(sizes.queries << " queries, " << sizes.keys << " keys");
    const Inputs in(sizes);
    check_attention(1, [&] { return nn::attention(in.q, in.k, in.v); });
  }
}

TEST_CASE("a softmax that users write themselves is one pass too") {
  const MachineVariant small_device(0, /*scale=*/2);
  const Inputs in({});
  const Tensor bias = sample({70, 75});
  check_attention(1, [&] {
    const Tensor scores = in.scores() * 0.5 + bias;
    const Tensor exps = exp(scores - max(scores, -1, true));
    return tanh(matmul(exps / sum(exps, -1, true), in.v));
  });
}

TEST_CASE("masks may hide whole tiles, and whole rows") {
  const MachineVariant small_device(0, /*scale=*/2);
  const Inputs in({});
  // Row r sees the keys from 10 r on, so the later rows see none.
  const Tensor seen = stored(arange(75) >= expand_dims(arange(70), 1) * 10 - 2);
  check_attention(1, [&] { return nn::attention(in.q, in.k, in.v, {.mask = seen}); });
  check_attention(1, [&] { return nn::attention(in.q, in.k, in.v, {.causal = true}); });
  check_attention(1, [&] { return matmul(nn::softmax(where(seen, in.scores(), -kInfinity)), in.v); });
}

TEST_CASE("heads may share keys, be interleaved, and be 16 bits wide") {
  const MachineVariant small_device(0, /*scale=*/2);
  const std::int64_t groups = rows_that_fill() / 80 + 1;
  const auto heads = [&](std::int64_t length, std::int64_t count) {
    return swap_axes(
        sample({1, length, count, 8}, DType::BFloat16, {.seed = static_cast<std::uint64_t>(count)}), 1, 2);
  };
  check_attention(1,
                  [&] { return nn::attention(heads(40, 2 * groups), heads(70, groups), heads(70, groups)); });
}

TEST_CASE("other row programs take a pass for each reduction, and one to weigh") {
  const MachineVariant small_device(0, /*scale=*/2);
  const Inputs in({});
  check_attention(2, [&] {
    const Tensor scores = in.scores();
    return matmul(scores * rsqrt(vecdot(scores, scores)[{ellipsis, new_axis}]), in.v);
  });
  const Inputs halves({.dtype = DType::Float16});
  check_attention(3, [&] { return matmul(nn::softmax(halves.scores()), halves.v); });
}

TEST_CASE("a bad index inside attention is reported") {
  const MachineVariant small_device(0, /*scale=*/2);
  const Inputs in({});
  const Tensor table = sample({75});
  const Tensor picks = stored(arange(75) + 1);
  check_error([&] { eval(matmul(nn::softmax(in.scores() + take(table, picks)), in.v)); }, ErrorKind::Index,
              "index 75 is out of range");
}

TEST_CASE("attention takes no memory but its result's") {
  for (const std::int64_t keys : {70, 200}) {
    const Inputs in({.keys = keys});
    const Stats moved = stats_during([&] { eval(nn::attention(in.q, in.k, in.v, {.causal = true})); });
    CHECK(moved.kernels_launched == 1);
    CHECK(moved.allocations == 1);
    CHECK(moved.bytes_peak < 2 * in.heads * 70 * 6 * 4);
  }
}

}  // namespace
}  // namespace tarry::testing
