#include "tarry/tensor.h"

#include <algorithm>
#include <vector>

#include "graph/fail.h"
#include "runtime/cuda/timeline.h"
#include "streams/queue.h"
#include "streams/record.h"
#include "streams/storage.h"
#include "streams/thread_state.h"

namespace tarry {
namespace {

void eval_nodes(std::span<Node* const> nodes) {
  for (Node* node : nodes) {
    if (node->pending()) node->queue->flush(nodes, FlushCause::Eval);
  }
  for (const Node* node : nodes) {
    if (node->pending()) continue;
    if (node->error) throw Error(*node->error);
    // A replay, an upload or an earlier flush may only have been submitted to a GPU.
    if (node->storage.buffer) cuda::Timeline::finish_writing(*node->storage.buffer);
  }
}

template <class Tensors>
void eval_each(const Tensors& tensors, auto get) {
  constexpr std::size_t kFew = 16;
  std::array<Node*, kFew> few{};
  std::vector<Node*> many(tensors.size() > kFew ? tensors.size() : 0);
  const std::span nodes(many.empty() ? few.data() : many.data(), tensors.size());
  std::ranges::transform(tensors, nodes.begin(), [&](const auto& tensor) {
    return &Handle::node(get(tensor), CallSite("", 0).named("eval"));
  });
  eval_nodes(nodes);
}

}  // namespace

void Handle::throw_undefined(const CallSite& site) {
  fail(site, ErrorKind::Value, "the tensor is undefined: it was default-constructed or moved from");
}

Tensor::Tensor(const Tensor& other) noexcept : node_(Handle::node(other)), tape_(Handle::tape(other)) {
  if (tape_ != nullptr) tape_->retain();
  if (node_ != nullptr) node_->references.fetch_add(1, std::memory_order_relaxed);
}

void Tensor::note_read() const noexcept { Watch::note_read(*this); }

void Tensor::drop() noexcept {
  if (watch_ != nullptr) watch_->end();
  if (node_ == nullptr) return;
  if (tape_ != nullptr) Handle::tape(*this)->release();
  if (node_->references.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
  if (node_->pending()) return node_->queue->discard(*node_);
  delete node_;
}

const Shape& Tensor::shape() const { return Handle::node(*this, CallSite("", 0).named("shape")).shape; }
DType Tensor::dtype() const { return Handle::node(*this, CallSite("", 0).named("dtype")).dtype; }
Device Tensor::device() const { return Handle::node(*this, CallSite("", 0).named("device")).device; }

std::int64_t Tensor::shape(int axis, CallSite site) const {
  site = site.named("shape");
  const Shape& sizes = Handle::node(*this, site).shape;
  if (axis < -sizes.rank() || axis >= sizes.rank()) {
    fail(site, ErrorKind::Index, "axis {} is out of range for shape {}", axis, sizes);
  }
  return sizes[axis < 0 ? axis + sizes.rank() : axis];
}

void Tensor::read_into(std::span<std::byte> destination, DType dtype, CallSite site) const {
  site = site.named("read_into");
  const Node& node = Handle::node(*this, site);
  if (dtype != node.dtype)
    fail(site, ErrorKind::Type, "asked for {}, but the tensor is {}", dtype, node.dtype);
  if (std::ssize(destination) != node.bytes()) {
    fail(site, ErrorKind::Value, "asked for {} of the {} elements of shape {}",
         destination.size() / size_of(dtype), node.shape.elements(), node.shape);
  }
  const Tensor dense = record_dense(*this, site);
  const Storage& storage = storage_of(dense, site);
  if (destination.empty()) return;
  const Queue::Lock lock(*this_thread().queue(node.device));
  lock.executor().acquire(*storage.buffer);
  lock.executor().download(destination, *storage.buffer, storage.offset);
}

Scalar Tensor::item(CallSite site) const {
  site = site.named("item");
  const DType dtype = Handle::node(*this, site).dtype;
  std::uint64_t bits = 0;
  read_into(std::as_writable_bytes(std::span(&bits, 1)).first(size_of(dtype)), dtype, site);
  return Scalar::from_bits(bits, dtype);
}

void eval(std::span<const Tensor* const> tensors) {
  eval_each(tensors, [](const Tensor* tensor) -> const Tensor& { return *tensor; });
}

void eval(std::span<const Tensor> tensors) { eval_each(tensors, std::identity()); }

}  // namespace tarry
