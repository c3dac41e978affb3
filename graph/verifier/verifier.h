#pragma once

#include "graph/plan.h"

// The rules that back ends rely on. With TARRY_VERIFY=1, as in the tests, the optimizer checks them after
// each pass. Each function throws an internal error that names the broken rule.

namespace tarry {

/// After lowering: each value follows its inputs, has their dtype, and lists the axes that it varies with.
void verify_values(const Program& program);

/// After legalisation: there is no arithmetic on 16-bit floats or on bools, and no float sum can stall.
void verify_numerics(const Program& program);

/// Once a GEMM is described: its axes are sorted into sides, and each operand is what its encoding says.
void verify_gemm(const Program& program);
/// The same for one that is a depthwise convolution.
void verify_depthwise(const Program& program);

/// After scheduling: each value is computed before it is used and inside the loops that it varies with, each
/// store happens once for each of its points, and only loops that may be vectorised or tiled are.
void verify_loops(const Program& program);

/// All those for each of a step's programs, and that its kind is one that the target runs and fits what it
/// holds.
void verify_step(const Step& step, const Target& target);

/// After memory planning: each buffer is written before it is read, and is not read once it is released or
/// overwritten. Each output is there at the end.
void verify_memory(const Plan& plan, const Graph& graph);

}  // namespace tarry
