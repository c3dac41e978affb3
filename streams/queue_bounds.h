#pragma once

#include <cstdint>
#include <optional>

#include "streams/pending_list.h"

namespace tarry {

/// Decides when a queue flushes though nobody reads. The queue's lock guards it.
class QueueBounds {
 public:
  enum class Passed : std::uint8_t {
    Ops,
    Bytes,
    /// It keeps many terms alive for a running total, which would take far less memory than they do.
    Terms,
  };

  /// To be called with each op, once it is in the list.
  std::optional<Passed> after_record(const Node& node, PendingList& pending);
  /// `after_record` does this for each of `Node::operands`, which a call's are not among.
  void count_operand(const Node& operand) {
    if (operand.pending() || !operand.storage.buffer) return;
    const auto [bytes, generation] = operand.storage.buffer->origin;
    count(bytes);
    if (generation > weighed_generation_) bytes_new_ += static_cast<double>(bytes);
    has_new_tensor_ |= generation > newest_generation_;
    newest_generation_ = std::max(newest_generation_, generation);
  }
  /// A flush has stored results, which ops that are still pending may now keep alive.
  void after_results(std::int64_t bytes);
  /// After a flush that was asked for, or else one for a bound.
  void after_flush(const PendingList& pending, std::optional<Passed> passed = {});

 private:
  void count(std::int64_t bytes);
  bool has_enough_ops(const Node& node, std::int64_t ops, std::int64_t limit);
  std::optional<Passed> weigh(PendingList& pending, std::int64_t ops, std::int64_t limit);

  /// Pending ops that the last automatic flush left behind, and that so do not count towards the next.
  std::int64_t ops_excused_ = 0;
  /// A rolling hash of the last 64 ops, which identifies a place in a loop's body.
  std::uint64_t place_ = 0;
  /// Where the bound on ops last cut, and how many ops were pending when that place last came round.
  std::optional<std::uint64_t> cut_place_;
  std::int64_t ops_at_cut_place_ = 0;

  /// Bytes of the computed tensors that pending ops have come to refer to: since the queue was last empty or
  /// flushed itself, and since they were last weighed.
  double bytes_referenced_ = 0;
  double bytes_unweighed_ = 0;
  /// Those of the latter that are of tensors newer than any that the last walk saw.
  double bytes_new_ = 0;
  std::uint64_t weighed_generation_ = 0;
  std::uint64_t newest_generation_ = 0;
  /// A tensor was stored since the last op, so what the queue keeps alive now adds to peak memory.
  bool has_new_tensor_ = false;
};

}  // namespace tarry
