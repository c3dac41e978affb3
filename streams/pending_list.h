#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "streams/node.h"
#include "streams/node_counts.h"

namespace tarry {

/// A queue's pending nodes in recording order, and the ways in which a node stops being one.
/// Nothing here recurses, however deep the graph.
class PendingList {
 public:
  std::int64_t size() const { return size_; }

  void append(Node& node) {
    node.sequence = ++recorded_;
    node.older = std::exchange(newest_, &node);
    if (node.older != nullptr) node.older->newer = &node;
    ++size_;
  }

  // Each lets go of the node's operands, and destroys those that only it kept alive.
  void complete(Node& node, Storage storage, bool dense) noexcept;
  void fail(Node& node, std::shared_ptr<const Error> error) noexcept;
  /// For a node whose last reference has gone.
  void discard(Node& node) noexcept;

  /// Makes a chain of views of a computed tensor an alias of its memory, where strides can say it.
  /// Tells whether the node is then no longer pending.
  bool settle_view(Node& node);

  enum class Which : std::uint8_t {
    Held,    ///< Those that something besides the queue refers to.
    Unused,  ///< Those that no pending node refers to.
    /// Those that were held before the newest came, and that depend on memory which only the queue keeps
    /// alive.
    Keepers,
  };
  /// Adds handles to some of the nodes to `handles`, oldest first. Drop them only after unlocking.
  void share(Which which, std::vector<Tensor>& handles);

  /// The memory that only the pending nodes keep alive.
  struct Kept {
    std::int64_t bytes = 0;
    std::int64_t largest_generation = 0;  ///< The most of them that were filled together.
    std::int64_t result_bytes = 0;        ///< Of the `Keepers`, once computed.
  };
  Kept kept();

  /// Dead nodes whose memory goes back to its owner through a callback, which must run with no lock held.
  Node* take_borrowed() { return std::exchange(borrowed_, nullptr); }
  static void destroy_borrowed(Node* nodes) noexcept;

 private:
  void unlink(Node& node) noexcept;
  void release_operands(Node& node) noexcept;
  void destroy(Node* node) noexcept;
  void find_kept_inputs();
  void find_keepers();

  Node* newest_ = nullptr;
  std::int64_t size_ = 0;
  std::uint64_t recorded_ = 0;
  Node* borrowed_ = nullptr;

  // Kept between walks for their memory.
  NodeCounts inputs_;
  std::vector<const Node*> kept_inputs_;  ///< By generation, and then by buffer.
  std::vector<Node*> keepers_;            ///< The newest first.
};

/// The first node up a chain of pending views that is not one.
Node& view_source(Node& node);

/// The layout of a chain of views, given that of its source, where strides can say it.
std::optional<Layout> view_chain_layout(const Node& view, const Shape& source_strides);

}  // namespace tarry
