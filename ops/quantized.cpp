// Block-quantised tensors, as ordinary ops on their scales and quants. The optimizer finds the decoding again
// in a product (fusion/gemm/quantized_pattern.h), so a user's own spelling of a format is as quick as this
// one.

#include "ops/quantized.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ops/composing.h"
#include "ops/spare_dims.h"
#include "streams/storage.h"
#include "tarry/gradients.h"
#include "tarry/indexing.h"

namespace tarry {

/// The two fields of a tensor's blocks.
struct Blocks {
  QuantizedTensor as(BlockFormat format, const Shape& shape) && {
    return {format, shape, std::move(scales), std::move(codes)};
  }

  Tensor scales;
  Tensor codes;
};

namespace {

using detail::BlockLayout;
using detail::layout_of;
using detail::Packing;
using detail::Scaling;

static_assert(std::ranges::all_of(detail::kBlockLayouts,
                                  [](const BlockLayout& row) {
                                    return layout_of(row.format).name == row.name &&
                                           row.bytes == size_of(row.scale_dtype) + row.quant_bytes();
                                  }),
              "each row is in its enumerator's place, and a block is a scale and then the quants");
static_assert(std::ranges::count(detail::kBlockLayouts, DType::Float16, &BlockLayout::scale_dtype) ==
                  std::ssize(detail::kBlockLayouts),
              "`in_range` and `to_blocks` know only float16 scales");

const BlockLayout& checked_layout(BlockFormat format) {
  require_known(format, detail::kLastBlockFormat, "block format");
  return layout_of(format);
}

/// Of `QuantizedTensor::codes`.
DType codes_dtype(const BlockLayout& layout) {
  switch (layout.packing) {
    case Packing::SignedBytes: return DType::Int8;
    case Packing::SplitNibbles: return DType::UInt8;
  }
  return {};
}

/// The shape with the last axis of `shape` cut into blocks of `length`, each `[halves, length / halves]`.
/// Leading axes are merged to make room for those two.
Shape in_blocks(Shape shape, std::int64_t length, std::int64_t halves) {
  if (shape.rank() == 0 || shape.back() % length != 0) {
    reject(ErrorKind::Value, "the last axis of shape {} is not whole blocks of {}", shape, length);
  }
  while (!has_spare_dims(shape.rank(), 2)) {
    shape[1] *= shape[0];
    shape.erase(0);
  }
  shape[shape.rank() - 1] /= length;
  shape.push_back(halves);
  shape.push_back(length / halves);
  return shape;
}

Shape with_last(Shape shape, std::int64_t size) {
  shape[shape.rank() - 1] = size;
  return shape;
}

/// Splits the leading axes of `x` into those of `shape`, if they were merged.
Tensor unmerged(const Tensor& x, const Shape& shape) {
  return x.ndim() == shape.rank() ? x : primitive::reshape(x, with_last(shape, x.shape().back()));
}

/// What the scales multiply: the quants less their zero point, as int8 `[..., blocks, 2, values / 2]`.
Tensor unpack(const Tensor& codes, const BlockLayout& layout) {
  switch (layout.packing) {
    case Packing::SignedBytes: return codes;
    case Packing::SplitNibbles: {
      const Tensor low_half = add_dims(primitive::iota(2, codes.device()), 0, 1) == 0;
      return bitcast(where(low_half, codes & 15, codes >> 4), DType::Int8) - layout.zero_point;
    }
  }
  return {};
}

/// The codes for quants `[..., blocks, 2, values / 2]`.
Tensor pack(const Tensor& quants, const BlockLayout& layout) {
  switch (layout.packing) {
    case Packing::SignedBytes: return quants;
    case Packing::SplitNibbles: return slice(quants, -2, 0, 1) | (slice(quants, -2, 1, 2) << 4);
  }
  return {};
}

Tensor decode(const QuantizedTensor& x) {
  return astype(unpack(x.codes(), layout_of(x.format())), DType::Float32) * widen(x.scales());
}

void check_product(const Shape& x, const QuantizedTensor& weight) {
  const Shape matrix = weight.shape();
  if (x.rank() == 0 || matrix.rank() != 2 || x.back() != matrix.back()) {
    reject(ErrorKind::Value, "an input of shape {} does not fit a weight of shape {}", x, matrix);
  }
}

/// `x` is a tensor of `shape`, in blocks. A kernel decodes the weight as it reads it, and if `x` is decoded
/// too it sums integers.
Tensor product(const Tensor& x, const Shape& shape, const QuantizedTensor& weight, const Tensor& bias) {
  const Tensor rows = expand_dims(has_spare_dims(x.ndim(), 1) ? x : flatten(x, 0, 1), -4);
  const DimSet k = DimSet::below(rows.ndim()) - DimSet::below(rows.ndim() - 3);
  const Tensor columns = add_dims(decode(weight), rows.ndim() - 4, 0);
  Tensor sums = unmerged(drop_dims(primitive::contract(rows, columns, k, working(x.dtype())), k), shape);
  if (!bias.defined()) return sums;
  require_broadcasts_to(bias.shape(), sums.shape());
  return sums + astype(bias, sums.dtype());
}

/// A scale past float16's range becomes NaN, since an infinite one would send every product the slow way.
Tensor in_range(const Tensor& scales) {
  constexpr float kRoundsToInfinity = 65520;
  return where(abs(scales) < kRoundsToInfinity, scales, NAN);
}

// Each of these rounds float32 `[..., blocks, 2, values / 2]` as llama.cpp does, to the bit.

Blocks quantize_symmetric(const Tensor& values, const BlockLayout& layout) {
  const int largest_quant = (1 << (layout.bits - 1)) - 1;
  const Tensor scales = in_range(max(abs(values), {-2, -1}, /*keepdims=*/true) / largest_quant);
  Tensor rounded_scales = astype(scales, layout.scale_dtype);
  // Halves round away from zero. A block of zeros gives NaN here, which becomes the quant 0.
  constexpr float kJustUnderHalf = 0x1.fffffep-2F;
  const Tensor exact = values * reciprocal(scales);
  const Tensor quants = astype(exact + copysign(kJustUnderHalf, exact), codes_dtype(layout));
  return {std::move(rounded_scales), pack(quants, layout)};
}

/// Four bits reach from -8 to 7, so the first value of the largest magnitude becomes -8, whatever its sign.
Blocks quantize_to_signed_peak(const Tensor& values, const BlockLayout& layout) {
  const Tensor flat = flatten(values, -2, -1);
  const Tensor scales = in_range(
      expand_dims(take_along_axis(flat, argmax(abs(flat), -1, /*keepdims=*/true)), -1) / -layout.zero_point);
  const Tensor quants =
      minimum(astype(values * where(scales == 0, 0, reciprocal(scales)) + (layout.zero_point + 0.5),
                     codes_dtype(layout)),
              (1 << layout.bits) - 1);
  return {astype(scales, layout.scale_dtype), pack(quants, layout)};
}

}  // namespace

std::string_view to_string(BlockFormat format) {
  const Call call(CallSite("", 0), "to_string");
  return checked_layout(format).name;
}

QuantizedTensor QuantizedTensor::from_blocks(const Tensor& bytes, BlockFormat format, CallSite site) {
  const Call call(site, "from_blocks", bytes);
  const BlockLayout& layout = checked_layout(format);
  if (bytes.dtype() != DType::UInt8) reject(ErrorKind::Type, "blocks are uint8, not {}", bytes.dtype());
  const Shape blocks = in_blocks(bytes.shape(), layout.bytes, 1);
  const int scale_bytes = size_of(layout.scale_dtype);
  Tensor dense = contiguous(bytes);
  if (std::bit_cast<std::uintptr_t>(storage_of(dense, Call::site()).data()) % scale_bytes != 0)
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
  return {format, with_last(bytes.shape(), bytes.shape().back() / layout.bytes * layout.values),
          field(0, layout.scale_dtype, 1, 1),
          field(scale_bytes, codes_dtype(layout), 2 / layout.quants_per_byte(), layout.values / 2)};
}

Tensor QuantizedTensor::to_blocks(CallSite site) const {
  const Call call(site, "to_blocks", scales_, codes_);
  const Tensor bits = bitcast(squeeze(scales_, -1), DType::UInt16);
  const Tensor codes = flatten(bitcast(codes_, DType::UInt8), -2, -1);
  const Tensor blocks = concat({astype(bits, DType::UInt8), astype(bits >> 8, DType::UInt8), codes}, -1);
  return unmerged(flatten(blocks, -2, -1), shape_);
}

QuantizedTensor quantize(const Tensor& x, BlockFormat format, CallSite site) {
  const Call call(site, "quantize", x);
  const BlockLayout& layout = checked_layout(format);
  require_float(x.dtype());
  const Tensor values = reshape(astype(detach(x), DType::Float32), in_blocks(x.shape(), layout.values, 2));
  switch (layout.scaling) {
    case Scaling::Symmetric: return quantize_symmetric(values, layout).as(format, x.shape());
    case Scaling::SignedPeak: break;
  }
  return quantize_to_signed_peak(values, layout).as(format, x.shape());
}

QuantizedTensor from_quants(const Tensor& quants, const Tensor& scales, BlockFormat format) {
  const BlockLayout& layout = layout_of(format);
  const Tensor centred = reshape(quants, in_blocks(quants.shape(), layout.values, 2));
  const Tensor codes = pack(bitcast(centred + layout.zero_point, codes_dtype(layout)), layout);
  return Blocks{add_dims(scales, 0, 2), codes}.as(format, quants.shape());
}

Tensor dequantize(const QuantizedTensor& x, CallSite site) {
  const Call call(site, "dequantize", x.codes());
  return reshape(decode(x), x.shape());
}

Tensor nn::linear(const Tensor& x, const QuantizedTensor& weight, const Tensor& bias, CallSite site) {
  const Call call(site, "linear", x, weight.codes());
  require_float(x.dtype());
  check_product(x.shape(), weight);
  const Shape blocks = in_blocks(x.shape(), layout_of(weight.format()).values, 2);
  return narrow(product(reshape(x, blocks), x.shape(), weight, bias), x);
}

Tensor nn::linear(const QuantizedTensor& x, const QuantizedTensor& weight, const Tensor& bias,
                  CallSite site) {
  const Call call(site, "linear", x.codes(), weight.codes());
  check_product(x.shape(), weight);
  const int length = layout_of(weight.format()).values;
  const bool has_same_blocks = layout_of(x.format()).values == length;
  return product(has_same_blocks ? decode(x) : reshape(decode(x), in_blocks(x.shape(), length, 2)), x.shape(),
                 weight, bias);
}

Tensor nn::embedding(const Tensor& indices, const QuantizedTensor& table, CallSite site) {
  const Call call(site, "embedding", indices, table.codes());
  if (table.shape().rank() != 2) reject(ErrorKind::Value, "a table of shape {} is no matrix", table.shape());
  const Shape shape = shape_of_take(table.shape(), indices.shape(), 0);
  const Tensor rows = from_start_only(has_spare_dims(indices.ndim(), 3) ? indices : flatten(indices));
  Blocks taken{take(table.scales(), rows, 0), take(table.codes(), rows, 0)};
  return dequantize(std::move(taken).as(table.format(), shape));
}

}  // namespace tarry
