#pragma once

#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "graph/program.h"
#include "graph/size.h"

namespace tarry {

/// What the optimizer knows of a device.
struct Target {
  /// Independent tasks that keep the device busy.
  std::int64_t parallel_tasks;
  /// Neighbouring elements that make one task, where a loop over them is vectorised.
  std::int64_t lanes_per_task;
  /// Work, in elements, that is not worth spreading over tasks.
  std::int64_t serial_work;
  /// The longest row that stays on chip between the passes over it.
  std::int64_t scratch_row;
  /// From this many elements on, memory is best read in its own order and not in strips of columns.
  std::int64_t memory_bound_work = std::numeric_limits<std::int64_t>::max();
  /// Whether a value can be kept for loops further in than the one that computed it.
  bool scratch_spans_loops = false;
  /// If set, a product over an image with this many channels has them as its columns, and last in memory.
  std::int64_t least_channels = 0;
  /// Whether the loop of a scan can be vectorised.
  bool vectorizes_scans = false;
  /// Whether it sums as integers the products of two operands that are each int8 quants times a scale.
  bool multiplies_quants = false;
  /// Whether it can run a step of several stages.
  bool fuses_tiles = false;
  /// If set, stages pass on tiles in registers and not rows in memory. The only chain is then a float32
  /// product no deeper than this, folds along its rows, and a product no wider than this.
  std::int64_t widest_attention_head = 0;
  /// Rows are kept in the registers of the lanes that compute them, so only over one axis that is vectorised.
  bool scratch_is_registers = false;
  /// If set, work is not spread over more tasks than have this many elements each: the launch would cost
  /// more.
  std::int64_t least_task_work = 0;
  /// A product whose matrices of results are smaller than this would leave its tiles mostly empty.
  std::int64_t least_tiled_results = 0;
};

/// Why a value goes through memory, and so ends a kernel.
enum class Reason : std::uint8_t {
  FusionOff,
  CostlyToRecompute,
  ReductionUsedTwice,
  ReductionReadIrregularly,
  LoopOrder,
  TooLittleParallelism,
  SplitReduction,
  OtherGemm,
  GemmNeedsOwnLoops,
  WrittenInPlace,
  ReadsItsTarget,
  RunsInOrder,
  CheckedIndex,
  KernelFull,
  HoldsManyTerms,
  HeldByUser,
  OpaqueCall,
};
std::string_view describe(Reason reason);

struct Boundary {
  OpId op;
  Reason reason;
};

/// How a step gets the memory for one of its results.
struct Allocation {
  enum class Kind : std::uint8_t {
    Fresh,
    Reuse,  ///< The buffer of `source`, which dies in this step.
    Copy,   ///< A copy of `source`, which is updated here but needed again.
  };
  Kind kind;
  OpId op;
  SizeId bytes;
  OpId source = kNoOp;
  /// If set, this dimension is last in memory.
  int last_dim = -1;
};

class Routine;

/// One of several programs that take turns on a few rows at a time, so that what each passes to the next is
/// never in memory whole. Attention is three: a product, a softmax and a product.
struct Stage {
  // In `arguments`, for the buffers that are passed on. They are dense, with one row after another.
  static constexpr int kFromPrevious = -1;
  static constexpr int kToNext = -2;

  Program program;
  /// Parallel axes that count the rows when flattened. A product's are its batch and then its rows.
  std::vector<AxisId> row_axes;
  /// For each of the program's arguments, which of the step's it is.
  std::vector<int> arguments{};
  /// Which of the step's arguments is the bytes in a row of what it passes on.
  int row_bytes = -1;
  int first_fault = 0;

  friend bool operator==(const Stage&, const Stage&) = default;
};

/// One kernel launch.
struct Step {
  /// If a routine or stages run instead, this only lists the arguments, and the last buffer is the result.
  Program program;
  std::vector<Stage> stages;
  const Routine* routine = nullptr;
  std::vector<int> ranks;  ///< Of a routine's buffers. The sizes are their shapes.

  std::vector<OpId> ops;  ///< All that it computes, stored or not.

  // What the program's slots stand for.
  std::vector<OpId> buffers;
  std::vector<SizeId> sizes;
  std::vector<OpId> constants;
  std::vector<OpId> faults;

  std::vector<Allocation> allocations;
  std::vector<OpId> releases;  ///< Buffers that nothing reads after this step.
  SizeId bytes_moved = 0;

  bool is_one_program() const { return routine == nullptr && stages.empty(); }
};

/// How to run every graph of one structure whose parameters pass the guards.
struct Plan {
  SizeFormulas sizes;
  std::vector<Step> steps;
  std::vector<Boundary> boundaries;
  /// For each buffer, the graph's op that it serves. The first are the ops' own; the rest hold the partial
  /// results of split reductions.
  std::vector<OpId> owners;
};

}  // namespace tarry
