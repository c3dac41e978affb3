#pragma once

#include "fusion/forms/forms.h"

// Which contractions are worth the tiles of a GEMM.

namespace tarry::fusion {

/// Tiles pay only if each operand is reused along a dimension of the other.
bool is_gemm(const FlowOp& op, const Dataflow& flow, const Target& target);

/// Integer dot instructions want tiles even for one row.
void mark_if_quantized(OpId id, const Dataflow& flow, std::vector<OpForm>& forms);

}  // namespace tarry::fusion
