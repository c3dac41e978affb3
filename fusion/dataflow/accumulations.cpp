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

std::vector<int> count_readers(std::span<const FlowOp> ops) {
  std::vector<int> readers(ops.size());
  for (const FlowOp& op : ops) {
    for (auto operand = op.operands.begin(); operand != op.operands.end(); ++operand)
      readers[*operand] += std::find(op.operands.begin(), operand, *operand) == operand ? 1 : 0;
  }
  return readers;
}

/// Which ops a kernel of its own needs before their last reader does, as a layer needs the residual stream.
/// The terms so far are taken in by then, so a chain starts again there.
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

/// What lies behind an op, back through elementwise ops.
struct Chain {
  OpId newest_term = kNoOp;
  /// The ops on the longest way back at which two different terms meet.
  int links = 0;
  OpId previous = kNoOp;  ///< The operand that leads that way.
  bool is_link = false;
};

std::vector<Chain> find_chains(std::span<const FlowOp> ops) {
  const std::vector<int> readers = count_readers(ops);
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
      chain.is_link |= chain.newest_term != kNoOp && chain.newest_term != behind.newest_term;
      chain.newest_term = std::max(chain.newest_term, behind.newest_term);
      if (chain.previous == kNoOp || behind.links > chains[chain.previous].links) chain.previous = operand;
    }
    if (chain.previous != kNoOp) chain.links = chains[chain.previous].links + (chain.is_link ? 1 : 0);
    // A value with several readers may be stored for them.
    if (readers[id] > 1 && !is_view(op.kind)) chain.newest_term = id;
    if (is_needed_early[id] && chain.newest_term != kNoOp) chain = {.newest_term = id};
  }
  return chains;
}

}  // namespace

void mark_accumulations(std::span<FlowOp> ops) {
  const std::vector<Chain> chains = find_chains(ops);
  std::vector<bool> leads_far(ops.size());
  for (auto id = std::ssize(ops); id-- > 0;) {
    if (!leads_far[id] && chains[id].links < kLeastAccumulationLength) continue;
    ops[id].accumulates = chains[id].is_link;
    if (chains[id].previous != kNoOp) leads_far[chains[id].previous] = true;
  }
}

std::vector<OpId> order_for_accumulations(std::span<const FlowOp> ops) {
  std::vector<OpId> order(ops.size());
  std::iota(order.begin(), order.end(), 0);
  if (std::ranges::none_of(ops, &FlowOp::accumulates)) return order;

  // A link moves up, with the constants and the elementwise ops that only it needs. An update must stay after
  // the other readers of its base, or that would be copied.
  const std::vector<int> readers = count_readers(ops);
  std::vector<bool> moves(ops.size());
  for (const OpId id : order | std::views::reverse) {
    const FlowOp& op = ops[id];
    const bool shares_base = op.kind == OpKind::Update && readers[op.operands[0]] > 1;
    moves[id] = op.operands.empty() || ((moves[id] || op.accumulates) && !shares_base);
    for (const OpId operand : op.operands)
      moves[operand] = moves[id] && readers[operand] == 1 && is_elementwise(ops[operand]);
  }

  // The latest op that stays where it is, among an op and all that it needs.
  std::vector<OpId> earliest(ops.size(), kNoOp);
  for (const OpId id : order) {
    if (!moves[id]) earliest[id] = id;
    for (const OpId operand : ops[id].operands) earliest[id] = std::max(earliest[id], earliest[operand]);
  }
  // Links go right after that one. The other ops go no further up than their readers make them.
  std::vector<OpId> places = order;
  for (const OpId id : order | std::views::reverse) {
    if (ops[id].accumulates) places[id] = earliest[id];
    for (const OpId operand : ops[id].operands) places[operand] = std::min(places[operand], places[id]);
  }
  std::ranges::stable_sort(order, {}, [&](OpId id) { return places[id]; });
  return order;
}

}  // namespace tarry::fusion
