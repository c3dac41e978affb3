#pragma once

#include "fusion/forms.h"

// When a fold has too few results to keep the device busy.

namespace tarry::fusion {

/// Whether a fold goes down the columns of what it reads, so that its results are neighbours in memory.
bool folds_columns(const FlowOp& fold, const Dataflow& flow, const std::vector<OpForm>& forms);

/// Whether so many results of a fold keep the device busy with this much work.
bool is_enough_tasks(Size results, Size work, bool folds_columns, const Target& target);

/// Makes such a fold two, of which the first leaves partial results.
void split_if_narrow(OpId id, Dataflow& flow, std::vector<OpForm>& forms, const Target& target);

}  // namespace tarry::fusion
