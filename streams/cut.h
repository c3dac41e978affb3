#pragma once

#include <span>
#include <vector>

#include "streams/node.h"
#include "streams/node_counts.h"

namespace tarry {

/// Whether a computed node's memory could be overwritten, once nothing refers to the node.
bool owns_its_memory(const Node& node);

/// The part of a queue that one flush computes: some roots and what they depend on, in recording order.
/// It does the liveness analysis: which values are stored, and which inputs are donated. A queue reuses one,
/// so that a flush allocates nothing.
class Cut {
 public:
  /// One op of the graph.
  struct Entry {
    Node* node;
    OpKind kind;  ///< `Input` for a computed node, and `Constant` for the immediate operand of a map.
    std::array<OpId, kMaxOperands> operands{kNoOp, kNoOp, kNoOp};
    bool held = false;       ///< Something outside the cut can still see it.
    bool output = false;     ///< It is to be stored.
    bool any_order = false;  ///< Nobody counts on its being stored in row-major order.
    bool donated = false;    ///< An input that nothing else holds, and that may be overwritten.
    /// A view of a view that was held at an earlier flush and is no longer, as `x = x[1:]` makes in a loop.
    bool carried = false;
    bool strided = false;  ///< An input that is described by its strides.
    bool dropped = false;  ///< A call's result whose node is gone. `node` is its twin.
    /// The additions that would recompute it from values that stay in memory.
    std::int32_t recompute_cost = 0;

    bool is_immediate() const { return kind == OpKind::Constant && node->kind == OpKind::Map; }
  };

  /// The roots are pending, on one queue whose lock the caller holds. Changes nothing in the queue.
  void collect(std::span<Node* const> roots, bool fuse);

  const std::vector<Entry>& entries() const { return entries_; }
  /// Of any kind of entry. Some may be `kNoOp`.
  std::span<const OpId> operands_of(OpId id) const;
  /// All of the graph that a plan may rely on.
  std::span<const std::uint32_t> key() const { return {key_.data(), key_size_}; }
  std::span<const std::int64_t> parameters() const { return {parameters_.data(), parameter_count_}; }
  bool has_failed_input() const { return has_failed_input_; }

  Graph graph() const;

 private:
  struct CallEntry {
    OpId id;
    std::vector<OpId> operands;
  };

  void find_ancestors(std::span<Node* const> roots);
  void list_entries();
  void list_call(Node& call);
  OpId add_operand(Node& user, Node* operand);
  void choose_outputs(bool fuse);
  void describe(bool fuse);
  void describe_calls();

  std::vector<Node*> frontier_;
  std::vector<Node*> newest_first_;
  NodeCounts inputs_;
  std::vector<Entry> entries_;
  std::vector<CallEntry> calls_;
  std::vector<std::uint32_t> key_;
  std::vector<std::int64_t> parameters_;
  std::size_t key_size_ = 0;
  std::size_t parameter_count_ = 0;
  bool has_failed_input_ = false;
};

}  // namespace tarry
