#include "tarry/quantized.h"

#include <bit>
#include <cmath>

#include "ops/composing.h"
#include "streams/storage.h"
#include "tarry/gradients.h"
#include "tarry/indexing.h"

namespace tarry {

struct Blocks {
  static QuantizedTensor make(BlockFormat format, Tensor scales, Tensor codes) {
    return {format, std::move(scales), std::move(codes)};
  }
};

namespace {

constexpr int kScaleBytes = 2;
constexpr int kHalfBlock = kBlockValues / 2;

/// The shape with the last axis of `shape` cut into blocks of `length`, each `[halves, length / halves]`.
Shape in_blocks(Shape shape, std::int64_t length, std::int64_t halves) {
  if (shape.rank() == 0 || shape.back() % length != 0) {
    reject(ErrorKind::Value, "the last axis of shape {} is not whole blocks of {}", shape, length);
  }
  check_rank(shape.rank() + 2);
  shape[shape.rank() - 1] /= length;
  shape.push_back(halves);
  shape.push_back(length / halves);
  return shape;
}

/// What the scales multiply: int8 `[..., blocks, 2, 16]`.
Tensor quants(const QuantizedTensor& x) {
  if (x.format() == BlockFormat::Q8_0) return x.codes();
  const Tensor low_half = add_dims(primitive::iota(2, x.codes().device()), 0, 1) == 0;
  return bitcast(where(low_half, x.codes() & 15, x.codes() >> 4), DType::Int8) - 8;
}

Tensor decode(const QuantizedTensor& x) { return astype(quants(x), DType::Float32) * widen(x.scales()); }

void check_product(const Shape& x, const QuantizedTensor& weight) {
  const Shape matrix = weight.shape();
  if (x.rank() == 0 || matrix.rank() != 2 || x.back() != matrix.back()) {
    reject(ErrorKind::Value, "an input of shape {} does not fit a weight of shape {}", x, matrix);
  }
}

/// `x` is in blocks. A kernel decodes the weight as it reads it, and if `x` is decoded too it sums integers.
Tensor product(const Tensor& x, const QuantizedTensor& weight, const Tensor& bias) {
  const Tensor rows = expand_dims(x, -4);
  const DimSet depth = DimSet::below(rows.ndim()) - DimSet::below(rows.ndim() - 3);
  Tensor sums = drop_dims(
      primitive::contract(rows, add_dims(decode(weight), rows.ndim() - 4, 0), depth, working(x.dtype())),
      depth);
  if (!bias.defined()) return sums;
  require_broadcasts_to(bias.shape(), sums.shape());
  return sums + astype(bias, sums.dtype());
}

/// A scale past float16's range becomes NaN, since an infinite one would send every product the slow way.
Tensor in_range(const Tensor& scales) {
  constexpr float kRoundsToInfinity = 65520;
  return where(abs(scales) < kRoundsToInfinity, scales, NAN);
}

}  // namespace

std::string_view to_string(BlockFormat format) {
  const Call call(CallSite("", 0), "to_string");
  require_known(format, BlockFormat::Q4_0, "block format");
  return format == BlockFormat::Q8_0 ? "Q8_0" : "Q4_0";
}

QuantizedTensor QuantizedTensor::from_blocks(const Tensor& bytes, BlockFormat format, CallSite site) {
  const Call call(site, "from_blocks", bytes);
  require_known(format, BlockFormat::Q4_0, "block format");
  if (bytes.dtype() != DType::UInt8) reject(ErrorKind::Type, "blocks are uint8, not {}", bytes.dtype());
  const Shape blocks = in_blocks(bytes.shape(), block_bytes(format), 1);
  Tensor dense = contiguous(bytes);
  if (std::bit_cast<std::uintptr_t>(storage_of(dense, Call::site()).data()) % kScaleBytes != 0)
    dense = copy(dense);

  // Each field of the blocks is a strided tensor over the same memory.
  const Storage& storage = storage_of(dense, Call::site());
  const int half = blocks.rank() - 2;
  const auto field = [&](int offset, DType dtype, int halves, int length) {
    Shape shape = blocks;
    shape[half] = halves;
    shape[half + 1] = length;
    Shape strides = dense_strides(blocks);
    for (int dim = 0; dim < half; ++dim) strides[dim] /= size_of(dtype);
    strides[half] = length;
    return from_storage({storage.buffer, storage.offset + offset, strides}, shape, dtype, bytes.device(),
                        Call::site());
  };
  return {format, field(0, DType::Float16, 1, 1),
          format == BlockFormat::Q8_0 ? field(kScaleBytes, DType::Int8, 2, kHalfBlock)
                                      : field(kScaleBytes, DType::UInt8, 1, kHalfBlock)};
}

Tensor QuantizedTensor::to_blocks(CallSite site) const {
  const Call call(site, "to_blocks", scales_, codes_);
  const Tensor bits = bitcast(squeeze(scales_, -1), DType::UInt16);
  const Tensor codes = flatten(bitcast(codes_, DType::UInt8), -2, -1);
  return flatten(concat({astype(bits, DType::UInt8), astype(bits >> 8, DType::UInt8), codes}, -1), -2, -1);
}

Shape QuantizedTensor::shape() const {
  Shape shape(std::span(codes_.shape().begin(), codes_.ndim() - 2));
  shape[shape.rank() - 1] *= kBlockValues;
  return shape;
}

QuantizedTensor quantize(const Tensor& x, BlockFormat format, CallSite site) {
  const Call call(site, "quantize", x);
  require_known(format, BlockFormat::Q4_0, "block format");
  require_float(x.dtype());
  const Tensor values = reshape(astype(detach(x), DType::Float32), in_blocks(x.shape(), kBlockValues, 2));
  const Axes block{-2, -1};

  if (format == BlockFormat::Q8_0) {
    const Tensor scales = in_range(max(abs(values), block, /*keepdims=*/true) / 127);
    Tensor rounded_scales = astype(scales, DType::Float16);
    // Halves round away from zero. A block of zeros gives NaN here, which becomes the code 0.
    constexpr float kJustUnderHalf = 0x1.fffffep-2F;
    const Tensor exact = values * reciprocal(scales);
    return Blocks::make(format, std::move(rounded_scales),
                        astype(exact + copysign(kJustUnderHalf, exact), DType::Int8));
  }

  // The first value of the largest magnitude becomes -8, the end of the range that reaches further.
  const Tensor flat = flatten(values, -2, -1);
  const Tensor scales =
      in_range(expand_dims(take_along_axis(flat, argmax(abs(flat), -1, /*keepdims=*/true)), -1) / -8);
  const Tensor nibbles =
      minimum(astype(values * where(scales == 0, 0, reciprocal(scales)) + 8.5, DType::UInt8), 15);
  return Blocks::make(format, astype(scales, DType::Float16),
                      slice(nibbles, -2, 0, 1) | (slice(nibbles, -2, 1, 2) << 4));
}

Tensor dequantize(const QuantizedTensor& x, CallSite site) {
  const Call call(site, "dequantize", x.codes());
  return reshape(decode(x), x.shape());
}

Tensor nn::linear(const Tensor& x, const QuantizedTensor& weight, const Tensor& bias, CallSite site) {
  const Call call(site, "linear", x, weight.codes());
  require_float(x.dtype());
  check_product(x.shape(), weight);
  return narrow(product(reshape(x, in_blocks(x.shape(), kBlockValues, 2)), weight, bias), x);
}

Tensor nn::linear(const QuantizedTensor& x, const QuantizedTensor& weight, const Tensor& bias,
                  CallSite site) {
  const Call call(site, "linear", x.codes(), weight.codes());
  check_product(x.shape(), weight);
  return product(decode(x), weight, bias);
}

Tensor nn::embedding(const Tensor& indices, const QuantizedTensor& table, CallSite site) {
  const Call call(site, "embedding", indices, table.codes());
  if (table.shape().rank() != 2) reject(ErrorKind::Value, "a table of shape {} is no matrix", table.shape());
  const Tensor rows = from_start_only(indices);
  const Tensor scales = take(table.scales(), rows, 0);
  return dequantize(Blocks::make(table.format(), scales, take(table.codes(), rows, 0)));
}

}  // namespace tarry
