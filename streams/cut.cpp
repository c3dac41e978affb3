#include "streams/cut.h"

#include <algorithm>
#include <ranges>

#include "streams/tuning.h"

namespace tarry {
namespace {

constexpr std::int32_t kNotRecomputable = kMostRecomputeCost + 1;

/// While a cut is collected, a node's `id` says whether it is a root.
constexpr OpId kRoot = -2;

bool is_copy(const Node& node) {
  return node.kind == OpKind::Map && node.scalar == ScalarOp::Cast && node.operands[0]->dtype == node.dtype;
}

bool may_transpose(const Cut::Entry& entry) {
  if (entry.kind != OpKind::View) return entry.strided;
  const auto along = std::span(entry.node->map->along).first(entry.node->shape.rank());
  return !std::ranges::is_sorted(along |
                                 std::views::filter([](int dim) { return dim != IndexMap::kBroadcast; }));
}

}  // namespace

bool owns_its_memory(const Node& node) {
  const Buffer* const buffer = node.storage.buffer.get();
  return node.dense && node.storage.offset == 0 && buffer != nullptr && buffer->unique() &&
         buffer->access == Access::Private;
}

void Cut::collect(std::span<Node* const> roots, bool fuse) {
  frontier_.clear();
  newest_first_.clear();
  entries_.clear();
  calls_.clear();
  inputs_.clear();
  has_failed_input_ = false;
  const auto clear_scratch = [&] {
    for (Node* node : frontier_) node->uses = node->id = 0;
    for (Node* node : newest_first_) node->uses = node->id = 0;
  };
  try {
    find_ancestors(roots);
    list_entries();
  } catch (...) {
    clear_scratch();
    throw;
  }
  clear_scratch();
  choose_outputs(fuse);
  describe(fuse);
}

void Cut::find_ancestors(std::span<Node* const> roots) {
  const auto reach = [&](Node* node) {
    if (node->uses > 0 || node->id == kRoot) return;
    frontier_.push_back(node);
    std::ranges::push_heap(frontier_, {}, &Node::sequence);
  };
  for (Node* root : roots) {
    reach(root);
    root->id = kRoot;
  }
  while (!frontier_.empty()) {
    Node* const node = newest_first_.emplace_back(frontier_.front());
    std::ranges::pop_heap(frontier_, {}, &Node::sequence);
    frontier_.pop_back();
    for_each_operand(*node, [&](Node* operand) {
      if (operand->pending()) {
        reach(operand);
        ++operand->uses;
      } else {
        ++inputs_[operand].uses;
      }
    });
  }
}

void Cut::list_entries() {
  for (auto place = newest_first_.rbegin(); place != newest_first_.rend(); ++place) {
    Node& node = **place;
    if (is_extern(node.kind)) [[unlikely]] {
      if (node.kind == OpKind::Call) list_call(node);
      continue;
    }
    Entry entry{&node, node.kind};
    entry.strided = node.kind == OpKind::Input && !node.dense;  // A captured function's argument.
    for (int operand = 0; operand < node.arity; ++operand) {
      entry.operands[operand] = add_operand(node, node.operands[operand]);
    }
    entry.output = node.id == kRoot;
    entry.held = node.references.load(std::memory_order_acquire) > node.uses;
    entry.carried =
        is_view(node.kind) && ((node.deferred && !entry.held) || entries_[entry.operands[0]].carried);
    node.id = static_cast<OpId>(entries_.size());
    entries_.push_back(entry);
  }
}

/// Lists a call with all its results, whether the roots depend on them or not, so that it runs only once.
void Cut::list_call(Node& call) {
  const PendingCall& pending = PendingCall::of(call);
  std::vector<OpId> operands;
  operands.reserve(pending.operands.size());
  for (Node* const operand : pending.operands) operands.push_back(add_operand(call, operand));
  const auto id = static_cast<OpId>(entries_.size());
  calls_.push_back({id, std::move(operands)});
  entries_.push_back({.node = &call, .kind = OpKind::Call, .output = call.id == kRoot});
  for (const auto& twin : pending.twins)
    entries_.push_back(
        {.node = twin.get(), .kind = OpKind::Result, .operands = {id, kNoOp, kNoOp}, .dropped = true});

  std::int32_t uses = call.uses;
  for (Node* result = call.newer;
       result != nullptr && result->operands[0] == &call && result->kind == OpKind::Result;
       result = result->newer) {
    const OpId result_id = id + static_cast<OpId>(result->immediate);
    const bool is_reached = result->uses > 0 || result->id == kRoot;
    const std::int32_t references = result->references.load(std::memory_order_acquire);
    if (!is_reached) ++uses;
    if (references == 0) continue;  // Another thread is waiting to discard it.
    Entry& entry = entries_[result_id];
    entry.node = result;
    entry.dropped = false;
    entry.output = result->id == kRoot;
    entry.held = references > result->uses;
    if (is_reached) result->id = result_id;
  }
  entries_[id].held = call.references.load(std::memory_order_acquire) > uses;
  call.id = id;
}

std::span<const OpId> Cut::operands_of(OpId id) const {
  if (entries_[id].kind != OpKind::Call) return entries_[id].operands;
  return std::ranges::lower_bound(calls_, id, {}, &CallEntry::id)->operands;
}

OpId Cut::add_operand(Node& user, Node* operand) {
  const auto next = static_cast<OpId>(entries_.size());
  if (operand == nullptr) {
    entries_.push_back({&user, OpKind::Constant});
    return next;
  }
  if (operand->pending()) return operand->id;
  NodeCounts::Entry& input = inputs_[operand];
  if (input.id != kNoOp) return input.id;
  entries_.push_back({.node = operand,
                      .kind = OpKind::Input,
                      .held = operand->references.load(std::memory_order_acquire) > input.uses,
                      .strided = !operand->dense});
  has_failed_input_ |= operand->is(Node::State::Failed);
  return input.id = next;
}

void Cut::choose_outputs(bool fuse) {
  // A held view stays a view, and so holds its source.
  for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
    if (!entry->held || entry->output || !is_view(entry->kind)) continue;
    entries_[entry->operands[0]].held = true;
    // A carried view is to become an alias, so that the chain does not grow, and needs memory for that.
    if (Entry& source = entries_[entry->operands[0]];
        entry->carried && (source.kind == OpKind::Iota || source.kind == OpKind::Constant))
      source.output = true;
  }

  // Programmers name their intermediates, and most are never read. One that is cheap to recompute from what
  // stays in memory anyway is left pending, once. A loop-carried value never is: its last version is dying,
  // whether that was stored or left pending itself.
  bool has_transposes = false;  // Without any, a result shares its plan whether it is evaluated or read.
  for (Entry& entry : entries_) {
    const Node& node = *entry.node;
    has_transposes = has_transposes || may_transpose(entry);
    if (entry.kind == OpKind::Input) {
      entry.recompute_cost = entry.held ? 0 : kNotRecomputable;
      entry.donated = !entry.held && owns_its_memory(node);
      continue;
    }
    if (entry.kind == OpKind::Constant || entry.kind == OpKind::Iota) continue;

    std::int32_t cost = is_view(entry.kind)                 ? 0
                        : entry.kind == OpKind::Map && fuse ? info(node.scalar).cost
                                                            : kNotRecomputable;
    for (const OpId operand : entry.operands) {
      if (operand != kNoOp) cost += entries_[operand].recompute_cost;
    }
    if (entry.kind == OpKind::Map && node.deferred && !entry.held) cost = kNotRecomputable;
    if (entry.held && !is_view(entry.kind) && (cost > kMostRecomputeCost || node.deferred)) {
      entry.output = true;
    }
    entry.any_order = entry.output && has_transposes && !node.promised_dense && !is_copy(node);
    entry.recompute_cost = entry.output ? 0 : std::min(cost, kNotRecomputable);
  }
}

}  // namespace tarry
