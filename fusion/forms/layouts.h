#pragma once

#include "fusion/forms/forms.h"

// How the elements of an op lie in memory, or would if it were stored.

namespace tarry::fusion {

int inner_dim_of(const FlowOp& op, const Dataflow& flow, const std::vector<OpForm>& forms);

std::vector<std::vector<Size>> factors_of(const FlowOp& op, const Dataflow& flow,
                                          const std::vector<OpForm>& forms);

/// An op whose operands all have one dimension last in memory keeps it there, which spares a transpose. And
/// a product of weights and an image puts its channels last, for the ops after it in the plan.
void choose_layout(OpId id, const Dataflow& flow, std::vector<OpForm>& forms, const Target& target);

/// An op's dimensions as they would lie in memory, outermost first.
std::vector<int> stored_order(const FlowOp& op, const OpForm& form);

}  // namespace tarry::fusion
