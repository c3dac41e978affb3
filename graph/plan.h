#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "graph/extern_call.h"
#include "graph/graph.h"
#include "graph/program.h"
#include "graph/size.h"
#include "graph/stage.h"
#include "graph/strategy.h"
#include "graph/target.h"

namespace tarry {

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
  /// Whether the plan releases this memory, and no output takes it over.
  bool is_temporary = false;
};

/// What a step runs. The optimizer decides it, and a back end has one emitter for each.
enum class StepKind : std::uint8_t {
  Loops,      ///< The loop nest of `program`.
  Gemm,       ///< `program.gemm`, with the loop nest as its epilogue.
  TileFused,  ///< `stages`, one after another on a few rows at a time.
  Attention,  ///< Three `stages` as flash attention, whose scores stay in registers.
  Extern,     ///< `call`.
};

/// One kernel launch.
struct Step {
  StepKind kind = StepKind::Loops;
  /// With stages or a call, this only lists the arguments. The results are the last buffers.
  Program program;
  std::vector<Stage> stages;
  ExternStep call;
  /// Faster strategies that were considered for it.
  std::vector<Refusal> refusals;

  std::vector<OpId> ops;  ///< All that it computes, stored or not.

  // What the program's slots stand for.
  std::vector<OpId> buffers;
  std::vector<SizeId> sizes;
  std::vector<OpId> constants;
  std::vector<OpId> faults;

  std::vector<Allocation> allocations;
  std::vector<OpId> releases;  ///< Buffers that nothing reads after this step.
  SizeId bytes_moved = 0;

  void refuse(Refusal refusal) {
    if (std::ranges::count(refusals, refusal) == 0) refusals.push_back(refusal);
  }
  bool is_one_program() const { return kind == StepKind::Loops || kind == StepKind::Gemm; }
  /// Whether it is a GEMM, a softmax and a GEMM that pass on whole rows.
  bool is_attention_by_rows() const { return kind == StepKind::TileFused && stages[1].online_softmax; }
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
