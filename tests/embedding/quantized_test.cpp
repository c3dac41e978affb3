#include <cmath>

#include "kernels/cpu/isa/host.h"
#include "tarry/tarry.h"
#include "tests/support/harness.h"

// tests/interop holds the bytes against ggml's.

namespace tarry::testing {
namespace {

QuantizedTensor as_in_a_file(const Tensor& x, BlockFormat format) {
  return QuantizedTensor::from_blocks(quantize(x, format).to_blocks(), format);
}

TEST_CASE("blocks decode as their format says") {
  Tensor bytes = zeros({1 + block_bytes(BlockFormat::Q4_0)}, DType::UInt8);
  slice_assign(bytes, Slice{1, 5}, asarray({0x00, 0xC0, 0xF9, 0x18}));  // A scale of -2, at an odd address.
  const Tensor decoded = dequantize(QuantizedTensor::from_blocks(stored(bytes)[Slice{1}], BlockFormat::Q4_0));
  check_values(decoded[asarray({0, 1, 2, 16, 17})], {-2, -0.0, 16, -14, 14});
}

TEST_CASE("quantising is off by at most a step") {
  const Tensor x = sample({3, 2, 64});
  for (const auto& [format, step] : {std::pair(BlockFormat::Q8_0, 4.0 / 127), {BlockFormat::Q4_0, 4.0 / 8}}) {
    CHECK(quantize(x, format).shape() == x.shape());
    CHECK(max(abs(dequantize(as_in_a_file(x, format)) - x)).item<float>() <= step);
    check_against_oracle([&, format = format] { return dequantize(quantize(x, format)); });
  }
}

TEST_CASE("products with blocks are those with their values") {
  const BlockFormat format = GENERATE(BlockFormat::Q8_0, BlockFormat::Q4_0);
  const Shape shape = GENERATE(Shape{96}, Shape{1, 96}, Shape{2, 19, 96});
  const QuantizedTensor weight =
      as_in_a_file(sample({37, 96}, DType::Float32, {.low = -1, .high = 1}), format);
  const Tensor x = sample(shape);
  const Tensor bias = sample({37});
  const QuantizedTensor rounded = as_in_a_file(x, BlockFormat::Q8_0);
  const auto expected = [&](const Tensor& input) {
    return values(nn::linear(astype(input, DType::Float64), stored(dequantize(weight)), bias));
  };

  check_values(nn::linear(x, weight, bias), expected(x), 1e-4);
  check_values(nn::linear(quantize(x, BlockFormat::Q8_0), weight, bias), expected(dequantize(rounded)), 1e-4);
  check_against_oracle([&] { return Tensors{nn::linear(x, weight), nn::linear(rounded, weight)}; });
  check_against_oracle([&] { return contiguous(reverse_axes(nn::linear(rounded, weight)) + 1); });
}

TEST_CASE("products with blocks are right on every instruction set, at the ends of the codes' range",
          "[cpu]") {
  const BlockFormat format = GENERATE(BlockFormat::Q8_0, BlockFormat::Q4_0);
  const auto any_blocks = [](std::int64_t rows, BlockFormat of) {
    Tensor bytes =
        astype(sample({rows, 3, block_bytes(of)}, DType::Int32, {.low = 0, .high = 255}), DType::UInt8);
    slice_assign(bytes, {0, Slice{}, Slice{2}}, 0x80);
    slice_assign(bytes, {-1, Slice{}, Slice{2}}, 0x7F);
    slice_assign(bytes, {ellipsis, 1}, 0x1C);  // Scales of about 1 / 200.
    return QuantizedTensor::from_blocks(flatten(bytes, 1), of);
  };
  const QuantizedTensor weight = any_blocks(70, format);
  for (const cpu::InstructionSet& set : cpu::instruction_sets()) {
    INFO(set.name);
    cpu::set_instruction_set(set.name);
    for (const int rows : {1, 2, 3, 4, 5, 6, 101}) {
      const QuantizedTensor x = any_blocks(rows, BlockFormat::Q8_0);
      const Tensor exact =
          nn::linear(astype(stored(dequantize(x)), DType::Float64), stored(dequantize(weight)));
      // A capture has plans of its own, which are built for this set.
      const auto product = capture([&](const Tensor& bias) { return nn::linear(x, weight, bias); });
      check_values(product(zeros({70})), values(exact), 1e-5);
      const auto of_floats = capture([&](const Tensor& floats) { return nn::linear(floats, weight); });
      check_values(of_floats(dequantize(x)), values(exact), 1e-5);
    }
  }
  cpu::set_instruction_set("native");
}

TEST_CASE("rounding an input is one kernel, and a product with its epilogue another", "[cpu]") {
  const QuantizedTensor weight =
      as_in_a_file(sample({512, 256}), GENERATE(BlockFormat::Q8_0, BlockFormat::Q4_0));
  const Tensor x = sample({GENERATE(1, 200), 256});
  const Tensor bias = sample({512});
  const auto layer = [&] {
    return nn::silu(nn::linear(quantize(nn::rms_norm(x), BlockFormat::Q8_0), weight, bias));
  };
  const SettingsGuard guard;
  set_threads(1);
  Tensor first;
  CHECK(stats_during([&] { first = stored(layer()); }).kernels_launched == 2);

  // The weight is packed for good at its second use. The bits depend neither on that nor on the threads.
  set_threads(3);
  check_values(layer(), values(first));
  CHECK(stats_during([&] { check_values(layer(), values(first)); }).bytes_live == 0);
}

TEST_CASE("codes times scales that are not such blocks are multiplied as floats") {
  const int length = GENERATE(32, 24);
  const bool is_reversed = GENERATE(false, true);
  const auto decoded = [&](std::int64_t rows) {
    const Tensor codes = sample({rows, 2, length}, DType::Int8);
    return astype(is_reversed ? flip(codes, -1) : codes, DType::Float32) * sample({rows, 2, 1});
  };
  for (const int rows : {1, 7}) {
    check_against_oracle([&] { return einsum("rbk,cbk->rc", {decoded(rows), decoded(40)}); });
  }
}

TEST_CASE("a block that is too large for its scale is NaN, however its product is summed") {
  const QuantizedTensor weight = as_in_a_file(sample({40, 32}), BlockFormat::Q4_0);
  const Tensor x = stored(arange(32.0) * 1e30);
  fused_and_unfused([&] { check_values(nn::linear(quantize(x, BlockFormat::Q8_0), weight), {NAN}); });
}

TEST_CASE("an infinite scale in a file gives what its block's values sum to") {
  Tensor bytes = quantize(ones({40, 64}), BlockFormat::Q8_0).to_blocks();
  slice_assign(bytes, {-1, Slice{0, 2}}, asarray({0x00, 0x7C}));
  const QuantizedTensor infinite = QuantizedTensor::from_blocks(bytes, BlockFormat::Q8_0);
  const Tensor x = stored(stack({arange(64.0) + 1, arange(64.0) - 3}));
  const QuantizedTensor rounded = as_in_a_file(x, BlockFormat::Q8_0);
  // Enough to be the weights, so that the infinite scale is in the left operand.
  const QuantizedTensor many_rounded = as_in_a_file(concat(Tensors(16, x)), BlockFormat::Q8_0);
  const Values expected{std::numeric_limits<double>::infinity(), NAN};
  fused_and_unfused([&] {
    for (int use = 0; use < 3; ++use) {  // A weight is packed at its second.
      check_values(stored(nn::linear(x, infinite))[{Slice{}, -1}], expected);
      check_values(stored(nn::linear(rounded, infinite))[{Slice{}, -1}], expected);
      check_values(stored(nn::linear(infinite, rounded))[-1], expected);
      check_values(stored(nn::linear(infinite, many_rounded))[{-1, Slice{0, 2}}], expected);
    }
  });
}

TEST_CASE("a product stores no expanded weight", "[large]") {
  const BlockFormat format = GENERATE(BlockFormat::Q8_0, BlockFormat::Q4_0);
  const int rows = GENERATE(1, 24);
  const QuantizedTensor weight = as_in_a_file(sample({2048, 1024}), format);
  const Tensor x = sample({rows, 1024});
  const std::int64_t expanded = 2048 * 1024 * 4;
  CHECK(stats_during([&] { eval(nn::linear(x, weight)); }).bytes_peak < expanded / 3);
  CHECK(stats_during([&] { eval(nn::linear(quantize(x, BlockFormat::Q8_0), weight)); }).bytes_peak <
        expanded / 3);
}

TEST_CASE("a 16-bit weight is packed at its own size, and gives the same bits", "[cpu]") {
  const Tensor weight = sample({200, 500}, GENERATE(DType::Float16, DType::BFloat16));
  const Tensor x = sample({GENERATE(5, 230), 500});
  const Tensor first = stored(nn::linear(x, weight));
  const Stats later = stats_during([&] {
    for (int use = 0; use < 2; ++use) check_values(nn::linear(x, weight), values(first));
  });
  CHECK(later.bytes_live >= 2 * weight.size());
  CHECK(later.bytes_live < 3 * weight.size());
}

TEST_CASE("an embedding decodes the rows that it takes") {
  const QuantizedTensor table =
      as_in_a_file(sample({10, 64}), GENERATE(BlockFormat::Q8_0, BlockFormat::Q4_0));
  const Tensor ids = asarray({{9, 0}, {3, 3}});
  check_values(nn::embedding(ids, table), values(nn::embedding(ids, stored(dequantize(table)))));
  check_error([&] { eval(nn::embedding(asarray({10}), table)); }, ErrorKind::Index, "embedding");
}

TEST_CASE("what is not whole blocks is refused") {
  const QuantizedTensor weight = quantize(sample({4, 32}), BlockFormat::Q8_0);
  check_error([] { quantize(sample({33}), BlockFormat::Q8_0); }, ErrorKind::Value, "whole blocks of 32");
  check_error([] { quantize(zeros({32}, DType::Int8), BlockFormat::Q8_0); }, ErrorKind::Type, "int8");
  check_error([] { QuantizedTensor::from_blocks(zeros({34}), BlockFormat::Q8_0); }, ErrorKind::Type, "uint8");
  check_error([&] { QuantizedTensor::from_blocks(weight.to_blocks(), BlockFormat::Q4_0); }, ErrorKind::Value,
              "of 18");
  check_error([&] { nn::linear(sample({2, 64}), weight); }, ErrorKind::Value, "[4, 32]");
}

}  // namespace
}  // namespace tarry::testing
