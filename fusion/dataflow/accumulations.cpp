#include "fusion/dataflow/accumulations.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "fusion/tuning.h"

namespace tarry::fusion {
namespace {

bool is_elementwise(const FlowOp& op) {
  return op.kind == OpKind::Map || op.kind == OpKind::Update || is_view(op.kind);
}

/// For each op, how many ops read it. `x * x` is one reader of `x`.
std::vector<int> count_readers(std::span<const FlowOp> ops) {
  std::vector<int> readers(ops.size());
  for (const FlowOp& op : ops) {
    for (auto operand = op.operands.begin(); operand != op.operands.end(); ++operand)
      readers[*operand] += std::find(op.operands.begin(), operand, *operand) == operand ? 1 : 0;
  }
  return readers;
}

/// The ops that some kernel needs before their last reader runs. A transformer's residual stream is one: each
/// layer's GEMM reads it before the next addition does. Its terms are freed by then, so it starts a new
/// chain.
std::vector<bool> find_needed_early(std::span<const FlowOp> ops) {
  const auto count = static_cast<OpId>(ops.size());
  std::vector<OpId> first_kernel(count, count);
  std::vector<OpId> last_reader(count, kNoOp);
  std::vector<bool> is_needed(count);
  for (OpId id = count; id-- > 0;) {
    is_needed[id] = first_kernel[id] < last_reader[id];
    for (const OpId operand : ops[id].operands) {
      first_kernel[operand] =
          std::min(first_kernel[operand], is_elementwise(ops[id]) ? first_kernel[id] : id);
      last_reader[operand] = std::max(last_reader[operand], id);
    }
  }
  return is_needed;
}

/// The chain of elementwise ops that ends at an op.
struct Chain {
  /// The latest value behind the op that needs a kernel of its own.
  OpId newest_term = kNoOp;
  /// Whether the op brings different terms together, as `total + term` does and `total * 2` does not.
  bool joins_terms = false;
  /// How many ops join terms on the longest path back.
  int length = 0;
  /// The operand on that path.
  OpId previous = kNoOp;
};

std::vector<Chain> find_chains(std::span<const FlowOp> ops, const std::vector<int>& readers) {
  const std::vector<bool> is_needed_early = find_needed_early(ops);
  std::vector<Chain> chains(ops.size());
  for (OpId id = 0; id < std::ssize(ops); ++id) {
    const FlowOp& op = ops[id];
    Chain& chain = chains[id];
    if (!is_elementwise(op)) {
      if (!op.operands.empty()) chain.newest_term = id;
      continue;
    }
    for (const OpId operand : op.operands) {
      const Chain& behind = chains[operand];
      if (behind.newest_term == kNoOp) continue;
      chain.joins_terms |= chain.newest_term != kNoOp && chain.newest_term != behind.newest_term;
      chain.newest_term = std::max(chain.newest_term, behind.newest_term);
      if (chain.previous == kNoOp || behind.length > chains[chain.previous].length) chain.previous = operand;
    }
    if (chain.previous != kNoOp) chain.length = chains[chain.previous].length + (chain.joins_terms ? 1 : 0);
    // A value with several readers may be stored for them, and so counts as a term.
    if (readers[id] > 1 && !is_view(op.kind)) chain.newest_term = id;
    if (is_needed_early[id] && chain.newest_term != kNoOp) chain = {.newest_term = id};
  }
  return chains;
}

/// Marks every op that joins terms in a long chain, from its end back to its start.
void mark_accumulations(std::span<FlowOp> ops, const std::vector<Chain>& chains) {
  std::vector<bool> is_in_long_chain(ops.size());
  for (auto id = std::ssize(ops); id-- > 0;) {
    if (!is_in_long_chain[id] && chains[id].length < kLeastAccumulationLength) continue;
    ops[id].accumulates = chains[id].joins_terms;
    if (chains[id].previous != kNoOp) is_in_long_chain[chains[id].previous] = true;
  }
}

std::vector<OpId> order_for_accumulations(std::span<const FlowOp> ops, const std::vector<int>& readers) {
  std::vector<OpId> order(ops.size());
  std::iota(order.begin(), order.end(), 0);
  if (std::ranges::none_of(ops, &FlowOp::accumulates)) return order;

  // An addition moves up, and takes along the constants and the elementwise ops that only it reads. An update
  // stays behind the other readers of its base, or the base would have to be copied.
  std::vector<bool> moves(ops.size());
  for (const OpId id : order | std::views::reverse) {
    const FlowOp& op = ops[id];
    const bool base_has_other_readers = op.kind == OpKind::Update && readers[op.operands[0]] > 1;
    moves[id] = op.operands.empty() || ((moves[id] || op.accumulates) && !base_has_other_readers);
    for (const OpId operand : op.operands)
      moves[operand] = moves[id] && readers[operand] == 1 && is_elementwise(ops[operand]);
  }

  // An op can move up as far as the last of its ancestors that does not move.
  std::vector<OpId> earliest(ops.size(), kNoOp);
  for (const OpId id : order) {
    if (!moves[id]) earliest[id] = id;
    for (const OpId operand : ops[id].operands) earliest[id] = std::max(earliest[id], earliest[operand]);
  }
  // The additions go that far. Any other op moves only as far as it must, to stay ahead of its readers.
  std::vector<OpId> positions = order;
  for (const OpId id : order | std::views::reverse) {
    if (ops[id].accumulates) positions[id] = earliest[id];
    for (const OpId operand : ops[id].operands)
      positions[operand] = std::min(positions[operand], positions[id]);
  }
  std::ranges::stable_sort(order, {}, [&](OpId id) { return positions[id]; });
  return order;
}

}  // namespace

std::vector<OpId> hoist_accumulations(std::span<FlowOp> ops) {
  const std::vector<int> readers = count_readers(ops);
  mark_accumulations(ops, find_chains(ops, readers));
  return order_for_accumulations(ops, readers);
}

}  // namespace tarry::fusion
