#include "fusion/forms/forms.h"

#include "fusion/forms/depthwise_forms.h"
#include "fusion/forms/gemm_forms.h"
#include "fusion/forms/known_extents.h"
#include "fusion/forms/layouts.h"
#include "fusion/forms/panels.h"
#include "fusion/forms/split_k.h"
#include "fusion/tuning.h"

namespace tarry::fusion {
namespace {

class FormChooser {
 public:
  FormChooser(Dataflow& flow, const Target& target, const RefusedCandidates& refused)
      : flow_(flow), target_(target), refused_(refused) {}

  std::vector<OpForm> run() {
    forms_.resize(flow_.size());
    chained_selects_.resize(flow_.size());
    for (const OpId id : flow_.order()) {
      forms_[id] = {.form = form_of(id),
                    .inner_dim = inner_dim_of(flow_[id], flow_, forms_),
                    .factors = factors_of(flow_[id], flow_, forms_)};
      if (flow_[id].kind == OpKind::Contract && find_panels(id, flow_, forms_, target_)) {
        forms_[id].form = Form::Gemm;
      } else if (flow_[id].kind == OpKind::Contract &&
                 !choose_depthwise_form(id, flow_, forms_, target_, refused_)) {
        choose_contraction_form(id, flow_, forms_, target_, refused_);
      }
      choose_layout(id, flow_, forms_, target_);
      if (forms_[id].form != Form::Reduction) continue;
      if (flow_[id].kind != OpKind::Scan) specialize_block_extent(flow_[id], flow_, forms_);
      split_k_if_narrow(id, flow_, forms_, target_);
    }
    flow_.reorder();
    reconcile_layouts(flow_, forms_);
    return std::move(forms_);
  }

 private:
  Form form_of(OpId id) {
    const FlowOp& op = flow_[id];
    switch (op.kind) {
      case OpKind::Input:
      case OpKind::Call:
      case OpKind::Result: return Form::Memory;
      case OpKind::Map:
      case OpKind::Gather: return Form::Element;
      case OpKind::Update: return form_of_update(id);
      case OpKind::Scatter: return Form::InPlace;
      case OpKind::Reduce: return is_tiny_reduction(op) ? Form::Element : Form::Reduction;
      case OpKind::Contract:  // Unless `choose_contraction_form` makes it a GEMM.
      case OpKind::Scan: return Form::Reduction;
      default: return Form::Free;
    }
  }

  /// An update can be a select, `in_region ? value : base`, which fuses but visits the whole base. Or it can
  /// be written in place, which visits only the region but needs the base in memory and a kernel of its own.
  Form form_of_update(OpId id) {
    const FlowOp& op = flow_[id];
    const FlowOp& base = flow_.operand(op, 0);
    const Form base_form = forms_[op.operands[0]].form;
    const bool base_is_stored =
        base.output || base_form == Form::InPlace || (base_form == Form::Memory && !base.is_strided());
    const bool base_survives = base.output || (base.kind == OpKind::Input && !base.donated);
    // A base that survives must be copied first, which is no loss if the result has to be stored anyway.
    if (base_is_stored && (op.output || !base_survives)) return Form::InPlace;

    const int selects = chained_selects_[op.operands[0]] + 1;
    if (selects > kMostFusedUpdates) return Form::InPlace;
    chained_selects_[id] = selects;
    if (selects > 1) specialize_stacked_extent(op, selects, flow_);
    return Form::Element;
  }

  /// Whether it is unrolled, as a 2 x 2 pooling window is. If so, its extents are specialised.
  bool is_tiny_reduction(const FlowOp& op) const {
    const FlowOp& operand = flow_.operand(op, 0);
    const DimSet reduced = op.dims & operand.moving_dims();
    return reduced.empty() || specialize_if_tiny(operand.shape, reduced, kMostUnrolledWindowPoints, flow_);
  }

  Dataflow& flow_;
  const Target& target_;
  const RefusedCandidates& refused_;
  std::vector<OpForm> forms_;
  /// For each update that is a select, how many are chained up to and including it.
  std::vector<int> chained_selects_;
};

}  // namespace

std::vector<OpForm> choose_forms(Dataflow& flow, const Target& target, const RefusedCandidates& refused) {
  return FormChooser(flow, target, refused).run();
}

}  // namespace tarry::fusion
