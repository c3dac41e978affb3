#pragma once

#include "onnx/operators/invocation.h"
#include "ops/nn/windows.h"

// The attributes that convolutions and pools share.

namespace tarry::onnx {

/// How many axes of `x` follow the batch and the channels. It refuses too few and too many.
int spatial_axes(const Tensor& x);
/// An attribute with a number for each spatial axis.
Shape per_axis(const Attributes& attributes, std::string_view name, int axes,
               std::optional<std::int64_t> otherwise = {});

/// Windows of `size`, with `strides` and `dilations`, and as yet no padding.
nn::Windows unpadded_windows(const Attributes& attributes, const Shape& size);
/// What `pads` and `auto_pad` say.
nn::Padding padding_of(const Attributes& attributes, int axes);
nn::OddPadding odd_padding_of(const Attributes& attributes);

/// The spatial sizes of a weight, which must agree with `kernel_shape`, and have the rank of `x`.
Shape kernel_shape(const Attributes& attributes, const Shape& weight, const Tensor& x);
/// Windows of `size` over `x`, with their padding.
nn::Windows windows_over(const Attributes& attributes, const Tensor& x, const Shape& size);

}  // namespace tarry::onnx
