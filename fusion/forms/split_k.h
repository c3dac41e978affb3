#pragma once

#include "fusion/forms/forms.h"

// Split-K. A reduction runs in parallel over its results, so one with few results would leave the device
// idle. This pass cuts a reduced dimension into parts, which run in parallel and each leave a partial result.
// A second, small reduction combines those. It does the same for a large reduction down the columns of a wide
// matrix, since each part can then read whole rows, in memory order.
//
//   s = sum(x, 1), for x of 2 x 1000000
//   before   s[i] = sum over k of x[i, k]                        2 tasks
//   after    partial[i, p] = sum over k in part p of x[i, k]     a task for each i and p
//            s[i] = sum over p of partial[i, p]
//
// The parts depend only on the sizes and the `Target`, so the result has the same bits at any thread count.

namespace tarry::fusion {

/// Whether a reduction keeps the contiguous dimension of what it reads, as `sum(x, 0)` does. Neighbouring
/// results then share a vector, and so a task.
bool reduces_columns(const FlowOp& reduction, const Dataflow& flow, const std::vector<OpForm>& forms);

/// Whether a reduction with this many results, over `work` points in all, has enough tasks to fill the
/// device.
bool is_enough_tasks(Size results, Size work, bool reduces_columns, const Target& target);

/// Splits reduction `id` if that pays. The op for the partial results is appended to `flow` and to `forms`. A
/// reduction or scan that is left as a single task gets a refusal.
void split_k_if_narrow(OpId id, Dataflow& flow, std::vector<OpForm>& forms, const Target& target);

}  // namespace tarry::fusion
