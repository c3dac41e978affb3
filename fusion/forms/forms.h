#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "fusion/dataflow/dataflow.h"

// Decides how each op is computed, before any is put in a kernel: element by element, by a reduction loop, as
// a tiled GEMM or in place. One pass over the ops, operands first, also gives each its layout (layouts.h),
// compiles in short extents (known_extents.h) and applies split-K (split_k.h).
//
//   before                       after
//   h = x @ w       contract     Gemm
//   v = h[:, 0:3]   view         Free
//   r = sum(v, 1)   reduce       Element, if h has many rows: v[i, 0] + v[i, 1] + v[i, 2]
//   s = sum(r)      reduce       Reduction

namespace tarry::fusion {

/// How an op is computed, whichever kernel it ends up in.
enum class Form : std::uint8_t {
  Free,       ///< A constant, an iota or a view: index arithmetic at most.
  Memory,     ///< An input, or the result of an extern call.
  Element,    ///< Each element on its own: a map, a gather, an update as a select, an unrolled reduction.
  Reduction,  ///< By a loop with an accumulator: a reduction, a scan, or a contraction that is not tiled.
  Gemm,       ///< A contraction, in register tiles.
  InPlace,    ///< An update or a scatter that writes into its base.
};

/// What this stage decides about one op.
struct OpForm {
  Form form = Form::Free;
  /// The dimension with unit stride, if the op is stored. -1 for a scalar.
  int inner_dim = -1;
  /// Whether it would be stored with `inner_dim` last, and not in row-major order.
  bool is_reordered = false;
  /// Whether that is because it is a convolution with its channels last, or comes after one.
  bool has_channels_last = false;
  /// The dimensions along which the tensors behind it are contiguous: {0} for `exp(x.mT)`, and {0, 1} for
  /// `x.mT + y`. If there is only one, storing the op with that one last avoids a transpose.
  DimSet contiguous_dims{};
  /// For each dimension, the extents that a reshape merged into it, or none. `reshape(x.mT, -1)` has one
  /// dimension with two factors. With a loop for each, no index needs a division.
  std::vector<std::vector<Size>> factors;
  /// It is a candidate for a quantised GEMM, or decodes an operand of one. These stay in one kernel.
  bool is_quantized = false;
  bool is_of_panels = false;  ///< It is the reshape of a weight's panels (panels.h).
  /// Faster strategies that it did not get. They are reported for each step that computes the op.
  std::vector<Refusal> refusals;

  bool has_accumulator() const { return form == Form::Reduction || form == Form::Gemm; }
};

/// The contractions that looked quantised and are not to be run that way, each with the reason.
using RefusedCandidates = std::map<OpId, std::string_view>;

/// The form of each op, by id. Split-K appends ops to `flow`.
std::vector<OpForm> choose_forms(Dataflow& flow, const Target& target, const RefusedCandidates& refused);

}  // namespace tarry::fusion
