#include "streams/cut.h"

#include <algorithm>
#include <ranges>

namespace tarry {
namespace {

/// A held value that takes more than this to recompute is stored.
constexpr std::int32_t kCheapToRecompute = 96;
constexpr std::int32_t kNotRecomputable = kCheapToRecompute + 1;

/// While a cut is collected, a node's `id` says whether it is a root.
constexpr OpId kRoot = -2;

bool only_forwards(OpKind kind) { return is_view(kind) || kind == OpKind::Bundle; }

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
    for (Node* operand : node->operands) {
      if (operand == nullptr) continue;
      if (operand->pending()) {
        reach(operand);
        ++operand->uses;
      } else {
        ++inputs_[operand].uses;
      }
    }
  }
}

void Cut::list_entries() {
  for (auto place = newest_first_.rbegin(); place != newest_first_.rend(); ++place) {
    Node& node = **place;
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
    if (!entry->held || entry->output || !only_forwards(entry->kind)) continue;
    for (const OpId operand : entry->operands) {
      if (operand != kNoOp) entries_[operand].held = true;
    }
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

    std::int32_t cost = only_forwards(entry.kind)           ? 0
                        : entry.kind == OpKind::Map && fuse ? info(node.scalar).cost
                                                            : kNotRecomputable;
    for (const OpId operand : entry.operands) {
      if (operand != kNoOp) cost += entries_[operand].recompute_cost;
    }
    if (entry.kind == OpKind::Map && node.deferred && !entry.held) cost = kNotRecomputable;
    if (entry.held && !only_forwards(entry.kind) && (cost > kCheapToRecompute || node.deferred)) {
      entry.output = true;
    }
    entry.any_order = entry.output && has_transposes && !node.promised_dense && !is_copy(node);
    entry.recompute_cost = entry.output ? 0 : std::min(cost, kNotRecomputable);
  }
}

}  // namespace tarry
