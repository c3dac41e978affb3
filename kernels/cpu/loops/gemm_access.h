#pragma once

#include "graph/program.h"

namespace tarry::cpu {

/// How a GEMM's kernel gets at its operands and its epilogue. A nest that is never called is not compiled:
/// for `relu(x @ w)` that leaves only the epilogue.
struct GemmAccess {
  explicit GemmAccess(const Program& program);

  /// Whether each operand's nest runs along K, and so writes its tile that way.
  bool left_along_k;
  bool right_along_k;
  /// Whether the epilogue runs along the rows, and so needs its tile transposed.
  bool body_along_rows;
  /// Whether the left operand is read in place, with no tile.
  bool left_in_place;
  /// Whether the right operand is one matrix in memory, which a shared copy or transpose can pack.
  bool right_is_matrix;
  /// Whether it is neither that nor in panels already, and so needs its nest.
  bool right_is_computed;
};

}  // namespace tarry::cpu
