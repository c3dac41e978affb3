#pragma once

#include <span>

#include "onnx/datum.h"

// Shape arithmetic. An operator records the same ops whether its inputs are shapes or data. If the result is
// small and rests only on known inputs, the host then evaluates those ops, so no operator has a second path.

namespace tarry::onnx {

/// Makes an operator's result known, if the host can get exactly the bits that a kernel would.
void work_out_on_host(Datum& result, std::span<const Datum* const> inputs);

}  // namespace tarry::onnx
