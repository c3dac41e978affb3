#include "streams/node.h"
#include "streams/thread_state.h"
#include "tarry/aliasing.h"

namespace tarry {
namespace {

/// The operand whose elements an op passes on, if it only passes them on. A scatter along an axis of size 1
/// overwrites everything, which is how the gradient tape copies a view.
const Node* viewed_by(const Node& op) {
  if (is_view(op.kind)) return op.operands[0];
  const bool is_copy = op.kind == OpKind::Scatter && op.scalar == kAssign && op.shape[op.dims.first()] == 1 &&
                       op.operands[2]->shape == op.shape;
  return is_copy ? op.operands[2] : nullptr;
}

/// False if strides cannot say it. It writes the result in place, since a copy would double the cost.
bool place(const Node& view, const Node& source, const Placement& from, Placement& to) {
  if (view.kind == OpKind::Scatter) {
    to = from;
  } else if (view.kind == OpKind::View) {
    to.strides = view.shape;
    to.offset = from.offset + view_layout(from.strides, *view.map, to.strides);
    to.is_row_major = is_dense(view.shape, to.strides);
  } else if (from.is_row_major) {
    to.set_row_major(view.shape);
    to.offset = from.offset;
  } else {
    const auto layout = reshape_layout(source.shape, from.strides, view.shape);
    if (!layout) return false;
    to = {layout->strides, from.offset};
  }
  return true;
}

}  // namespace

ViewTracker::ViewTracker(const Tensor& source, const Placement* placement)
    : slot_(this_thread().view_tracker), outer_(std::exchange(slot_, this)), source_(Handle::node(source)) {
  placement != nullptr ? void(source_placement_ = *placement)
                       : source_placement_.set_row_major(source_->shape);
}

const Placement* ViewTracker::find(const Node* node) const {
  if (node == latest_) return &latest_placement_;
  if (node == source_) return &source_placement_;
  // The pieces of a split are asked for in order, so the search goes on from the last one found.
  for (std::size_t tried = 0; tried < earlier_.size(); ++tried) {
    if (earlier_[last_found_].node == node) return &earlier_[last_found_].placement;
    last_found_ = (last_found_ + 1) % earlier_.size();
  }
  return nullptr;
}

const Placement* ViewTracker::placement_of(const Tensor& view) const {
  const Node* const node = Handle::node(view);
  return node == source_ && node->shape.elements() == 0 ? nullptr : find(node);
}

void ViewTracker::follow(const Node& recorded) {
  if (latest_ != nullptr) earlier_.push_back({std::exchange(latest_, nullptr), latest_placement_});
  const Node* const viewed = viewed_by(recorded);
  const Placement* const from = viewed != nullptr ? find(viewed) : nullptr;
  if (from == nullptr || !place(recorded, *viewed, *from, latest_placement_)) {
    // It may have the address of a view that has died.
    for (Seen& seen : earlier_) seen.node = seen.node == &recorded ? nullptr : seen.node;
    return;
  }
  latest_ = &recorded;
}

void ViewTracker::follow_substitute(const Node& original, const Node& substitute) {
  const Placement* const found = find(&original);
  if (found == nullptr) return;
  const Placement placement = *found;
  if (latest_ != nullptr) earlier_.push_back({latest_, latest_placement_});
  latest_ = &substitute;
  latest_placement_ = placement;
}

bool is_same_version(const Tensor& a, const Tensor& b) {
  return Handle::node(a) == Handle::node(b) && Handle::tape(a) == Handle::tape(b);
}

bool is_parameter(const Tensor& tensor) { return Handle::is_parameter(tensor); }
const void* leaf_identity(const Tensor& tensor) { return Handle::tape(tensor); }

}  // namespace tarry
