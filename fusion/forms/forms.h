#pragma once

#include <vector>

#include "fusion/dataflow/dataflow.h"

namespace tarry::fusion {

/// How an op is computed, whichever kernel it ends up in.
enum class Form : std::uint8_t {
  Free,     ///< A constant, an iota or a view: index arithmetic at most.
  Memory,   ///< An input, or the result of a call.
  Element,  ///< Each element on its own: a map, a gather, an update by selection, a tiny reduction unrolled.
  Reduction,  ///< A loop of its own: a reduction, a scan, or a product with a vector.
  Gemm,       ///< A GEMM, in tiles.
  InPlace,    ///< An update or a scatter that writes into its base.
};

struct OpForm {
  Form form = Form::Free;
  /// The dimension along which its elements are neighbours in memory, or would be if it were stored. -1:
  /// none.
  int inner_dim = -1;
  /// Whether it would be stored with `inner_dim` last, and not in row-major order.
  bool is_reordered = false;
  /// The dimensions along which the matrices that it is made from are contiguous. Vectors have no say.
  DimSet read_along{};
  /// For each dimension, the ones that a reshape merged into it, if any. A loop for each spares a division.
  std::vector<std::vector<Size>> factors;
  /// It is a product of quantised operands, or decodes one of them. These stay in one kernel.
  bool is_quantized = false;
  /// They go to each step that computes the op.
  std::vector<Refusal> refusals;
};

/// Decides each op's form, and splits the reductions that would leave the device idle.
std::vector<OpForm> choose_forms(Dataflow& flow, const Target& target);

}  // namespace tarry::fusion
