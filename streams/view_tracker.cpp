#include "streams/node.h"
#include "streams/thread_state.h"
#include "tarry/aliasing.h"

namespace tarry {

ViewTracker::ViewTracker(const Tensor& source, const Placement* placement)
    : slot_(this_thread().view_tracker),
      outer_(std::exchange(slot_, this)),
      source_{Handle::node(source),
              placement != nullptr ? *placement : Placement{dense_strides(source.shape())}} {}

ViewTracker::~ViewTracker() { slot_ = outer_; }

const Placement* ViewTracker::find(const Node* node) const {
  if (node == latest_.node) return &latest_.placement;
  if (node == source_.node) return &source_.placement;
  // The pieces of a split are asked for in order, so the search goes on from the last one found.
  for (std::size_t tried = 0; tried < earlier_.size(); ++tried) {
    if (earlier_[last_found_].node == node) return &earlier_[last_found_].placement;
    last_found_ = (last_found_ + 1) % earlier_.size();
  }
  return nullptr;
}

const Placement* ViewTracker::placement_of(const Tensor& view) const { return find(Handle::node(view)); }

void ViewTracker::follow(const Node& recorded) {
  const Placement* const from = is_view(recorded.kind) ? find(recorded.operands[0]) : nullptr;
  const std::optional<Layout> layout =
      from != nullptr ? layout_of_view(recorded, from->strides) : std::nullopt;
  if (layout) {
    const std::int64_t offset = from->offset + layout->offset;
    if (latest_.node != nullptr) earlier_.push_back(latest_);
    latest_ = {&recorded, {layout->strides, offset}};
    return;
  }
  // It may have the address of a view that has died.
  if (latest_.node == &recorded) latest_.node = nullptr;
  for (Seen& seen : earlier_) seen.node = seen.node == &recorded ? nullptr : seen.node;
}

bool is_same_version(const Tensor& a, const Tensor& b) {
  return Handle::node(a) == Handle::node(b) && Handle::tape(a) == Handle::tape(b);
}

std::int64_t count_uses(const Tensor& tensor) { return Handle::node(tensor)->references; }
bool is_parameter(const Tensor& tensor) { return Handle::is_parameter(tensor); }
const void* leaf_identity(const Tensor& tensor) { return Handle::tape(tensor); }

}  // namespace tarry
