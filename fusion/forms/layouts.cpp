#include "fusion/forms/layouts.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "fusion/forms/depthwise_forms.h"
#include "fusion/tuning.h"

namespace tarry::fusion {
namespace {

/// The channel dimension of a GEMM that is shaped like a convolution and has enough channels, or -1. Its
/// weights give the result one dimension, its image gives it others, and both give it the groups, if any.
int channels_of_gemm(const FlowOp& op, const Dataflow& flow, const std::vector<OpForm>& forms,
                     const Target& target) {
  const DimSet weights = flow.operand(op, 0).moving_dims() - op.dims;
  const DimSet image = flow.operand(op, 1).moving_dims() - op.dims;
  const DimSet channels = weights - image;
  const DimSet groups = weights & image;
  if (channels.size() != 1 || image == groups || groups.size() > 1) return -1;
  // A pointwise convolution along one axis is any matrix product, and keeps the layout that it is given.
  const OpForm& source = forms[op.operands[1]];
  const bool is_convolution = is_windows(flow.operand(op, 1)) || (groups.empty() && image.size() > 1) ||
                              (source.has_channels_last && op.dims.has(source.inner_dim));
  if (!is_convolution) return -1;
  const Size each = op.shape[channels.first()];
  const Size all = groups.empty() ? each : each * op.shape[groups.first()];
  return all >= target.costs.least_channels ? channels.first() : -1;
}

/// Where a reshape puts the channels of an image. They must stay innermost: from (groups, channels of each)
/// to (channels) they do, and from (channels, pixels) to (elements) they do not.
int channels_after_reshape(const FlowOp& op, int channels, const Target& target) {
  const auto run =
      std::ranges::find(op.runs, channels, [](const ReshapeRun& one) { return one.from.last(); });
  if (run == op.runs.end()) return -1;
  return run->to.size() == 1 || op.shape[run->to.last()] >= target.costs.least_channels ? run->to.last() : -1;
}

/// The same for a view. A slice of an image's channels counts too, if it has enough of them.
int channels_after_view(const FlowOp& op, const Dataflow& flow, const std::vector<OpForm>& forms,
                        const Target& target) {
  const OpForm& source = forms[op.operands[0]];
  const int inner = inner_dim_of(op, flow, forms);
  if (inner < 0 || op.whole.has(inner)) return inner;
  const bool slices_channels = source.has_channels_last && op.along[inner] == source.inner_dim;
  return slices_channels && op.shape[inner] >= target.costs.least_channels ? inner : -1;
}

/// The dimension of an op that corresponds to the last one in memory of a reordered operand, or -1.
int inherited_channels(const FlowOp& op, const Dataflow& flow, const std::vector<OpForm>& forms,
                       const Target& target) {
  const auto is_source = [&](OpId operand) { return forms[operand].is_reordered; };
  const auto source = std::ranges::find_if(op.operands, is_source);
  if (source == op.operands.end()) return -1;
  const bool is_first = source == op.operands.begin();
  const bool is_image = is_first && forms[*source].has_channels_last;
  const int channels = forms[*source].inner_dim;
  switch (op.kind) {
    case OpKind::Map: return channels + op.rank() - flow[*source].rank();
    case OpKind::Reduce: return channels;
    case OpKind::Update: return is_first ? channels : op.along[channels];
    case OpKind::View: return channels_after_view(op, flow, forms, target);
    case OpKind::Reshape: return is_image ? channels_after_reshape(op, channels, target) : -1;
    case OpKind::Gather: return is_image && !op.dims.has(channels) ? channels : -1;
    default: return -1;
  }
}

/// A source's vote on which dimension of `result` should be last in memory. The source moves along `spanned`,
/// and is contiguous along `contiguous`. A vector has no vote. Nor has a row-major source that is broadcast
/// along the result's last dimension, such as (m, n, 1) in (m, n, k): it is already in the result's order.
DimSet layout_vote(DimSet contiguous, DimSet spanned, const FlowOp& result) {
  if (spanned.size() < 2) return {};
  const DimSet vote = contiguous & spanned;
  return spanned.last() == result.last_moving_dim() ? vote : vote & DimSet::below(spanned.last());
}

/// `OpForm::contiguous_dims`: the votes of all the tensors behind an op.
DimSet contiguous_dims_of(const FlowOp& op, const Dataflow& flow, const std::vector<OpForm>& forms) {
  DimSet dims;
  switch (op.kind) {
    case OpKind::Constant:
    case OpKind::Iota: return dims;
    case OpKind::View: {
      DimSet spanned;
      for (const int dim : op.moving_dims()) {
        if (op.along[dim] == IndexMap::kBroadcast) continue;
        spanned.add(dim);
        if (forms[op.operands[0]].contiguous_dims.has(op.along[dim])) dims.add(dim);
      }
      return layout_vote(dims, spanned, op);
    }
    case OpKind::Map:
    case OpKind::Update:
    case OpKind::Gather:
    case OpKind::Reduce:
    case OpKind::Scan:
      for (const OpId operand : op.operands) {
        const int added = op.rank() - flow[operand].rank();
        dims |= layout_vote(forms[operand].contiguous_dims.raised(added),
                            flow[operand].moving_dims().raised(added) & op.moving_dims(), op);
      }
      return dims;
    default: return layout_vote(DimSet::of(std::max(0, inner_dim_of(op, flow, forms))), op.moving_dims(), op);
  }
}

/// Extern calls take row-major operands, and so do writes in place that are row-major themselves.
void keep_operands_row_major(OpId id, const Dataflow& flow, std::vector<OpForm>& forms) {
  if (forms[id].form != Form::Memory && (forms[id].form != Form::InPlace || forms[id].is_reordered)) return;
  for (const OpId operand : flow[id].operands) forms[operand].is_reordered = false;
}

/// Whether an op writes in place into an image with its channels last, as a long concat of images does.
bool updates_image(const FlowOp& op, const OpForm& form, const std::vector<OpForm>& forms) {
  if (form.form != Form::InPlace || op.kind != OpKind::Update || op.output) return false;
  const OpForm& base = forms[op.operands[0]];
  return base.is_reordered && base.has_channels_last;
}

/// Makes a convolution's image row-major if it is reordered only because its source was transposed, and the
/// windows slide along that dimension. Windows are packed in the order of the GEMM's result, so the transpose
/// is best done once, by the kernel that pads the image.
void keep_images_row_major(const FlowOp& gemm, const Dataflow& flow, std::vector<OpForm>& forms) {
  for (const OpId operand : gemm.operands) {
    if (flow[operand].kind != OpKind::View || forms[operand].contiguous_dims.size() < 2) continue;
    OpForm& image = forms[flow[operand].operands[0]];
    if (image.is_reordered && image.contiguous_dims == DimSet::of(image.inner_dim))
      image.is_reordered = false;
  }
}

/// Whether an op is a GEMM's row-major result, or is made from that by views and by maps of first operands.
bool is_row_major_product(OpId id, const Dataflow& flow, const std::vector<OpForm>& forms) {
  for (int steps = 0; steps <= kMostViewsPerLoad && !forms[id].is_reordered; ++steps) {
    if (flow[id].kind != OpKind::View && flow[id].kind != OpKind::Map) return forms[id].form == Form::Gemm;
    id = flow[id].operands[0];
  }
  return false;
}

/// Makes what a map combines with a batch of products row-major, if it would have one of the batch's
/// dimensions last. A GEMM can only write its own rows or columns contiguously. Attention's position bias is
/// such a term: it is looked up as [queries, keys, heads], and transposed.
void keep_epilogue_row_major(const FlowOp& map, const Dataflow& flow, std::vector<OpForm>& forms) {
  const auto is_product = [&](OpId operand) { return is_row_major_product(operand, flow, forms); };
  for (const OpId operand : map.operands) {
    OpForm& term = forms[operand];
    const DimSet after_inner = flow[operand].moving_dims() - DimSet::below(term.inner_dim + 1);
    if (!term.is_reordered || term.has_channels_last || after_inner.size() < 2 ||
        std::ranges::none_of(map.operands, is_product)) {
      continue;
    }
    term.is_reordered = false;
    term.inner_dim = after_inner.last();
    term.contiguous_dims = DimSet::of(term.inner_dim);
  }
}

/// A dot instruction takes neighbouring steps of K together. So an operand that is rounded to 8 or 16 bits
/// gets K last, and the kernel that rounds it does any transpose, once.
void put_k_last_in_narrow_operands(const FlowOp& gemm, const Dataflow& flow, std::vector<OpForm>& forms,
                                   const Target& target) {
  for (const OpId operand : gemm.operands) {
    const FlowOp& view = flow[operand];
    if (size_of(view.dtype) > 2 || view.dtype == DType::Float16 || view.kind != OpKind::View) continue;
    const FlowOp& source = flow.operand(view, 0);
    if (source.output || forms[view.operands[0]].form != Form::Element) continue;
    for (const int dim : view.whole & gemm.dims) {
      if (view.along[dim] == IndexMap::kBroadcast || view.shape[dim] < target.costs.least_channels) continue;
      forms[view.operands[0]].inner_dim = view.along[dim];
      forms[view.operands[0]].is_reordered = view.along[dim] != source.last_moving_dim();
    }
  }
}

/// The dimension that should be last in memory, or -1 for row-major order.
int preferred_last_dim(const FlowOp& op, const OpForm& form, const Dataflow& flow,
                       const std::vector<OpForm>& forms, const Target& target) {
  if (form.is_quantized || (op.output && !op.any_order)) return -1;
  if (target.costs.least_channels > 0 && !op.output) {
    if (const int channels = depthwise_channels(op, form, flow); channels >= 0) return channels;
    const int channels = form.form == Form::Gemm ? channels_of_gemm(op, flow, forms, target)
                                                 : inherited_channels(op, flow, forms, target);
    if (channels >= 0) return channels;
  }
  return form.contiguous_dims.size() == 1 ? form.contiguous_dims.first() : -1;
}

bool reads_windows(const FlowOp& op, const Dataflow& flow) {
  return std::ranges::any_of(op.operands, [&](OpId operand) { return is_windows(flow[operand]); });
}

/// Sets `has_channels_last`, or says why a convolution, or an output after one, has its channels first.
void explain_channels(OpId id, const Dataflow& flow, std::vector<OpForm>& forms, const Target& target) {
  const FlowOp& op = flow[id];
  OpForm& form = forms[id];
  const bool is_convolution = op.kind == OpKind::Contract &&
                              (reads_windows(op, flow) || (form.form == Form::Gemm && form.is_reordered));
  const auto has_channels_last = [&](OpId operand) { return forms[operand].has_channels_last; };
  const bool follows_one =
      std::ranges::any_of(op.operands, has_channels_last) && inherited_channels(op, flow, forms, target) >= 0;
  if (!is_convolution && !follows_one) return;

  const auto refuse = [&](std::string_view reason) {
    form.refusals.push_back({Strategy::ChannelsLast, reason});
  };
  if (form.is_reordered) {
    form.has_channels_last = true;
  } else if (op.output) {
    refuse("the result is held, and so is stored in row-major order");
  } else if (is_convolution && form.form != Form::Gemm) {
    refuse("the convolution runs as loops, and only a microkernel makes channels its vectors");
  } else if (is_convolution) {
    refuse("the convolution has too few output channels to fill a tile's columns");
  }
}

/// The factors that a reader gets from a dimension of op `id`. An output is in memory, so it passes on none.
std::vector<Size> inherited_factors(OpId id, int dim, const Dataflow& flow,
                                    const std::vector<OpForm>& forms) {
  return flow[id].output || flow[id].shape[dim].is(1) ? std::vector<Size>() : forms[id].factors[dim];
}

/// Gives each dimension that a reshape merges its factors. A dense input needs none: its indices cancel
/// anyway.
void merge_factors(const FlowOp& op, std::vector<std::vector<Size>>& factors, const Dataflow& flow,
                   const std::vector<OpForm>& forms) {
  const FlowOp& source = flow.operand(op, 0);
  if (source.kind == OpKind::Input && !source.is_strided()) return;
  for (const ReshapeRun& run : op.runs) {
    if (run.to.size() > 1) continue;
    std::vector<Size>& merged = factors[run.to.first()];
    for (const int dim : run.from) {
      std::vector<Size> parts = inherited_factors(op.operands[0], dim, flow, forms);
      if (parts.empty()) parts = {source.shape[dim]};
      merged.insert(merged.end(), parts.begin(), parts.end());
    }
    if (merged.size() == 1 || merged.size() > kMostLoopsPerDim) merged.clear();
  }
}

}  // namespace

bool is_windows(const FlowOp& op) {
  if (op.kind != OpKind::View) return false;
  DimSet seen;
  for (const int dim : op.moving_dims()) {
    if (op.along[dim] == IndexMap::kBroadcast) continue;
    if (seen.has(op.along[dim])) return true;
    seen.add(op.along[dim]);
  }
  return false;
}

int inner_dim_of(const FlowOp& op, const Dataflow& flow, const std::vector<OpForm>& forms) {
  if (op.is_strided() || op.kind == OpKind::View) {
    for (int dim = op.rank() - 1; dim >= 0; --dim) {
      const bool along_inner = op.is_strided() || op.along[dim] == forms[op.operands[0]].inner_dim;
      if (along_inner && !op.shape[dim].is(1) && (op.steps[dim].is(1) || op.steps[dim].is(-1))) return dim;
    }
  } else if (op.kind == OpKind::Map && !op.output) {
    const OpId main = flow.main_operand(op);
    if (forms[main].inner_dim >= 0 && flow[main].moving_dims().size() == op.moving_dims().size()) {
      return forms[main].inner_dim + op.rank() - flow[main].rank();
    }
  }
  return op.last_moving_dim();
}

std::vector<std::vector<Size>> factors_of(const FlowOp& op, const Dataflow& flow,
                                          const std::vector<OpForm>& forms) {
  std::vector<std::vector<Size>> factors(op.rank());
  if (op.kind == OpKind::Reshape) {
    merge_factors(op, factors, flow, forms);
  } else if (op.kind == OpKind::View) {
    for (const int dim : op.whole) {
      if (op.along[dim] != IndexMap::kBroadcast)
        factors[dim] = inherited_factors(op.operands[0], op.along[dim], flow, forms);
    }
  } else if (op.kind == OpKind::Map || is_reduction(op.kind)) {
    // A reduction has factors for the dimensions that it reduces, too.
    for (const OpId operand : op.operands) {
      for (int from = 0, dim = op.rank() - flow[operand].rank(); dim < op.rank(); ++from, ++dim) {
        if (factors[dim].empty()) factors[dim] = inherited_factors(operand, from, flow, forms);
      }
    }
  }
  return factors;
}

void choose_layout(OpId id, const Dataflow& flow, std::vector<OpForm>& forms, const Target& target) {
  const FlowOp& op = flow[id];
  OpForm& form = forms[id];
  if (op.kind == OpKind::Map) keep_epilogue_row_major(op, flow, forms);
  form.contiguous_dims = contiguous_dims_of(op, flow, forms);
  if (form.form == Form::Gemm && depthwise_channels(op, form, flow) < 0) {
    keep_images_row_major(op, flow, forms);
    if (target.costs.least_channels > 0) put_k_last_in_narrow_operands(op, flow, forms, target);
  }
  if (updates_image(op, form, forms)) {
    form.inner_dim = forms[op.operands[0]].inner_dim;
    form.is_reordered = true;
  } else if (form.form == Form::Memory || form.form == Form::InPlace) {
    keep_operands_row_major(id, flow, forms);
  } else if (const int last = preferred_last_dim(op, form, flow, forms, target);
             last >= 0 && !op.shape[last].is(1) && last != op.last_moving_dim()) {
    form.inner_dim = last;
    form.is_reordered = true;
    // A reshape that carries an image's channels along is not row-major, as others are.
    if (op.kind == OpKind::Reshape) form.contiguous_dims = DimSet::of(last);
  }
  if (target.costs.least_channels > 0) explain_channels(id, flow, forms, target);
  // Its readers load it from memory, so its spanned layout counts for them, and not those of its sources.
  const bool is_stored_anyway = op.output || form.form == Form::InPlace;
  if (is_stored_anyway && !form.is_reordered && op.moving_dims().size() > 1)
    form.contiguous_dims = DimSet::of(op.last_moving_dim());
}

void reconcile_layouts(const Dataflow& flow, std::vector<OpForm>& forms) {
  for (const OpId id : flow.order() | std::views::reverse) keep_operands_row_major(id, flow, forms);
  for (const OpId id : flow.order()) {
    if (forms[id].form != Form::InPlace || !forms[id].is_reordered) continue;
    const OpForm& base = forms[flow[id].operands[0]];
    forms[id].is_reordered = base.is_reordered;
    forms[id].inner_dim = base.inner_dim;
  }
}

std::vector<int> stored_order(const FlowOp& op, const OpForm& form) {
  std::vector<int> dims(op.rank());
  std::iota(dims.begin(), dims.end(), 0);
  if (form.is_reordered)
    std::rotate(dims.begin() + form.inner_dim, dims.begin() + form.inner_dim + 1, dims.end());
  return dims;
}

}  // namespace tarry::fusion
