#include "streams/record.h"

#include "graph/fail.h"
#include "streams/queue.h"
#include "streams/recording.h"
#include "streams/shared_memory.h"
#include "streams/storage.h"
#include "streams/thread_state.h"
#include "tarry/aliasing.h"

namespace tarry {
namespace {

Device common_device(const Op& op, const Operands& operands) {
  const Node* first = nullptr;
  for (int place = 0; place < op.arity; ++place) {
    if (operands[place] == nullptr) continue;
    const Node& node = Handle::node(*operands[place], op.site);
    if (first == nullptr) first = &node;
    if (node.device != first->device) {
      fail(op.site, ErrorKind::Device, "operands are on different devices, {} and {}", first->device,
           node.device);
    }
  }
  if (first == nullptr) internal_error("an op has no tensor among its operands");
  return first->device;
}

template <bool kChecksExposure = true>
Tensor append(const Op& op, const Operands& operands, Device device, const IndexMap* map) {
  ThreadState& thread = this_thread();
  Queue& queue = *thread.queue(device);
  if (op.shape.elements() == 0) return from_storage({}, op.shape, op.dtype, device, op.site);

  auto node = std::make_unique<Node>(op, device);
  node->site.scope = thread.scope;
  if (map != nullptr) node->map = *map;
  node->is_outside_replay = thread.is_outside_replay;
  bool unchecked = is_lookup(op.kind);
  for (int place = 0; place < op.arity; ++place) {
    if (operands[place] == nullptr) continue;
    Node* const operand = node->operands[place] = Handle::node(*operands[place]);
    if (kChecksExposure && is_exposed(*operand)) [[unlikely]]
      return record_exposed(op, operands,
                            [&](const Operands& safe) { return append<false>(op, safe, device, map); });
    if (operand->pending() && operand->queue != &queue) {
      const FlushSite asking(op.site);
      operand->queue->flush({&operand, 1}, FlushCause::OtherStream);
    }
    if (operand->pending()) {
      unchecked |= operand->unchecked.load(std::memory_order_relaxed);
      node->is_outside_replay |= operand->is_outside_replay;
    } else if (operand->is(Node::State::Failed)) {
      unchecked = true;
    } else if (!operand->storage.buffer) {
      internal_error("an operand is empty");
    }
  }
  node->unchecked.store(unchecked, std::memory_order_relaxed);
  if (thread.view_tracker != nullptr) thread.view_tracker->follow(*node);
  Node& recorded = *node;
  Tensor result = Handle::adopt(node.release());
  queue.record(recorded);
  return result;
}

bool will_be_dense(Node& node) {
  if (!node.pending()) return node.dense && !may_hold_odd_bools(node);
  const Queue::Lock lock(*node.queue, /*brief=*/true);
  Node& source = view_source(node);
  if (source.is(Node::State::Failed)) return true;
  // A view that strides cannot say is stored, and so is dense too.
  const auto layout =
      view_chain_layout(node, source.pending() && source.kind != OpKind::Input ? dense_strides(source.shape)
                                                                               : source.storage.strides);
  if (layout && !is_dense(node.shape, layout->strides)) return false;
  if (source.pending()) source.promised_dense = true;
  if (node.pending()) node.promised_dense = true;
  return true;
}

}  // namespace

Tensor record(const Op& op, const Operands& operands) {
  if (op.kind == OpKind::Scatter) {
    const Tensor base = record_dense(*operands[0], op.site);  // It is written in place.
    return append(op, {&base, operands[1], operands[2]}, common_device(op, operands), nullptr);
  }
  return append(op, operands, common_device(op, operands), nullptr);
}

Tensor record(const Op& op, const Operands& operands, const IndexMap& map) {
  return append(op, operands, common_device(op, operands), &map);
}

Tensor record(const Op& op, Device device) { return append(op, {}, device, nullptr); }

bool can_view_in_memory(const Node& node) {
  return node.is(Node::State::Ready) && Recording::in_progress() == 0 &&
         this_thread().view_tracker == nullptr;
}

Tensor record_copy(const Tensor& tensor, const CallSite& site) {
  const Node& node = Handle::node(tensor, site);
  return record({.kind = OpKind::Map, .dtype = node.dtype, .arity = 1, .shape = node.shape, .site = site},
                {&tensor});
}

Tensor record_dense(const Tensor& tensor, const CallSite& site) {
  Node& node = Handle::node(tensor, site);
  return will_be_dense(node) ? Handle::share(&node) : record_copy(tensor, site);
}

}  // namespace tarry
