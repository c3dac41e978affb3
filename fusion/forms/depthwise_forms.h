#pragma once

#include "fusion/forms/forms.h"

// Finds depthwise convolutions: products of windows over an image with a filter that has only the channels in
// common with them. If the image has its channels last, such a product is planned as a GEMM is, with the ops
// after it as its epilogue. The image is then stored, and its padding is not.
//
//     x = relu(conv(...))    Element, stored with its channels last
//     p = pad(x)             Element, always computed inside its reader
//     windows(p) * filter    Gemm, as a candidate for the depthwise microkernel
//
// Only the lowered kernel has the strides, so fusion/gemm/depthwise_pattern.h has the last word.

namespace tarry::fusion {

/// What is behind a depthwise convolution's windows, their other views and their padding.
struct DepthwiseImage {
  OpId op;
  int channels;  ///< Its dimension, or -1 if none of them is the channels alone.
  OpId padding = kNoOp;
};
DepthwiseImage depthwise_image(const FlowOp& op, const Dataflow& flow);

/// The dimension of the channels, if the op is a candidate for the depthwise microkernel. Else -1.
int depthwise_channels(const FlowOp& op, const OpForm& form, const Dataflow& flow);

/// Whether the contraction is a depthwise convolution, on a target that puts channels last. If so, this
/// sets its form and its refusals.
bool choose_depthwise_form(OpId id, const Dataflow& flow, std::vector<OpForm>& forms, const Target& target,
                           const RefusedCandidates& refused);

}  // namespace tarry::fusion
