#include "streams/surroundings.h"

#include <algorithm>
#include <unordered_map>

#include "streams/storage.h"

namespace tarry {
namespace {

bool is_among(const Tensor* handle, std::span<const Tensor> tensors) {
  return !std::less()(handle, tensors.data()) && std::less()(handle, tensors.data() + tensors.size());
}

bool has_strides(const Node& node, const Shape& strides) {
  return node.dense ? strides.rank() == 0 : node.storage.strides == strides;
}

}  // namespace

Watch::Reads::Reads(const Queue& queue) : queue_(queue) {
  current_ = this;
  ++listeners_;
}

void Watch::Reads::stop() noexcept {
  if (current_ != this) return;
  current_ = nullptr;
  --listeners_;
}

void Watch::Reads::note(const Tensor& handle) noexcept {
  Node* const node = Handle::node_unnoted(handle);
  if (node != nullptr && node->pending() && node->queue == &queue_) return;
  try {
    Ref watch = of(handle);
    if (!seen_.insert(watch.get()).second) return;
    handles.push_back(
        {std::move(watch), node != nullptr ? Handle::share(node) : Tensor(), Handle::tape(handle)});
  } catch (const std::bad_alloc&) {
    is_complete = false;
  }
}

std::string Surroundings::adopt(Watch::Reads& reads, const Trace& trace, std::span<const Tensor> placeholders,
                                Caller& caller) {
  std::vector<Tensor>& values = caller.outside;
  for (std::size_t place = placeholders.size(); place < trace.inputs.size(); ++place)
    values.push_back(*trace.inputs[place]);
  if (!reads.is_complete) return "memory ran out while it was recorded";
  const std::unordered_set<const Tensor*> callers(trace.inputs.begin(), trace.inputs.end());
  followed_.resize(values.size());
  for (auto& [watch, value, tape] : reads.handles) {
    const Tensor* const handle = watch->handle();
    if (handle == nullptr || callers.contains(handle) || is_among(handle, placeholders) ||
        is_among(handle, caller.arguments) || is_among(handle, trace.results))
      continue;
    if (Handle::node(*handle) != Handle::node(value) || Handle::tape(*handle) != tape)
      return "it writes a tensor outside itself";
    values.push_back(*handle);
    followed_.push_back({std::move(watch)});
  }

  std::unordered_map<const Node*, std::size_t> first_places;
  for (std::size_t place = 0; place < placeholders.size() + values.size(); ++place) {
    const Node* const node =
        Handle::node(place < placeholders.size() ? placeholders[place] : caller.input(place));
    if (node == nullptr) continue;
    if (reads.read_back.contains(node)) return "it reads back a tensor from outside itself";
    if (const auto [first, is_new] = first_places.try_emplace(node, place); !is_new)
      twins_.emplace_back(first->second, place);
    if (place < placeholders.size()) continue;
    Followed& followed = followed_[place - placeholders.size()];
    followed = {std::move(followed.watch),
                /*defined=*/true,
                caller.input(place).requires_grad(),
                node->dtype,
                node->device,
                node->shape};
  }
  return {};
}

void Surroundings::rely_on_layout(std::size_t place, const Node& node) {
  followed_[place].strides = node.dense ? Shape() : node.storage.strides;
}

bool Surroundings::Followed::fits(const Tensor& value) const {
  const Node* const node = Handle::node(value);
  if (node == nullptr || !defined) return node == nullptr && !defined;
  return node->dtype == dtype && node->device == device && node->shape == shape &&
         value.requires_grad() == requires_grad;
}

bool Surroundings::gather(Caller& caller) const {
  if (followed_.empty() && twins_.empty()) return true;
  std::vector<Tensor>& values = caller.outside;
  values.reserve(followed_.size());
  std::vector<Tensor> uncomputed;
  for (std::size_t place = 0; const Followed& followed : followed_) {
    if (followed.watch) {
      const Tensor* const handle = followed.watch->handle();
      if (handle == nullptr) return false;
      values.push_back(*handle);
    }
    const Tensor& value = values[place++];
    if (!followed.fits(value)) return false;
    if (followed.strides && !Handle::node(value)->is(Node::State::Ready)) uncomputed.push_back(value);
  }
  for (const auto& [first, second] : twins_) {
    if (Handle::node(caller.input(first)) != Handle::node(caller.input(second))) return false;
  }
  if (!uncomputed.empty()) store_inputs(uncomputed);
  for (std::size_t place = 0; place < followed_.size(); ++place) {
    const auto& strides = followed_[place].strides;
    if (strides && !has_strides(*Handle::node(values[place]), *strides)) return false;
  }
  return true;
}

void store_inputs(std::span<const Tensor> tensors) {
  eval(tensors);
  for (const Tensor& tensor : tensors)
    storage_of(tensor, CallSite("", 0).named("capture"));  // Blank ones too.
}

}  // namespace tarry
