// A user's own decoding of quantised weights either gets the quantised microkernels, or is planned as its
// twin is: the same product with `+ 0` after the decoding, which nothing takes for a quantised one.

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>
#include <vector>

#include "streams/observer.h"
#include "tarry/format.h"
#include "tarry/tarry.h"
#include "tests/support/harness.h"

namespace tarry::testing {
namespace {

struct PlanSpy final : Observer {
  void flush_started(const Flush& flush) override { plan = flush.plan; }
  Plan plan;
};

/// The plan that computes a tensor, whether it is new or from the cache.
Plan plan_of(const Tensor& result) {
  const auto spy = std::make_shared<PlanSpy>();
  add_observer(spy);
  eval(result);
  remove_observer(*spy);
  return spy->plan;
}

/// Each step's kind, and each of its loops' axis, extent if that is compiled in, and whether it is
/// vectorised.
std::string outline(const Plan& plan) {
  std::string text;
  for (const Step& step : plan.steps) {
    text += fmt::format("\nkind {}:", static_cast<int>(step.kind));
    for (const Loop& loop : step.program.loops) {
      const Value& extent = step.program.values[step.program.axes[loop.axis].extent];
      text += fmt::format(" i{} < {}{}", loop.axis, extent.bits, loop.vectorized ? " in vectors" : "");
    }
  }
  return text;
}

/// The first reason, or "".
std::string refusal(const Plan& plan, Strategy strategy) {
  for (const Step& step : plan.steps) {
    const auto found = std::ranges::find(step.refusals, strategy, &Refusal::strategy);
    if (found != step.refusals.end()) return std::string(found->reason);
  }
  return "";
}

void check_mentions(const std::string& reason, std::string_view part) {
  INFO("'" << reason << "' should mention '" << part << "'");
  CHECK(reason.find(part) != std::string::npos);
}

/// Of the weights, or "" if the plan has no quantised GEMM.
std::string_view format_in(const Plan& plan) {
  for (const Step& step : plan.steps) {
    if (step.program.gemm.is_quantized()) return step.program.gemm.right.format->name;
  }
  return "";
}

constexpr std::int64_t kColumns = 40;

Tensor floats(const Tensor& x) { return astype(x, DType::Float32); }
Tensor less(const Tensor& nibbles, int zero_point) { return astype(nibbles, DType::Int8) - zero_point; }
Tensor halves(const Shape& shape) { return reshape(arange(2), shape); }
Tensor low_first(const Tensor& q) { return where(halves({2, 1}) == 0, q & 15, q >> 4); }

struct Spelling {
  const char* name;
  Shape bytes;  ///< Of a block.
  Tensor (*unpack)(const Tensor& bytes);
  std::string_view format;   ///< That it is taken for.
  std::string_view refusal;  ///< Or a part of the reason why not.
};

const Spelling kSpellings[] = {
    {"a select", {1, 16}, [](const Tensor& q) { return less(low_first(q), 8); }, "Q4_0", ""},
    {"a zero point in floats", {1, 16}, [](const Tensor& q) { return floats(low_first(q)) - 8; }, "Q4_0", ""},
    {"a concat", {1, 16}, [](const Tensor& q) { return less(concat({q & 15, q >> 4}, -2), 8); }, "Q4_0", ""},
    {"shifts",
     {1, 16},
     [](const Tensor& q) { return less((q >> astype(halves({2, 1}) * 4, DType::UInt8)) & 15, 8); },
     "Q4_0",
     ""},
    {"interleaved halves",
     {16, 1},
     [](const Tensor& q) { return less(concat({q & 15, q >> 4}, -1), 8); },
     "Q4_0",
     ""},
    {"signed bytes", {2, 16}, [](const Tensor& q) { return bitcast(q, DType::Int8); }, "Q8_0", ""},
    {"a zero point of 7", {1, 16}, [](const Tensor& q) { return less(low_first(q), 7); }, "", "unpacks"},
    {"a zero point of 7.5",
     {1, 16},
     [](const Tensor& q) { return floats(low_first(q)) - 7.5; },
     "",
     "one stored byte"},
    {"the high nibble first",
     {1, 16},
     [](const Tensor& q) { return less(concat({q >> 4, q & 15}, -2), 8); },
     "",
     "unpacks"},
    {"unsigned bytes", {2, 16}, [](const Tensor& q) { return floats(q) - 128; }, "", "unpacks"},
    {"blocks of 16", {1, 8}, [](const Tensor& q) { return less(low_first(q), 8); }, "", "as long as"},
    {"blocks of 128", {1, 64}, [](const Tensor& q) { return less(low_first(q), 8); }, "", "as long as"},
    {"reversed bytes",
     {1, 16},
     [](const Tensor& q) { return less(low_first(flip(q, -1)), 8); },
     "",
     "contiguous"},
};

Tensor any_bytes(const Shape& block, std::int64_t columns = kColumns) {
  return sample({columns, 3, block[0], block[1]}, DType::UInt8, {.low = 0, .high = 255});
}

Tensor product(const Tensor& x, const Tensor& weights) { return einsum("rbhj,cbhj->rc", {x, weights}); }

TEST_CASE("a spelling of quantised weights gets the microkernels, or the plan of its twin", "[cpu]") {
  for (const Spelling& spelling : kSpellings) {
    for (const int rows : {1, 7}) {
      INFO(spelling.name << ", with " << rows << " rows");
      const Tensor bytes = any_bytes(spelling.bytes);
      const Tensor scales = sample({kColumns, 3, 1, 1}, rows == 1 ? DType::Float16 : DType::Float32);
      const auto weights = [&] { return floats(spelling.unpack(bytes)) * floats(scales); };
      const Tensor x = sample({rows, 3, weights().shape(2), weights().shape(3)});

      // In statements of their own, since weights that are still held at the flush may be stored.
      const Tensor own = product(x, weights());
      const Plan plan = plan_of(own);
      const Tensor twin = product(x, weights() + 0);
      const Plan twin_plan = plan_of(twin);
      CHECK(format_in(plan) == spelling.format);
      CHECK(refusal(plan, Strategy::QuantizedGemm).empty() == spelling.refusal.empty());
      check_mentions(refusal(plan, Strategy::QuantizedGemm), spelling.refusal);
      if (spelling.format.empty()) CHECK(outline(plan) == outline(twin_plan));
      check_against_oracle([&] { return product(x, weights()); });
    }
  }
}

TEST_CASE("a cached plan is used only for the constants and strides that it was matched with", "[cpu]") {
  const Tensor scales = sample({kColumns, 3, 1, 1});
  const Tensor x = sample({1, 3, 2, 16});
  const Tensor wide = any_bytes({1, 48});
  // Whichever of these comes first, its plan must not serve the others.
  for (const auto& [zero_point, step] : {std::pair(7, 1), {8, 1}, {7, 1}, {8, 3}, {8, 1}, {300, 1}}) {
    const Tensor bytes = stored(wide[{ellipsis, Slice{0, 16 * step, step}}]);
    const auto weights = [&, zero_point = zero_point] {
      return (floats(low_first(bytes)) - zero_point) * scales;
    };
    const Tensor result = product(x, weights());
    CHECK(format_in(plan_of(result)) == (zero_point == 8 && step == 1 ? "Q4_0" : ""));
    check_values(result, values(product(astype(x, DType::Float64), stored(weights()))), 1e-3);
  }
}

TEST_CASE("quantised weights may be either operand, under any layout of the result", "[cpu]") {
  const Tensor bytes = any_bytes({1, 16});
  const Tensor scales = sample({kColumns, 3, 1, 1});
  const auto weights = [&] { return floats(less(low_first(bytes), 8)) * scales; };
  const Tensor x = sample({9, 3, 2, 16});
  const Tensor x_by_columns = stored(contiguous(reverse_axes(x)));
  const QuantizedTensor blocks = quantize(sample({kColumns, 96}), BlockFormat::Q4_0);
  eval(blocks.codes(), blocks.scales());
  const Tensor vector = sample({96});
  const std::function<Tensor()> products[] = {
      [&] { return einsum("cbhj,rbhj->cr", {weights(), x}); },
      [&] { return einsum("jhbr,cbhj->rc", {x_by_columns, weights()}); },
      [&] { return flip(product(x, weights()), 1) + 1; }, [&] { return matmul(dequantize(blocks), vector); }};
  for (const auto& build : products) {
    CHECK(format_in(plan_of(build())) == "Q4_0");
    check_against_oracle(build);
  }
}

TEST_CASE("a quantised product that would not pay says why", "[cpu]") {
  const auto reason = [](std::int64_t rows, std::int64_t columns) {
    const Tensor bytes = any_bytes({1, 16}, columns);
    const Tensor scales = sample({columns, 3, 1, 1});
    const Tensor result = product(sample({rows, 3, 2, 16}), floats(less(low_first(bytes), 8)) * scales);
    return refusal(plan_of(result), Strategy::QuantizedGemm);
  };
  CHECK(reason(128, 32).empty());
  check_mentions(reason(129, 32), "so many rows");
  check_mentions(reason(1, 31), "too few columns");
}

TEST_CASE("quants in memory that their owner may write are not packed for one row", "[cpu]") {
  std::vector<std::int8_t> memory(kColumns * 96, 3);
  const Tensor borrowed = borrow({memory.data(), DType::Int8, {kColumns, 3, 2, 16}});
  const Tensor scales = sample({kColumns, 3, 1, 1});
  const Tensor x = sample({1, 3, 2, 16});
  CHECK(format_in(plan_of(product(x, floats(stored(copy(borrowed))) * scales))) == "Q8_0");
  check_mentions(refusal(plan_of(product(x, floats(borrowed) * scales)), Strategy::QuantizedGemm),
                 "shared memory");
}

TEST_CASE("an infinite scale is found wherever it is in a long row", "[cpu]") {
  constexpr std::int64_t kBlocks = 35;
  const DType dtype = GENERATE(DType::Float16, DType::Float32);
  const Tensor quants = stored(astype(arange(kColumns * kBlocks * 32) % 2, DType::Int8));
  const Tensor x = stored(ones({1, kBlocks, 2, 16}));
  for (const std::int64_t place : {0, 15, 31, 34, 35 * 39 + 20}) {
    const Tensor is_there = reshape(arange(kColumns * kBlocks), {kColumns, kBlocks, 1, 1}) == place;
    const Tensor scales = stored(where(is_there, -INFINITY, full(is_there.shape(), 0.5, dtype)));
    const Tensor y = product(x, floats(reshape(quants, {kColumns, kBlocks, 2, 16})) * floats(scales));
    CHECK(format_in(plan_of(y)) == "Q8_0");
    Values expected(kColumns, kBlocks * 8);
    expected[place / kBlocks] = NAN;  // Half of its block's quants are 0.
    check_values(y, expected);
  }
}

TEST_CASE("a contraction that is no GEMM says why, and is not taken for a quantised one") {
  const Plan vector = plan_of(matmul(sample({40, 50}), sample({50})));
  check_mentions(refusal(vector, Strategy::Gemm), "matrix-vector");
  CHECK(refusal(vector, Strategy::QuantizedGemm).empty());

  const Plan depthwise = plan_of(nn::conv2d(sample({1, 8, 12, 12}), sample({8, 1, 3, 3}), {}, {.groups = 8}));
  if (default_device().kind == DeviceKind::Cpu)
    check_mentions(refusal(depthwise, Strategy::Depthwise), "channels");

  const Plan image = plan_of(matmul(floats(sample({40, 50}, DType::UInt8)) * 0.5, sample({50, 60})));
  CHECK(refusal(image, Strategy::Gemm).empty());
  CHECK(refusal(image, Strategy::QuantizedGemm).empty());
}

}  // namespace
}  // namespace tarry::testing
