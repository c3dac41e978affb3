#include "fusion/forms/layouts.h"

#include <algorithm>
#include <numeric>

#include "fusion/tuning.h"

namespace tarry::fusion {
namespace {

int channels_of_gemm(const FlowOp& op, const Dataflow& flow, const Target& target) {
  const DimSet weights = flow.operand(op, 0).moving_dims() - op.dims;
  const DimSet image = flow.operand(op, 1).moving_dims() - op.dims;
  const bool is_alike = weights.size() == 1 && image.size() > 1 && !weights.meets(image);
  return is_alike && op.shape[weights.first()] >= target.costs.least_channels ? weights.first() : -1;
}

int inherited_channels(const FlowOp& op, const Dataflow& flow, const std::vector<OpForm>& forms) {
  const auto is_source = [&](OpId operand) { return forms[operand].is_reordered; };
  const auto source = std::ranges::find_if(op.operands, is_source);
  if (source == op.operands.end()) return -1;
  const int channels = forms[*source].inner_dim;
  switch (op.kind) {
    case OpKind::Map: return channels + op.rank() - flow[*source].rank();
    case OpKind::Reduce: return channels;
    case OpKind::Update: return source == op.operands.begin() ? channels : op.along[channels];
    case OpKind::View:
      return op.whole.has(std::max(0, inner_dim_of(op, flow, forms))) ? inner_dim_of(op, flow, forms) : -1;
    default: return -1;
  }
}

/// What some memory says of a result that has it among its `own` dimensions. One in row-major order that the
/// result's last dimension only repeats says nothing.
DimSet without_repeated(DimSet read_along, DimSet own, const FlowOp& result) {
  if (own.size() < 2) return {};
  return own.last() == result.last_moving_dim() ? read_along & own
                                                : read_along & own & DimSet::below(own.last());
}

DimSet dims_read_along(const FlowOp& op, const Dataflow& flow, const std::vector<OpForm>& forms) {
  DimSet dims;
  switch (op.kind) {
    case OpKind::Constant:
    case OpKind::Iota: return dims;
    case OpKind::View: {
      DimSet own;
      for (const int dim : op.moving_dims()) {
        if (op.along[dim] == IndexMap::kBroadcast) continue;
        own.add(dim);
        if (forms[op.operands[0]].read_along.has(op.along[dim])) dims.add(dim);
      }
      return without_repeated(dims, own, op);
    }
    case OpKind::Map:
    case OpKind::Update:
    case OpKind::Gather:
    case OpKind::Reduce:
    case OpKind::Scan:
      for (const OpId operand : op.operands) {
        const int added = op.rank() - flow[operand].rank();
        dims |= without_repeated(forms[operand].read_along.raised(added),
                                 flow[operand].moving_dims().raised(added) & op.moving_dims(), op);
      }
      return dims;
    default:
      return without_repeated(DimSet::of(std::max(0, inner_dim_of(op, flow, forms))), op.moving_dims(), op);
  }
}

/// Windows are packed in the order of the product's result, so a padded image is best transposed as it is
/// padded.
void keep_images_row_major(const FlowOp& product, const Dataflow& flow, std::vector<OpForm>& forms) {
  for (const OpId operand : product.operands) {
    if (flow[operand].kind != OpKind::View || forms[operand].read_along.size() < 2) continue;
    OpForm& image = forms[flow[operand].operands[0]];
    if (image.is_reordered && image.read_along == DimSet::of(image.inner_dim)) image.is_reordered = false;
  }
}

/// The dimension that is best last in memory, or -1.
int preferred_last_dim(const FlowOp& op, const OpForm& form, const Dataflow& flow,
                       const std::vector<OpForm>& forms, const Target& target) {
  if (form.is_quantized || (op.output && !op.any_order)) return -1;
  if (target.costs.least_channels > 0 && !op.output) {
    const int channels =
        form.form == Form::Gemm ? channels_of_gemm(op, flow, target) : inherited_channels(op, flow, forms);
    if (channels >= 0) return channels;
  }
  return form.read_along.size() == 1 ? form.read_along.first() : -1;
}

std::vector<Size> inherited(OpId id, int dim, const Dataflow& flow, const std::vector<OpForm>& forms) {
  return flow[id].output || flow[id].shape[dim].is(1) ? std::vector<Size>() : forms[id].factors[dim];
}

void merge_factors(const FlowOp& op, std::vector<std::vector<Size>>& factors, const Dataflow& flow,
                   const std::vector<OpForm>& forms) {
  const FlowOp& source = flow.operand(op, 0);
  if (source.kind == OpKind::Input && !source.is_strided()) return;
  for (const ReshapeRun& run : op.runs) {
    if (run.to.size() > 1) continue;
    std::vector<Size>& merged = factors[run.to.first()];
    for (const int dim : run.from) {
      std::vector<Size> parts = inherited(op.operands[0], dim, flow, forms);
      if (parts.empty()) parts = {source.shape[dim]};
      merged.insert(merged.end(), parts.begin(), parts.end());
    }
    if (merged.size() == 1 || merged.size() > kMostLoopsPerDim) merged.clear();
  }
}

}  // namespace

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
        factors[dim] = inherited(op.operands[0], op.along[dim], flow, forms);
    }
  } else if (op.kind == OpKind::Map || is_reduction(op.kind)) {
    // A reduction's are those of its domain.
    for (const OpId operand : op.operands) {
      for (int from = 0, dim = op.rank() - flow[operand].rank(); dim < op.rank(); ++from, ++dim) {
        if (factors[dim].empty()) factors[dim] = inherited(operand, from, flow, forms);
      }
    }
  }
  return factors;
}

void choose_layout(OpId id, const Dataflow& flow, std::vector<OpForm>& forms, const Target& target) {
  const FlowOp& op = flow[id];
  OpForm& form = forms[id];
  form.read_along = dims_read_along(op, flow, forms);
  if (form.form == Form::Gemm) keep_images_row_major(op, flow, forms);
  if (form.form == Form::Memory || form.form == Form::InPlace) {
    for (const OpId operand : op.operands) forms[operand].is_reordered = false;
  } else if (const int last = preferred_last_dim(op, form, flow, forms, target);
             last >= 0 && !op.shape[last].is(1) && last != op.last_moving_dim()) {
    form.inner_dim = last;
    form.is_reordered = true;
  }
  const bool is_stored_anyway = op.output || form.form == Form::InPlace;
  if (is_stored_anyway && !form.is_reordered && op.moving_dims().size() > 1)
    form.read_along = DimSet::of(op.last_moving_dim());
}

std::vector<int> stored_order(const FlowOp& op, const OpForm& form) {
  std::vector<int> dims(op.rank());
  std::iota(dims.begin(), dims.end(), 0);
  if (form.is_reordered)
    std::rotate(dims.begin() + form.inner_dim, dims.begin() + form.inner_dim + 1, dims.end());
  return dims;
}

}  // namespace tarry::fusion
