#pragma once

#include "fusion/forms/forms.h"

// Layout assignment: which dimension of each value is last in memory, if the value is stored. The default is
// row-major, and there are two exceptions. A value keeps the order that all its sources share, which avoids a
// transpose. And on a target that asks for it, a convolution puts its channels last (NHWC), as do the ops
// after it. Shapes never change; only strides do.
//
//   t = exp(x.mT), of m x n
//   before   t[i * n + j] = exp(x[j * m + i])      one of the two is strided, in either loop order
//   after    t[j * m + i] = exp(x[j * m + i])      both are contiguous

namespace tarry::fusion {

/// Whether the op is a sliding window: a view with two dimensions along one of its source's.
bool is_windows(const FlowOp& op);

/// `OpForm::inner_dim`, before `choose_layout` has its say. `forms` must be filled in for the operands.
int inner_dim_of(const FlowOp& op, const Dataflow& flow, const std::vector<OpForm>& forms);

/// `OpForm::factors`. They start at a reshape, and pass through maps, reductions and whole dimensions of
/// views.
std::vector<std::vector<Size>> factors_of(const FlowOp& op, const Dataflow& flow,
                                          const std::vector<OpForm>& forms);

/// Sets the layout of op `id`. If the op needs an operand in row-major order, it resets that one's too.
void choose_layout(OpId id, const Dataflow& flow, std::vector<OpForm>& forms, const Target& target);

/// Runs last, since a later op may have changed a layout that an earlier one relied on. After it, a write in
/// place has its base's layout, and an extern call's operands are row-major.
void reconcile_layouts(const Dataflow& flow, std::vector<OpForm>& forms);

/// An op's dimensions in memory order, outermost first: (0, 2, 3, 1) for an NCHW image with its channels
/// last.
std::vector<int> stored_order(const FlowOp& op, const OpForm& form);

}  // namespace tarry::fusion
