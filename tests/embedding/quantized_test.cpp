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
