#pragma once

#include <vector>

#include "kernels/cpu/loops/value_emitter.h"

namespace tarry::cpu {

/// Emits the accesses of a vector loop whose lanes each take a short row (`Loop::short_rows`). Within a step
/// they go to scratch, which holds a vector for each element of the row.
class ShortRows {
 public:
  /// It adds to `areas` what the host must provide.
  ShortRows(Ir& ir, const Program& program, ValueEmitter& values, std::vector<Area>& areas)
      : ir_(ir), program_(program), values_(values), areas_(areas) {}

  /// Transposes in the rows that this step of the loop loads.
  void before_step(const Loop& loop);
  /// Transposes out those that it has stored.
  void after_step(const Loop& loop);
  /// Tells whether a statement is the access of a short row, and if so emits it.
  bool emit(const Statement& statement);

 private:
  struct Block {
    const ShortRow* row;
    int word;  ///< Of its area.
  };

  Block block_of(const ShortRow& row);
  int buffer_of(const ShortRow& row) const;
  Place start_of(const Block& block) const;
  Reg length_along(AxisId axis) const;
  void transpose(const Block& block);

  Ir& ir_;
  const Program& program_;
  ValueEmitter& values_;
  std::vector<Area>& areas_;
  std::vector<Block> blocks_;
  const Loop* loop_ = nullptr;  ///< The one whose step is being emitted.
};

}  // namespace tarry::cpu
