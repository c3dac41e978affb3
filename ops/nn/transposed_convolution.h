#pragma once

#include "ops/nn/windows.h"

namespace tarry::nn {

/// A transposed convolution as an ordinary one, by polyphase decomposition. For use inside a `Call`.
///
/// Input `i` times tap `k` is added to output `i * stride + k * dilation`. Taps that are a stride apart reach
/// the same outputs, so each such **phase** is a filter of a convolution with stride 1. The phases are
/// further output channels of one GEMM, and are then interleaved:
///
///     stride 2, taps [a b c d]:   even outputs = x * [c a],   odd outputs = x * [d b]
///
/// If the taps do not divide evenly among the phases, each tap is a phase, and their overlaps are added.
/// Either way no product is with an inserted zero.
class TransposedFilters {
 public:
  /// `weight` is `[in, out / groups, window...]`, for windows of its size. Their padding does not matter.
  TransposedFilters(const Tensor& weight, const Windows& windows, std::int64_t groups);

  /// Computes the rearranged weight, for one that is used many times.
  void store();
  const Shape& weight_shape() const { return weight_shape_; }

  /// The padding of `windows` is cut from the result. A negative `after` adds zeros instead.
  Tensor apply(const Tensor& x, const Tensor& bias, const Windows& windows) const;

 private:
  Shape weight_shape_;
  std::int64_t groups_;
  Shape phases_;    ///< How many there are along each axis.
  Tensor filters_;  ///< `[out * phases..., in / groups, taps of a phase...]`.
};

/// Sets the padding of `windows` that `apply` takes. `lengths` are those of the result, if they are given,
/// and then overrule `padding`.
void set_transposed_padding(Windows& windows, const Tensor& x, const Padding& padding,
                            const Shape& output_padding, std::optional<Shape> lengths = {},
                            OddPadding odd = OddPadding::After);

}  // namespace tarry::nn
