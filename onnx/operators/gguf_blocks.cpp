// DequantizePacked, which decodes GGUF's block formats. The seven IQ1, IQ2 and IQ3 formats, which look their
// values up in large codebooks, are refused.

#include <algorithm>

#include "graph/float_format.h"
#include "io/file.h"
#include "onnx/operators/operator.h"
#include "ops/composing.h"
#include "tarry/indexing.h"

namespace tarry::onnx {
namespace {

Tensor to_float32(const Tensor& x) { return astype(x, DType::Float32); }

/// Reads the fields of all blocks at once. Each result is a matrix with a row for each block. Places and
/// lengths are in bytes.
class Fields {
 public:
  explicit Fields(Tensor blocks) : blocks_(std::move(blocks)) {}

  Tensor bytes(int start, int length) const {
    return astype(range_of(blocks_, 1, start, length), DType::Int32);
  }
  Tensor signed_bytes(int start, int length) const { return astype(bytes(start, length), DType::Int8); }

  /// One little-endian float16 or float32, as float32.
  Tensor number(int start, DType dtype = DType::Float16) const {
    Tensor bits = bytes(start, 1);
    for (int byte = 1; byte < size_of(dtype); ++byte) bits = bits | bytes(start + byte, 1) << 8 * byte;
    return to_float32(bitcast(astype(bits, bits_dtype(dtype)), dtype));
  }

  /// Codes of `bits` bits. Each run of `run` bytes gives the lowest code of each byte, then the next of each,
  /// and so on.
  Tensor codes(int start, int length, int bits, int run) const {
    const Tensor runs = reshape(bytes(start, length), {blocks_.shape(0), length / run, 1, run});
    return flatten(runs >> steps(8 / bits) * bits & ((1 << bits) - 1), 1);
  }

  /// Base-3 digits, in the order of `codes`. A byte is a fraction of 256, whose leading digits these are.
  Tensor trits(int start, int length, int digits) const {
    const Tensor run = reshape(bytes(start, length), {blocks_.shape(0), 1, length});
    return flatten((run * pow(3, steps(digits)) & 255) * 3 >> 8, 1);
  }

 private:
  /// A column that counts from 0.
  Tensor steps(int count) const {
    return add_dims(astype(primitive::iota(count, blocks_.device()), DType::Int32), 0, 1);
  }

  Tensor blocks_;
};
using Block = const Fields&;

/// `scales * quants + offsets`. Each scale and each offset is for an equal share of a block's quants.
Tensor scaled(const Tensor& scales, const Tensor& quants, const Tensor& offsets = {}) {
  const std::int64_t shares = scales.shape(1);
  const Tensor values =
      add_dims(scales, 0, 1) * to_float32(split_dim(quants, 1, shares, quants.shape(1) / shares));
  return flatten(offsets.defined() ? values + add_dims(offsets, 0, 1) : values, 1);
}

/// 32 quants, from four bytes of high bits and then the nibbles.
Tensor five_bit_quants(Block block, int start) {
  return block.codes(start + 4, 16, 4, 16) | block.codes(start, 4, 1, 1) << 4;
}

/// The 16 uneven levels of the IQ4 formats.
Tensor uneven_levels(const Tensor& codes) {
  static constexpr float kLevels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                      1,    13,   25,  38,  53,  69,  89,  113};
  return take(from_span(std::span<const float>(kLevels), {std::ssize(kLevels)}, codes.device()), codes, 0);
}

Tensor as_floats(const Tensor& codes, DType dtype) {
  return to_float32(bitcast(astype(codes, DType::UInt8), dtype));
}

Tensor q2_k(Block block) {
  const Tensor pairs = block.bytes(0, 16);
  return scaled(block.number(80) * (pairs & 15), block.codes(16, 64, 2, 32),
                -block.number(82) * (pairs >> 4));
}

Tensor q3_k(Block block) {
  const Tensor scales = (block.codes(96, 8, 4, 8) | block.codes(104, 4, 2, 4) << 4) - 32;
  const Tensor quants = (block.codes(32, 64, 2, 32) | block.codes(0, 32, 1, 32) << 2) - 4;
  return scaled(block.number(108) * scales, quants);
}

/// Q4_K and Q5_K have eight scales and eight minima, of six bits each. The last four of each borrow the spare
/// bits of the first four.
Tensor with_six_bit_scales(Block block, const Tensor& quants) {
  const auto eight = [](const Tensor& first, const Tensor& nibbles) {
    return concat({first & 63, nibbles | first >> 6 << 4}, 1);
  };
  const Tensor shared = block.bytes(12, 4);
  return scaled(block.number(0) * eight(block.bytes(4, 4), shared & 15), quants,
                -block.number(2) * eight(block.bytes(8, 4), shared >> 4));
}

Tensor q4_k(Block block) { return with_six_bit_scales(block, block.codes(16, 128, 4, 32)); }
Tensor q5_k(Block block) {
  return with_six_bit_scales(block, block.codes(48, 128, 4, 32) | block.codes(16, 32, 1, 32) << 4);
}

Tensor q6_k(Block block) {
  const Tensor quants = (block.codes(0, 128, 4, 64) | block.codes(128, 64, 2, 32) << 4) - 32;
  return scaled(block.number(208) * block.signed_bytes(192, 16), quants);
}

Tensor iq4_xs(Block block) {
  const Tensor scales = (block.codes(4, 4, 4, 1) | block.codes(2, 2, 2, 1) << 4) - 32;
  return scaled(block.number(0) * scales, uneven_levels(block.codes(8, 128, 4, 16)));
}

Tensor tq1_0(Block block) {
  const Tensor trits = concat({block.trits(0, 32, 5), block.trits(32, 16, 5), block.trits(48, 4, 4)}, 1);
  return block.number(52) * (trits - 1);
}

/// The scale is float8_e8m0fnu, but GGUF reads its NaN as 2^128, which takes a float64.
Tensor mxfp4(Block block) {
  constexpr FloatFormat kWide(DType::Float64);
  const Tensor exponent =
      astype(block.bytes(0, 1), DType::Int64) + (kWide.bias - FloatFormat(DType::Float8E8M0FNU).bias);
  return to_float32(bitcast(exponent << kWide.fraction, DType::Float64) *
                    as_floats(block.codes(1, 16, 4, 16), DType::Float4E2M1FN));
}

/// The scales are float8_e4m3fn without the sign. GGUF reads the two NaNs as 0 and 480.
Tensor nvfp4(Block block) {
  const Tensor bytes = block.bytes(0, 4);
  const Tensor scales =
      where(bytes == 127, 0, where(bytes == 255, 480, as_floats(bytes & 127, DType::Float8E4M3FN)));
  return scaled(scales, as_floats(block.codes(4, 32, 4, 8), DType::Float4E2M1FN));
}

struct Format {
  std::string_view name;
  int values;  ///< In a block.
  int bytes;   ///< In a block.
  Tensor (*decode)(Block);
};

constexpr Format kFormats[] = {
    {"gguf:q1_0", 128, 18, [](Block b) { return b.number(0) * (b.codes(2, 16, 1, 1) * 2 - 1); }},
    {"gguf:q2_0", 64, 18, [](Block b) { return b.number(0) * (b.codes(2, 16, 2, 1) - 1); }},
    {"gguf:q4_0", 32, 18, [](Block b) { return b.number(0) * (b.codes(2, 16, 4, 16) - 8); }},
    {"gguf:q4_1", 32, 20, [](Block b) { return b.number(0) * b.codes(4, 16, 4, 16) + b.number(2); }},
    {"gguf:q5_0", 32, 22, [](Block b) { return b.number(0) * (five_bit_quants(b, 2) - 16); }},
    {"gguf:q5_1", 32, 24, [](Block b) { return b.number(0) * five_bit_quants(b, 4) + b.number(2); }},
    {"gguf:q8_0", 32, 34, [](Block b) { return b.number(0) * b.signed_bytes(2, 32); }},
    {"gguf:q8_1", 32, 36, [](Block b) { return b.number(0) * b.signed_bytes(4, 32); }},
    {"gguf:q2_k", 256, 84, q2_k},
    {"gguf:q3_k", 256, 110, q3_k},
    {"gguf:q4_k", 256, 144, q4_k},
    {"gguf:q5_k", 256, 176, q5_k},
    {"gguf:q6_k", 256, 210, q6_k},
    {"gguf:q8_k", 256, 292, [](Block b) { return b.number(0, DType::Float32) * b.signed_bytes(4, 256); }},
    {"gguf:iq4_nl", 32, 18, [](Block b) { return b.number(0) * uneven_levels(b.codes(2, 16, 4, 16)); }},
    {"gguf:iq4_xs", 256, 136, iq4_xs},
    {"gguf:tq1_0", 256, 54, tq1_0},
    {"gguf:tq2_0", 256, 66, [](Block b) { return b.number(64) * (b.codes(0, 64, 2, 32) - 1); }},
    {"gguf:mxfp4", 32, 17, mxfp4},
    {"gguf:nvfp4", 64, 36, nvfp4},
};

Outputs dequantize_packed(Invocation& node) {
  const std::string_view name = node.attributes.text("format");
  const auto* const format = std::ranges::find(kFormats, name, &Format::name);
  const DType dtype = node.attributes.dtype("output_dtype", DType::Float32);
  require_float(dtype);

  const auto sizes = node.attributes.integers("shape");
  check_rank(std::ssize(sizes));
  const Shape shape(sizes);
  check_shape(shape);
  if (shape.rank() == 0 || shape.back() % format->values != 0)
    reject(ErrorKind::Value, "the last axis of {} must be a multiple of {}", shape, format->values);
  const std::int64_t blocks = shape.elements() / format->values;
  const Tensor x = node.tensor(0);
  if (x.dtype() != DType::UInt8 || x.shape() != Shape{blocks * format->bytes}) {
    reject(ErrorKind::Value, "{} in {} takes a vector of {} uint8, not {} of shape {}", shape, name,
           blocks * format->bytes, x.dtype(), x.shape());
  }
  return astype(reshape(format->decode(Fields(reshape(x, {blocks, format->bytes}))), shape), dtype);
}

std::string lacking_format(const Outline& node) {
  const std::string_view name = node.attributes.text("format");
  return std::ranges::count(kFormats, name, &Format::name) != 0 ? "" : "the format " + quote(name);
}

}  // namespace

std::span<const Operator> gguf_blocks_operators() {
  static constexpr Operator kRows[] = {
      {.name = "DequantizePacked", .run = dequantize_packed, .lacks = lacking_format}};
  return kRows;
}

}  // namespace tarry::onnx
