#include "fusion/forms/depthwise_forms.h"

#include <algorithm>
#include <optional>

#include "fusion/depthwise_tuning.h"
#include "fusion/forms/layouts.h"

namespace tarry::fusion {
namespace {

using Image = DepthwiseImage;

bool is_constant_padding(const FlowOp& op, const Dataflow& flow) {
  return op.kind == OpKind::Update && flow.operand(op, 0).kind == OpKind::Constant &&
         std::ranges::all_of(op.steps, [](Size step) { return step.is(1) || step.is(0); });
}

/// The same image in an operand, if the op moves its elements by strides alone.
std::optional<Image> step_back(const Image& image, const Dataflow& flow) {
  const FlowOp& op = flow[image.op];
  if (op.output || image.channels < 0) return std::nullopt;
  if (op.kind == OpKind::View) {
    const bool is_dense = op.steps[image.channels].is(1);
    return Image{op.operands[0], is_dense ? op.along[image.channels] : -1, image.padding};
  }
  if (op.kind == OpKind::Reshape) {
    if (std::ranges::any_of(op.runs, [](const ReshapeRun& run) { return run.from.size() > 1; })) return {};
    const auto run =
        std::ranges::find(op.runs, image.channels, [](const ReshapeRun& one) { return one.to.last(); });
    return Image{op.operands[0], run == op.runs.end() ? -1 : run->from.first(), image.padding};
  }
  if (image.padding != kNoOp || !is_constant_padding(op, flow)) return std::nullopt;
  for (const int dim : op.whole) {
    if (op.along[dim] == image.channels) return Image{op.operands[1], dim, image.op};
  }
  return std::nullopt;
}

/// The place of the windows among a contraction's operands.
int place_of_windows(const FlowOp& op, const Dataflow& flow) {
  return is_windows(flow.operand(op, 1)) ? 1 : 0;
}

/// The one dimension that the filter gives the result, if the op has the shape of a depthwise convolution.
/// Else -1.
int shared_channels(const FlowOp& op, const Dataflow& flow) {
  if (op.kind != OpKind::Contract || !is_float(op.dtype)) return -1;
  const int place = place_of_windows(op, flow);
  const FlowOp& windows = flow.operand(op, place);
  const DimSet across = windows.moving_dims() - op.dims;
  const DimSet shared = flow.operand(op, 1 - place).moving_dims() - op.dims;
  const bool is_depthwise = is_windows(windows) && windows.moving_dims().meets(op.dims) &&
                            shared.size() == 1 && shared.within(across) && across != shared;
  return is_depthwise ? shared.first() : -1;
}

/// Empty if the microkernel applies. It compares sizes last, since that leaves guards.
std::string_view why_not_microkernel(const FlowOp& op, const Dataflow& flow, const std::vector<OpForm>& forms,
                                     const Target& target) {
  const Image image = depthwise_image(op, flow);
  const OpForm& form = forms[image.op];
  const bool has_channels_last = form.inner_dim == image.channels && flow[image.op].kind != OpKind::Constant;
  if (image.channels < 0 || !has_channels_last) return "its image does not have its channels last";
  if (op.shape[shared_channels(op, flow)] < target.vector_lanes)
    return "it has too few channels to fill a vector";
  Size taps = flow.sizes().constant(1);
  for (const int dim : op.dims) taps = taps * flow.domain(op)[dim];
  return taps > kMostDepthwiseTaps ? "its window is too large to be summed in one block" : "";
}

}  // namespace

int depthwise_channels(const FlowOp& op, const OpForm& form, const Dataflow& flow) {
  return form.form == Form::Gemm && !form.is_quantized ? shared_channels(op, flow) : -1;
}

DepthwiseImage depthwise_image(const FlowOp& op, const Dataflow& flow) {
  Image image{op.operands[place_of_windows(op, flow)], shared_channels(op, flow)};
  while (const std::optional<Image> earlier = step_back(image, flow)) image = *earlier;
  return image;
}

bool choose_depthwise_form(OpId id, const Dataflow& flow, std::vector<OpForm>& forms, const Target& target,
                           const RefusedCandidates& refused) {
  if (target.costs.least_channels == 0 || shared_channels(flow[id], flow) < 0) return false;
  const std::string_view reason =
      refused.contains(id) ? refused.at(id) : why_not_microkernel(flow[id], flow, forms, target);
  if (reason.empty()) {
    forms[id].form = Form::Gemm;
  } else {
    forms[id].refusals.push_back({Strategy::Depthwise, reason});
  }
  return true;
}

}  // namespace tarry::fusion
