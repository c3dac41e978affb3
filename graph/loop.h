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
  /// Both sides are cast to this to be combined, and the result is cast back to the buffer's dtype.
  DType combine_dtype = DType::Bool;

  friend bool operator==(const Store&, const Store&) = default;
};

struct Axis {
  ValueId extent = kNoValue;  ///< A literal or a size.
  /// If set, the loop covers only share number `part` of the extent, cut into as many as `part` has steps.
  /// Any cut will do, and a share may be empty.
  AxisId partial = kNoAxis;

  friend bool operator==(const Axis&, const Axis&) = default;
};

struct Statement {
  enum class Kind : std::uint8_t {
    Compute,     ///< Value `id`. A reduction is computed by its loop instead.
    Loop,        ///< Loop `id`.
    Store,       ///< Store `id`.
    PutScratch,  ///< Saves value `id` on chip, for the same step of later loops over the axes `over`.
    GetScratch,  ///< Value `id`, as it was kept.
    PutTile,     ///< Writes value `id` to an operand tile of the product.
    GetTile,     ///< Value `id`, the product, from its finished tile.
  };
  Kind kind;
  std::int32_t id;
  AxisSet over{};

  friend bool operator==(const Statement&, const Statement&) = default;
};
using Block = std::vector<Statement>;

struct Loop {
  /// How a vector loop takes turns with the one loop inside it, whose steps are rows.
  enum class Tiling : std::uint8_t {
    None,          ///< Each vector goes down all the rows.
    RowTiles,      ///< A few rows at a time are each taken from end to end. They share their tails' masks.
    UnrollAndJam,  ///< Each vector goes down a few rows and adds to the stored result; then the next few
                   ///< rows.
  };

  AxisId axis = kNoAxis;
  /// Its steps run side by side: in SIMD lanes, or in neighbouring GPU threads. Such loops never nest.
  bool vectorized = false;
  Tiling tiling = Tiling::None;
  Block body{};
  /// The reductions and scans that it carries. A reduction that an inner loop carries too takes that loop's
  /// result.
  std::vector<ValueId> accumulators{};
  /// Loads in the vector loop just inside that are contiguous along this axis and not along that one. They
  /// are best read in tiles and transposed.
  std::vector<ValueId> transposed{};

  friend bool operator==(const Loop&, const Loop&) = default;
};

}  // namespace tarry
