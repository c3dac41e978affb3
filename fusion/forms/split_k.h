#pragma once

#include "fusion/forms/forms.h"

// When a reduction has too few results to keep the device busy.

namespace tarry::fusion {

/// Whether a reduction goes down the columns of what it reads, so that its results are neighbours in memory.
bool reduces_columns(const FlowOp& reduction, const Dataflow& flow, const std::vector<OpForm>& forms);

/// Whether so many results of a reduction keep the device busy with this much work.
bool is_enough_tasks(Size results, Size work, bool reduces_columns, const Target& target);

/// Makes such a reduction two, of which the first leaves partial results.
void split_k_if_narrow(OpId id, Dataflow& flow, std::vector<OpForm>& forms, const Target& target);

}  // namespace tarry::fusion
