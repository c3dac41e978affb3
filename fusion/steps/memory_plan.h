#pragma once

#include <vector>

#include "fusion/forms/forms.h"

// Buffer assignment, the last pass. It finds the last step that needs each buffer, and releases the buffer
// there. A result takes over the buffer of a value that dies in its own step, if it has the same size and no
// read can see the write. An input dies only if it is donated. An in-place update whose base is still needed
// gets a copy.
//
//   before                       after
//   step 0: t = x @ w            t is fresh
//   step 1: p = softmax(t)       p reuses the buffer of t
//   step 2: y = p @ v            y is fresh, and p is released

namespace tarry::fusion {

/// Fills in each step's `allocations`, `releases` and `bytes_moved`.
void plan_memory(std::vector<Step>& steps, const Dataflow& flow, const std::vector<OpForm>& forms);

}  // namespace tarry::fusion
