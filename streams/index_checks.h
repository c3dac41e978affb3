#pragma once

#include <functional>
#include <span>

#include "runtime/executor.h"
#include "streams/node.h"

// Makes sure that a write with a bad index loses nothing. Kernels check indices as they run, but by then an
// in-place write has overwritten the donated old version. So before a write, the host proves that each gather
// and scatter behind the new version is in range. It uses interval arithmetic on tensors that are in memory,
// which mostly takes no kernel: `position + arange(4)` lies between the least position and the greatest
// plus 3.

namespace tarry {

/// Throws what reading `version` would. What it cannot bound, it computes, unless a function is being
/// captured.
void check_before_write(const Tensor& version);

/// Whether these lookups of a graph surely succeed. Throws if one surely fails. `input` gives an input's
/// computed tensor.
bool lookups_hold(const Graph& graph, std::span<const OpId> lookups, Executor& executor,
                  const std::function<const Node&(OpId)>& input);

/// What a gather that is only there as a check keeps in its `immediate`, to say what its failure means.
enum class Check : std::uint8_t { Index, ClassIsPossible };

std::string out_of_range(const Fault& fault);
/// The error for an op that had this problem.
Error error_of(const Op& op, ErrorKind kind, std::string_view problem);

}  // namespace tarry
