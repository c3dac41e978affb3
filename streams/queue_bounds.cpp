#include "streams/queue_bounds.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "streams/tuning.h"
#include "tarry/settings.h"

namespace tarry {
namespace {

std::uint64_t hash_of(const Op& op) {
  const auto fields =
      std::array{static_cast<std::uint8_t>(op.kind), static_cast<std::uint8_t>(op.scalar),
                 static_cast<std::uint8_t>(op.dtype), static_cast<std::uint8_t>(op.shape.rank())};
  const std::uint64_t word = std::bit_cast<std::uint32_t>(fields) + 1;
  return word * word * 0x9E3779B97F4A7C15;
}

}  // namespace

std::optional<QueueBounds::Passed> QueueBounds::after_record(const Node& node, PendingList& pending) {
  for (const Node* operand : node.operands) {
    if (operand != nullptr) count_operand(*operand);
  }
  const QueueLimits limits = queue_limits();
  ops_excused_ = std::min(ops_excused_, pending.size() - 1);
  const std::int64_t ops = pending.size() - ops_excused_;
  return has_enough_ops(node, ops, limits.ops) ? Passed::Ops : weigh(pending, ops, limits.bytes);
}

/// A long loop is cut at the same place in its body each time, so that one plan serves all the pieces.
bool QueueBounds::has_enough_ops(const Node& node, std::int64_t ops, std::int64_t limit) {
  place_ = 2 * place_ + hash_of(node);
  if (place_ != cut_place_) return ops >= limit;
  const std::int64_t period = ops - std::exchange(ops_at_cut_place_, ops);
  return ops + std::max<std::int64_t>(period, 1) > limit;
}

/// Measures the memory that only the queue keeps alive. Most bytes that ops refer to are weights that the
/// user holds anyway, and only a walk over the queue can tell. To keep recording linear, it walks only after
/// a new tensor has come, or when the queue's length is a power of two.
std::optional<QueueBounds::Passed> QueueBounds::weigh(PendingList& pending, std::int64_t ops,
                                                      std::int64_t limit) {
  const double least = static_cast<double>(limit) / kWaitingBytesRatio;
  const bool may_have_grown = std::exchange(has_new_tensor_, false) && bytes_referenced_ >= least &&
                              bytes_new_ >= kBytesPerOpWalked * static_cast<double>(pending.size());
  const bool is_due = bytes_referenced_ > static_cast<double>(limit) && (ops & (ops - 1)) == 0 &&
                      (bytes_unweighed_ >= least || ops >= kLongQueueOps);
  if (!may_have_grown && !is_due) return std::nullopt;
  bytes_unweighed_ = bytes_new_ = 0;
  weighed_generation_ = newest_generation_;
  const PendingList::Kept kept = pending.kept();
  if (kept.bytes > limit) return Passed::Bytes;
  // Is this a loop that piles up terms? All that one flush stored counts as one term, since a backward pass
  // keeps the forward pass's results and is no loop. It takes three terms at least, or four if the total is
  // as large.
  const auto term = static_cast<double>(kept.largest_generation);
  const double enough = std::max({3 * term, 2 * (term + static_cast<double>(kept.result_bytes)), least});
  if (may_have_grown && static_cast<double>(kept.bytes) >= enough) return Passed::Terms;
  return std::nullopt;
}

void QueueBounds::after_results(std::int64_t bytes) {
  count(bytes);
  bytes_new_ += static_cast<double>(bytes);
  has_new_tensor_ = true;
}

void QueueBounds::count(std::int64_t bytes) {
  bytes_referenced_ += static_cast<double>(bytes);
  bytes_unweighed_ += static_cast<double>(bytes);
}

void QueueBounds::after_flush(const PendingList& pending, std::optional<Passed> passed) {
  // After a read all starts afresh, so that each step of a program is cut as the one before was.
  cut_place_ = passed == Passed::Ops ? std::optional(place_) : std::nullopt;
  ops_at_cut_place_ = 0;
  if (!passed) place_ = 0;
  const bool flushed_all = passed && passed != Passed::Terms;
  if (flushed_all) ops_excused_ = pending.size();
  if (flushed_all || pending.size() == 0) bytes_referenced_ = bytes_unweighed_ = bytes_new_ = 0;
}

}  // namespace tarry
