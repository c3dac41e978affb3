#pragma once

#include <cstdint>
#include <limits>
#include <string>

#include "tarry/dtype.h"

namespace tarry {

/// All that the optimizer knows of a device. Each back end fills one in, and no pass asks which back end it
/// is.
struct Target {
  /// Where a value waits between two loops that need it, such as a row's exponentials in a softmax.
  enum class Scratch : std::uint8_t {
    Cache,      ///< In a small buffer, which any later loop can read.
    Registers,  ///< In the lane that computed it, so only along one vectorised axis.
  };

  /// How GEMMs and the loops between them can be made one step.
  enum class TileFusion : std::uint8_t {
    None,
    Rows,       ///< Any chain, which passes on a few whole rows through the cache.
    Attention,  ///< Only GEMM, softmax, GEMM, which passes on tiles in registers.
  };

  struct Capabilities {
    Scratch scratch = Scratch::Cache;
    TileFusion tile_fusion = TileFusion::None;
    bool vector_scans = false;  ///< The loop of a scan can be vectorised.
    bool team_scans = false;    ///< Instead, many threads can share a scan, and should if it is along memory.
    bool quantized_gemm = false;  ///< It multiplies quants as integers, a block at a time.
    bool winograd = false;        ///< It has Winograd's transform for 3 x 3 convolutions.
    /// One thread runs a whole box of the loop nest, so row tiles and unroll-and-jam can reorder its steps.
    bool loop_tiling = false;
  };

  /// What fits on chip, in elements.
  struct Limits {
    std::int64_t scratch_row;         ///< The longest row that can wait in scratch.
    std::int64_t attention_head = 0;  ///< The widest head that flash attention holds in registers.
  };

  /// When a strategy starts to pay. Work is counted in elements visited.
  struct Costs {
    std::int64_t parallel_tasks;  ///< Independent tasks that keep the device busy.
    std::int64_t lanes_per_task;  ///< Neighbouring results of a column reduction that make one task.
    std::int64_t serial_work;     ///< Up to this much is not worth sharing among tasks.
    /// Less than this in a task costs more to launch than to do. 0 if tasks cost next to nothing.
    std::int64_t least_task_work = 0;
    /// From this much on, memory is best read in its own order and not in strips of columns.
    std::int64_t memory_bound_work = std::numeric_limits<std::int64_t>::max();
    /// A convolution with this many channels makes them its columns, and last in memory. 0: never.
    std::int64_t least_channels = 0;
    /// A GEMM with fewer results in each matrix would leave its tiles mostly empty.
    std::int64_t least_tiled_results = 0;
  };

  /// In additions of whole vectors, where a contiguous load or store is 1. The defaults are reasoned from
  /// x86's instruction timings. At half or twice their values, plans change for a chain of 4 x 4 transforms
  /// (shuffle, gather), a k-means step (gather) and GPT-2's decoding attention (reduction).
  struct VectorCosts {
    double reversal = 2;  ///< An access with a step of -1.
    double shuffle = 4;   ///< An access with a small step, or in transposed tiles.
    double mask = 6;      ///< Testing the lanes against the edge of a pad or a concatenation.
    double gather_per_lane = 1.5;
    double scatter_per_lane = 2;
    /// At looked-up indices. With strided loads beside them, a scalar loop is quicker.
    double indexed_scatter_per_lane = 6;
    double reduction_per_halving = 3;  ///< A horizontal reduction halves the lanes until one is left.
  };

  std::string architecture;  ///< "avx2", or "sm_90".
  /// The 32-bit elements that one instruction works on: a register's lanes, or a warp's threads.
  int vector_lanes;
  Capabilities can;
  Limits limits;
  Costs costs;
  VectorCosts vector_costs{};
  /// The float32 columns in a panel of a GEMM's right operand. 0 if its GEMMs read no panels.
  int panel_columns = 0;
  /// The steps of K that lie together in each column of a panel, for narrow weights. 0 if it reads none.
  int int8_panel_group = 0;
  int bfloat16_panel_group = 0;

  /// That, for a weight of `right` and activations of `left`.
  int panel_group(DType left, DType right) const {
    if (panel_columns == 0) return 0;
    if (left == DType::UInt8 && right == DType::Int8) return int8_panel_group;
    if (left != right) return 0;
    return right == DType::BFloat16 ? bfloat16_panel_group : right == DType::Float32 ? 1 : 0;
  }
};

}  // namespace tarry
