#pragma once

#include <string_view>

#include "tarry/block_format.h"
#include "tarry/tensor.h"

namespace tarry {

TARRY_API std::string_view to_string(BlockFormat format);

/// Floats that are kept as blocks. Ops decode them as they read them, and store no expanded copy.
class TARRY_API QuantizedTensor {
 public:
  /// From uint8 `[..., blocks * block_bytes(format)]`, as in a GGUF file. Computes `bytes`, and shares their
  /// memory.
  static QuantizedTensor from_blocks(const Tensor& bytes, BlockFormat format, CallSite site = CallSite());
  Tensor to_blocks(CallSite site = CallSite()) const;

  BlockFormat format() const { return format_; }
  /// Of the values.
  Shape shape() const { return shape_; }
  /// float16 `[..., blocks, 1, 1]`. Here and in `codes`, leading axes are merged if there would be over 8.
  const Tensor& scales() const { return scales_; }
  /// By half block: int8 `[..., blocks, 2, 16]`, or with both halves in each byte uint8 `[..., blocks, 1,
  /// 16]`.
  const Tensor& codes() const { return codes_; }

 private:
  friend struct Blocks;
  QuantizedTensor(BlockFormat format, const Shape& shape, Tensor scales, Tensor codes)
      : format_(format), shape_(shape), scales_(std::move(scales)), codes_(std::move(codes)) {}

  BlockFormat format_;
  Shape shape_;
  Tensor scales_;
  Tensor codes_;
};

/// Rounds as llama.cpp does. The last axis must be a multiple of 32.
TARRY_API QuantizedTensor quantize(const Tensor& x, BlockFormat format, CallSite site = CallSite());
/// The values as float32, which holds them exactly.
TARRY_API Tensor dequantize(const QuantizedTensor& x, CallSite site = CallSite());

namespace nn {

/// `x` is `[..., in]` and `weight` is `[out, in]`. The result has the dtype of `x`.
TARRY_API Tensor linear(const Tensor& x, const QuantizedTensor& weight, const Tensor& bias = {},
                        CallSite site = CallSite());
/// With 8-bit activations, from `quantize(x, BlockFormat::Q8_0)`: each block's products are summed as
/// integers. The result is float32.
TARRY_API Tensor linear(const QuantizedTensor& x, const QuantizedTensor& weight, const Tensor& bias = {},
                        CallSite site = CallSite());
/// The rows of `table` at `indices`, as float32.
TARRY_API Tensor embedding(const Tensor& indices, const QuantizedTensor& table, CallSite site = CallSite());

}  // namespace nn
}  // namespace tarry
