#pragma once

#include <vector>

#include "fusion/forms/forms.h"

namespace tarry::fusion {

/// Says where each step's results go, when each buffer is free, and how many bytes each step moves.
/// A result takes over the buffer of a value that dies in its step, if no read there can see the write.
void plan_memory(std::vector<Step>& steps, const Dataflow& flow, const std::vector<OpForm>& forms);

}  // namespace tarry::fusion
