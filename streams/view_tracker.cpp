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

}  // namespace

ViewTracker::ViewTracker(const Tensor& source, const Placement* placement)
    : slot_(this_thread().view_tracker), outer_(std::exchange(slot_, this)), source_(Handle::node(source)) {
  placement != nullptr ? void(source_placement_ = *placement)
                       : source_placement_.set_row_major(source_->shape);
}

ViewTracker::~ViewTracker() { slot_ = outer_; }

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

const Placement* ViewTracker::placement_of(const Tensor& view) const { return find(Handle::node(view)); }

void ViewTracker::follow(const Node& recorded) {
  if (latest_ != nullptr) earlier_.push_back({std::exchange(latest_, nullptr), latest_placement_});
  const Node* const viewed = viewed_by(recorded);
  const Placement* const from = viewed != nullptr ? find(viewed) : nullptr;
  const auto place = [&](const Layout& layout) {
    // One by one: a wide copy of what was just written would wait for those writes.
    latest_placement_.strides = recorded.shape;
    for (int dim = 0; dim < recorded.shape.rank(); ++dim)
      latest_placement_.strides[dim] = layout.strides[dim];
    latest_placement_.offset = from->offset + layout.offset;
    latest_ = &recorded;
  };
  if (from != nullptr && recorded.kind == OpKind::View)
    return place(view_layout(from->strides, *recorded.map, recorded.shape.rank()));
  if (from != nullptr && recorded.kind == OpKind::Scatter) return place({from->strides});
  if (from != nullptr && is_row_major(recorded.operands[0]->shape, *from)) {
    latest_placement_.set_row_major(recorded.shape);
    latest_placement_.offset = from->offset;
    latest_ = &recorded;
  } else if (const auto layout =
                 from != nullptr ? reshape_layout(recorded.operands[0]->shape, from->strides, recorded.shape)
                                 : std::nullopt) {
    place(*layout);
  } else {
    // It may have the address of a view that has died.
    for (Seen& seen : earlier_) seen.node = seen.node == &recorded ? nullptr : seen.node;
  }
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
