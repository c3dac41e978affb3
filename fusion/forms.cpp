#include "fusion/forms.h"

#include <algorithm>
#include <ranges>
#include <numeric>

namespace tarry::fusion {
namespace {

constexpr std::int64_t kTinyExtent = 4;
constexpr std::int64_t kTinyWindow = 9;
constexpr std::int64_t kTinyProduct = kTinyExtent * kTinyExtent * kTinyExtent;
constexpr std::int64_t kLeastUnrolledRest = 256;
/// An element of an update by selection evaluates every piece, so longer chains are written in place.
constexpr int kLongestSelection = 4;
constexpr std::size_t kMostFactors = 4;
constexpr std::int64_t kLargestBlock = 128;
constexpr std::int64_t kWidestStrip = 256;
/// With fewer, the partial results would be a good part of the traffic.
constexpr std::int64_t kLeastStreamedRows = 256;
constexpr int kSearchDepth = 16;

int last_moving_dim(const FlowOp& op) {
  int dim = op.rank() - 1;
  while (dim >= 0 && op.shape[dim].is(1)) --dim;
  return dim;
}

DimSet moving_dims(const FlowOp& op) {
  DimSet dims;
  for (int dim = 0; dim < op.rank(); ++dim) {
    if (!op.shape[dim].is(1)) dims.add(dim);
  }
  return dims;
}

/// The operand that a fold mostly reads.
OpId main_operand(const Dataflow& flow, const FlowOp& op) {
  return *std::ranges::max_element(op.operands, {}, [&](OpId id) { return moving_dims(flow[id]).size(); });
}

std::int64_t results_per_task(bool folds_columns, const Target& target) {
  return folds_columns ? target.lanes_per_task : 1;
}

class FormChooser {
 public:
  FormChooser(Dataflow& flow, const Target& target) : flow_(flow), target_(target) {}

  std::vector<OpForm> run() {
    forms_.resize(flow_.size());
    selections_.resize(flow_.size());
    for (const OpId id : flow_.order()) {
      forms_[id] = {.form = form_of(id), .inner_dim = inner_dim_of(flow_[id]), .factors = factors_of(flow_[id])};
      if (target_.multiplies_codes && flow_[id].kind == OpKind::Contract) mark_if_quantized(id);
      if (target_.least_channels > 0 && !forms_[id].is_quantized) choose_layout(id);
      if (forms_[id].form != Form::Fold || flow_[id].kind == OpKind::Scan) continue;
      fix_block_extent(flow_[id]);
      split_if_narrow(id);
    }
    flow_.reorder();
    return std::move(forms_);
  }

 private:
  Form form_of(OpId id) {
    const FlowOp& op = flow_[id];
    switch (op.kind) {
      case OpKind::Input:
      case OpKind::Call: return Form::Memory;
      case OpKind::Map:
      case OpKind::Gather: return Form::Element;
      case OpKind::Update: return form_of_update(id);
      case OpKind::Scatter: return Form::InPlace;
      case OpKind::Reduce: return is_tiny_reduction(op) ? Form::Element : Form::Fold;
      case OpKind::Contract: return is_matrix_product(op) ? Form::Product : Form::Fold;
      case OpKind::Scan: return Form::Fold;
      default: return Form::Free;
    }
  }

  Form form_of_update(OpId id) {
    const FlowOp& op = flow_[id];
    const FlowOp& base = flow_.operand(op, 0);
    const Form base_form = forms_[op.operands[0]].form;
    const bool in_memory =
        base.output || base_form == Form::InPlace || (base_form == Form::Memory && !base.is_strided());
    const bool survives = base.output || (base.kind == OpKind::Input && !base.donated);
    const int selections = selections_[op.operands[0]] + 1;
    if (selections > kLongestSelection || (in_memory && (op.output || !survives))) return Form::InPlace;
    selections_[id] = selections;
    return Form::Element;
  }

  bool is_tiny_reduction(const FlowOp& op) const {
    const FlowOp& operand = flow_.operand(op, 0);
    const DimSet folded = op.dims & moving_dims(operand);
    return folded.empty() || fix_if_tiny(operand.shape, folded, kTinyWindow);
  }

  /// Ties the plan to the extents of `dims`, if each is tiny and they have at most so many points.
  bool fix_if_tiny(const std::vector<Size>& shape, DimSet dims, std::int64_t most_points) const {
    Size rest = flow_.sizes().product(shape);
    Size points = flow_.sizes().constant(1);
    for (const int dim : dims) {
      if (!is_worth_unrolling(shape[dim], rest)) return false;
      rest = rest / shape[dim];
      points = points * shape[dim];
    }
    if (points > most_points) return false;
    for (const int dim : dims) shape[dim].specialize();
    return true;
  }

  /// Tiles pay only if each operand is reused along a dimension of the other.
  bool is_matrix_product(const FlowOp& op) const {
    const DimSet left = moving_dims(flow_.operand(op, 0));
    const DimSet right = moving_dims(flow_.operand(op, 1));
    const DimSet rows = left - right - op.dims;
    const DimSet columns = right - left - op.dims;
    if (!is_float(op.dtype) || !(left | right).meets(op.dims) || rows.empty() || columns.empty())
      return false;
    if (fix_if_tiny(flow_.domain(op), rows | columns | ((left | right) & op.dims), kTinyProduct))
      return false;
    if (target_.least_tiled_results == 0) return true;
    Size results = flow_.sizes().constant(1);
    for (const int dim : rows | columns) results = results * op.shape[dim];
    return results >= target_.least_tiled_results;
  }

  /// The ops that make an operand of int8 codes and scales, if they do.
  std::vector<OpId> decoding_of(OpId id) const {
    const auto is_map = [&](OpId op, ScalarOp scalar) {
      return flow_[op].kind == OpKind::Map && flow_[op].scalar == scalar && !flow_[op].output;
    };
    while (flow_[id].kind == OpKind::View) id = flow_[id].operands[0];
    if (!is_map(id, ScalarOp::Multiply)) return {};
    std::vector<OpId> ops{id};
    bool has_codes = false;
    for (const OpId factor : flow_[id].operands) {
      if (!is_map(factor, ScalarOp::Cast)) continue;
      ops.push_back(factor);
      has_codes |= flow_.operand(flow_[factor], 0).dtype == DType::Int8;
    }
    return has_codes ? ops : std::vector<OpId>();
  }

  /// Integer dot instructions want tiles even for one row.
  void mark_if_quantized(OpId id) {
    const FlowOp& op = flow_[id];
    const DimSet left = moving_dims(flow_.operand(op, 0));
    const DimSet right = moving_dims(flow_.operand(op, 1));
    if (op.dtype != DType::Float32 || (left & right) != (op.dims & right) || (right - op.dims).empty() ||
        !right.meets(op.dims))
      return;
    const std::array decodings{decoding_of(op.operands[0]), decoding_of(op.operands[1])};
    if (decodings[0].empty() || decodings[1].empty()) return;
    forms_[id].form = Form::Product;
    forms_[id].is_quantized = true;
    for (const OpId each : decodings | std::views::join) forms_[each].is_quantized = true;
  }

  int inner_dim_of(const FlowOp& op) const {
    if (op.is_strided() || op.kind == OpKind::View) {
      for (int dim = op.rank() - 1; dim >= 0; --dim) {
        const bool along_inner = op.is_strided() || op.along[dim] == forms_[op.operands[0]].inner_dim;
        if (along_inner && !op.shape[dim].is(1) && (op.steps[dim].is(1) || op.steps[dim].is(-1))) return dim;
      }
    } else if (op.kind == OpKind::Map && !op.output) {
      const OpId main = main_operand(flow_, op);
      if (forms_[main].inner_dim >= 0 && moving_dims(flow_[main]).size() == moving_dims(op).size()) {
        return forms_[main].inner_dim + op.rank() - flow_[main].rank();
      }
    }
    return last_moving_dim(op);
  }

  /// A product of weights and an image puts its channels last, and the ops after it keep them there.
  void choose_layout(OpId id) {
    const FlowOp& op = flow_[id];
    OpForm& form = forms_[id];
    if (form.form == Form::Memory || form.form == Form::InPlace) {
      for (const OpId operand : op.operands) forms_[operand].is_channels_last = false;
      return;
    }
    const int channels = form.form == Form::Product ? channels_of_product(op) : inherited_channels(op);
    if (op.output || channels < 0 || op.shape[channels].is(1) || channels == last_moving_dim(op)) return;
    form.inner_dim = channels;
    form.is_channels_last = true;
  }

  int channels_of_product(const FlowOp& op) const {
    const DimSet weights = moving_dims(flow_.operand(op, 0)) - op.dims;
    const DimSet image = moving_dims(flow_.operand(op, 1)) - op.dims;
    const bool is_alike = weights.size() == 1 && image.size() > 1 && !weights.meets(image);
    return is_alike && op.shape[weights.first()] >= target_.least_channels ? weights.first() : -1;
  }

  int inherited_channels(const FlowOp& op) const {
    const auto is_source = [&](OpId operand) { return forms_[operand].is_channels_last; };
    const auto source = std::ranges::find_if(op.operands, is_source);
    if (source == op.operands.end()) return -1;
    const int channels = forms_[*source].inner_dim;
    switch (op.kind) {
      case OpKind::Map: return channels + op.rank() - flow_[*source].rank();
      case OpKind::Reduce: return channels;
      case OpKind::Update: return source == op.operands.begin() ? channels : op.along[channels];
      case OpKind::View: return op.whole.has(std::max(0, inner_dim_of(op))) ? inner_dim_of(op) : -1;
      default: return -1;
    }
  }

  std::vector<std::vector<Size>> factors_of(const FlowOp& op) const {
    std::vector<std::vector<Size>> factors(op.rank());
    if (op.kind == OpKind::Reshape) {
      merge_factors(op, factors);
    } else if (op.kind == OpKind::View) {
      for (const int dim : op.whole) {
        if (op.along[dim] != IndexMap::kBroadcast) factors[dim] = inherited(op.operands[0], op.along[dim]);
      }
    } else if (op.kind == OpKind::Map || is_reduction(op.kind)) {
      // A reduction's are those of its domain.
      for (const OpId operand : op.operands) {
        for (int from = 0, dim = op.rank() - flow_[operand].rank(); dim < op.rank(); ++from, ++dim) {
          if (factors[dim].empty()) factors[dim] = inherited(operand, from);
        }
      }
    }
    return factors;
  }

  std::vector<Size> inherited(OpId id, int dim) const {
    return flow_[id].output || flow_[id].shape[dim].is(1) ? std::vector<Size>() : forms_[id].factors[dim];
  }

  void merge_factors(const FlowOp& op, std::vector<std::vector<Size>>& factors) const {
    const FlowOp& source = flow_.operand(op, 0);
    if (source.kind == OpKind::Input && !source.is_strided()) return;
    for (const ReshapeRun& run : op.runs) {
      if (run.to.size() > 1) continue;
      std::vector<Size>& merged = factors[run.to.first()];
      for (const int dim : run.from) {
        std::vector<Size> parts = inherited(op.operands[0], dim);
        if (parts.empty()) parts = {source.shape[dim]};
        merged.insert(merged.end(), parts.begin(), parts.end());
      }
      if (merged.size() == 1 || merged.size() > kMostFactors) merged.clear();
    }
  }

  /// Whether an operand has an element in memory for each of `work`, and is not broadcast from fewer.
  bool is_whole(OpId id, Size work) const {
    for (int depth = 0; depth < kSearchDepth && flow_[id].kind == OpKind::Map; ++depth)
      id = main_operand(flow_, flow_[id]);
    return flow_.elements(flow_[id]).is(work);
  }

  /// The short inner extent of a dot product or of a fold over blocks is mostly a fixed property of a model,
  /// and a loop that knows it is much quicker.
  void fix_block_extent(const FlowOp& op) const {
    const FlowOp& main = flow_[main_operand(flow_, op)];
    const int inner = forms_[main_operand(flow_, op)].inner_dim;
    const DimSet folded = op.dims & moving_dims(main);
    if (inner < 0 || !folded.has(inner) || (op.kind != OpKind::Contract && folded.size() == 1)) return;
    if (main.shape[inner] > kLargestBlock) return;
    for (std::int64_t extent = kLargestBlock; extent >= 16; extent /= 2) {
      if (main.shape[inner] != extent) continue;
      main.shape[inner].specialize();
      for (const int dim : folded) {
        if (main.shape[dim] == 2) main.shape[dim].specialize();
      }
    }
  }

  void split_if_narrow(OpId id) {
    const FlowOp& op = flow_[id];
    const std::vector<Size> domain = flow_.domain(op);
    const Size work = flow_.sizes().product(domain);
    if (work <= target_.serial_work) return;
    const Size results = flow_.elements(op);
    const bool columns = folds_columns(op, flow_, forms_);
    // Parts can each be read row after row, where whole columns would be read in narrow strips.
    const bool is_streamed = columns && domain[forms_[main_operand(flow_, op)].inner_dim] > kWidestStrip &&
                             work >= target_.streamed_work && work / results >= kLeastStreamedRows &&
                             is_whole(main_operand(flow_, op), work);
    if (!is_streamed && is_enough_tasks(results, work, columns, target_)) return;

    // The outermost dimension that is long enough keeps each part in one stretch of memory.
    const std::int64_t parts = (is_streamed ? 1 : 2) * target_.parallel_tasks;
    int chosen = -1;
    for (const int dim : op.dims) {
      if (!domain[dim].is(1) && (chosen < 0 || (domain[chosen] < parts && domain[chosen] < domain[dim])))
        chosen = dim;
    }
    if (chosen < 0) return;
    Size shares = min(domain[chosen], parts);
    if (target_.least_task_work > 0) {
      const Size tasks = (results - 1) / results_per_task(columns, target_) + 1;
      shares = min(shares, work / target_.least_task_work / tasks + 1);
    }
    flow_.split(id, chosen, shares);
    forms_[id].factors[chosen].clear();
    OpForm partial = forms_[id];
    partial.is_channels_last = false;
    partial.inner_dim = last_moving_dim(flow_[flow_.size() - 1]);
    forms_.push_back(std::move(partial));
    for (const int dim : flow_[flow_.size() - 1].dims) forms_[id].factors[dim].clear();
  }

  Dataflow& flow_;
  const Target& target_;
  std::vector<OpForm> forms_;
  std::vector<int> selections_;
};

}  // namespace

std::vector<OpForm> choose_forms(Dataflow& flow, const Target& target) {
  return FormChooser(flow, target).run();
}

std::vector<int> stored_order(const FlowOp& op, const OpForm& form) {
  std::vector<int> dims(op.rank());
  std::iota(dims.begin(), dims.end(), 0);
  if (form.is_channels_last) std::rotate(dims.begin() + form.inner_dim, dims.begin() + form.inner_dim + 1, dims.end());
  return dims;
}

bool folds_columns(const FlowOp& fold, const Dataflow& flow, const std::vector<OpForm>& forms) {
  const int inner_dim = forms[main_operand(flow, fold)].inner_dim;
  return inner_dim >= 0 && !fold.dims.has(inner_dim);
}

bool is_enough_tasks(Size results, Size work, bool folds_columns, const Target& target) {
  const std::int64_t together = results_per_task(folds_columns, target);
  if (target.least_task_work == 0) return results >= target.parallel_tasks * together;
  // With twice as many tasks, each would have too little.
  return results >= min(work / (2 * target.least_task_work), target.parallel_tasks) * together;
}

bool is_worth_unrolling(Size extent, Size work) {
  return extent <= kTinyExtent && work / extent >= kLeastUnrolledRest;
}

}  // namespace tarry::fusion
