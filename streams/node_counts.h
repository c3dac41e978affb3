#pragma once

#include <cstdint>
#include <vector>

#include "streams/node.h"

namespace tarry {

/// Counts the uses of computed nodes during a walk over a queue. Other threads share those nodes, so the
/// counts cannot be kept in them. After the first walks it allocates nothing.
class NodeCounts {
 public:
  struct Entry {
    Node* node = nullptr;
    std::int32_t uses = 0;
    OpId id = kNoOp;
  };

  /// The node's entry, made if it has none. It is valid until the next call.
  Entry& operator[](Node* node) {
    if (2 * entries_.size() >= table_.size()) grow();
    std::int32_t& place = find(node);
    if (place == kEmpty) {
      entries_.push_back({node});
      place = static_cast<std::int32_t>(entries_.size()) - 1;
    }
    return entries_[place];
  }

  const std::vector<Entry>& entries() const { return entries_; }

  void clear() {
    // Newest first, so that no probe is cut short.
    for (; !entries_.empty(); entries_.pop_back()) find(entries_.back().node) = kEmpty;
  }

 private:
  static constexpr std::int32_t kEmpty = -1;

  std::int32_t& find(const Node* node) {
    std::size_t probe = reinterpret_cast<std::uintptr_t>(node) * 0x9E3779B97F4A7C15 >> 32;
    for (;; ++probe) {
      std::int32_t& place = table_[probe & (table_.size() - 1)];
      if (place == kEmpty || entries_[place].node == node) return place;
    }
  }

  void grow() {
    table_.assign(std::max<std::size_t>(64, 2 * table_.size()), kEmpty);
    for (std::int32_t place = 0; place < std::ssize(entries_); ++place) find(entries_[place].node) = place;
  }

  std::vector<Entry> entries_;
  std::vector<std::int32_t> table_;
};

}  // namespace tarry
