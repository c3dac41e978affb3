#pragma once

#include <cstdint>
#include <vector>

#include "graph/value.h"

namespace tarry {

struct Store {
  std::int32_t buffer;
  ValueId offset;
  ValueId value;
  AxisSet axes;      ///< It happens once for each point of these.
  ScalarOp combine;  ///< With what is there, or `kAssign`.

  friend bool operator==(const Store&, const Store&) = default;
};

struct Axis {
  ValueId extent = kNoValue;  ///< A literal or a size.
  /// Set for split-K. The extent is cut into as many parts as axis `partial` has steps, and the loop covers
  /// only the part that its counter names. Any cut will do, and a part may be empty.
  AxisId partial = kNoAxis;

  friend bool operator==(const Axis&, const Axis&) = default;
};

struct Statement {
  enum class Kind : std::uint8_t {
    Compute,     ///< Value `id`. A reduction is computed by its loop instead.
    Loop,        ///< Loop `id`.
    Store,       ///< Store `id`.
    PutScratch,  ///< Saves value `id` on chip, for the same step of later loops over the axes `over`.
    GetScratch,  ///< Value `id`, from scratch.
    PutTile,     ///< Writes value `id` to a packed operand of the GEMM.
    GetTile,     ///< Value `id`, the GEMM's result, from the microkernel's tile.
  };
  Kind kind;
  std::int32_t id;
  AxisSet over{};

  friend bool operator==(const Statement&, const Statement&) = default;
};
using Block = std::vector<Statement>;

/// An access that is strided along a vector loop, and contiguous along a short loop inside it. Each lane then
/// has a row, or a small matrix, of its own. See fusion/scheduling/short_rows.h.
struct ShortRow {
  Statement access;        ///< A store, or the computing of a load.
  AxisId along = kNoAxis;  ///< The axis along which it is contiguous.
  AxisId down = kNoAxis;   ///< For a matrix, its other axis.

  friend bool operator==(const ShortRow&, const ShortRow&) = default;
};

struct Loop {
  /// How a vector loop takes turns with the one loop inside it, whose steps are rows. See
  /// fusion/scheduling/loop_tiling.h.
  enum class Tiling : std::uint8_t {
    None,          ///< Each vector goes down all the rows.
    RowTiles,      ///< A few rows at a time are each taken from end to end.
    UnrollAndJam,  ///< Each vector reduces a few rows into the stored result, and then the next few.
  };

  AxisId axis = kNoAxis;
  /// Its steps run side by side: in SIMD lanes, or in neighbouring GPU threads. Such loops never nest.
  bool vectorized = false;
  Tiling tiling = Tiling::None;
  Block body{};
  /// The reductions and scans that advance at each step. If an inner loop lists a reduction too, this one
  /// accumulates that loop's results.
  std::vector<ValueId> accumulators{};
  /// Loads in the vector loop just inside that are contiguous along this axis and not along that one. They
  /// are best read in tiles and transposed.
  std::vector<ValueId> transposed{};
  /// Of a vector loop. They are best transposed through scratch, a step's rows at a time.
  std::vector<ShortRow> short_rows{};

  friend bool operator==(const Loop&, const Loop&) = default;
};

}  // namespace tarry
