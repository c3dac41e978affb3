#include "streams/shared_memory.h"

#include "runtime/cuda/timeline.h"
#include "streams/queue.h"
#include "streams/recording.h"
#include "streams/storage.h"
#include "streams/thread_state.h"
#include "tarry/aliasing.h"

namespace tarry {
namespace {

using Exposure = Node::Exposure;

/// Null unless the node is ready, and its memory is or was borrowed or exported.
const Buffer* shared_buffer(const Node& node) {
  const Buffer* const buffer = is_exposed(node) && !node.pending() ? node.storage.buffer.get() : nullptr;
  return buffer != nullptr && buffer->access == Access::Shared ? buffer : nullptr;
}

Exposure present_exposure(const Node& node) {
  if (node.pending()) return node.exposure;
  return sharing_of(node) != Sharing::None ? Exposure::Direct : Exposure::None;
}

/// It waits for the device too, since another library's write is not ordered with our streams. A failure is
/// left for a read to report.
void compute_now(const Tensor& tensor, const CallSite& site) {
  Node* const node = Handle::node(tensor);
  const FlushSite asking(site);
  if (node->pending()) node->queue->flush({&node, 1}, FlushCause::Eval);
  if (!node->pending() && node->storage.buffer) cuda::Timeline::finish_writing(*node->storage.buffer);
}

bool is_copy(const Op& op, const Node& operand) {
  return op.kind == OpKind::Map && op.scalar == ScalarOp::Cast && op.dtype == operand.dtype;
}

Tensor with_plain_bools(const Node& node, const CallSite& site) {
  const Tensor bytes = from_storage(node.storage, node.shape, DType::UInt8, node.device, site);
  return record({OpKind::Map, ScalarOp::NotEqual, DType::Bool, 2, {}, /*immediate=*/0, node.shape, site},
                {&bytes});
}

/// A view of the substitute still aliases the original, for a binding whose views do.
Tensor in_place_of(const Node& original, Tensor substitute) {
  if (ViewTracker* const tracker = this_thread().view_tracker)
    tracker->follow_substitute(original, *Handle::node(substitute));
  return substitute;
}

}  // namespace

Sharing sharing_of(const Node& node) {
  if (node.pending()) return node.exposure == Exposure::Direct ? Sharing::Borrowed : Sharing::None;
  const Buffer* const buffer = shared_buffer(node);
  if (buffer == nullptr) return Sharing::None;
  if (buffer->writable_exports > 0) return Sharing::Exported;
  return buffer->borrowed ? Sharing::Borrowed : Sharing::None;
}

bool may_hold_odd_bools(const Node& node) {
  return node.dtype == DType::Bool && shared_buffer(node) != nullptr;
}

Tensor record_exposed(const Op& op, Operands operands, const std::function<Tensor(const Operands&)>& append) {
  // A captured function's ops all run within the call, so no write can come between them.
  if (Recording::in_progress() != 0) return append(operands);
  std::array<Tensor, kMaxOperands> substitutes;
  Exposure exposure = Exposure::None;
  bool reads_an_export = false;
  for (int place = 0; place < op.arity; ++place) {
    const Tensor*& operand = operands[place];
    if (operand == nullptr) continue;
    const Node& node = *Handle::node(*operand);
    if (may_hold_odd_bools(node)) {
      operand = &(substitutes[place] = in_place_of(node, with_plain_bools(node, op.site)));
    } else if (sharing_of(node) == Sharing::Exported) {
      // A slice takes a snapshot of its own elements alone, or a loop over rows would be quadratic.
      const bool is_slice = op.kind == OpKind::View && op.shape.elements() < node.shape.elements();
      reads_an_export = is_slice || is_copy(op, node);
      if (!reads_an_export) operand = &(substitutes[place] = in_place_of(node, copy_now(*operand, op.site)));
    }
    exposure = std::max(exposure, present_exposure(*Handle::node(*operand)));
  }

  Tensor result = append(operands);
  Handle::node(result)->exposure = is_view(op.kind) ? exposure : std::min(exposure, Exposure::Indirect);
  if (!reads_an_export) return result;
  compute_now(result, op.site);
  return is_view(op.kind) ? in_place_of(*Handle::node(result), copy_now(result, op.site)) : result;
}

Exposure shield_operands(std::span<Tensor> operands, const CallSite& site) {
  Exposure exposure = Exposure::None;
  for (Tensor& operand : operands) {
    if (!is_exposed(*Handle::node(operand)) || Recording::in_progress() != 0) continue;
    if (sharing_of(*Handle::node(operand)) == Sharing::Exported) operand = copy_now(operand, site);
    exposure = std::max(exposure, present_exposure(*Handle::node(operand)));
  }
  return std::min(exposure, Exposure::Indirect);
}

Tensor copy_now(const Tensor& tensor, const CallSite& site) {
  Tensor copy = record_copy(tensor, site);
  compute_now(copy, site);
  Handle::set_tape(copy, Handle::tape(tensor));
  return copy;
}

Sharing sharing(const Tensor& tensor) {
  const Node* const node = Handle::node(tensor);
  return node != nullptr && is_exposed(*node) ? sharing_of(*node) : Sharing::None;
}

Tensor snapshot(Tensor tensor, CallSite site) {
  site = site.named("snapshot");
  const Exposure exposure = present_exposure(Handle::node(tensor, site));
  if (exposure == Exposure::None || Recording::in_progress() != 0) return tensor;
  if (exposure == Exposure::Direct) return copy_now(tensor, site);
  compute_now(tensor, site);
  return tensor;
}

}  // namespace tarry
