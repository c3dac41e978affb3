#include "streams/storage.h"

#include <vector>

#include "graph/fail.h"
#include "streams/queue.h"
#include "streams/record.h"
#include "streams/thread_state.h"

namespace tarry {

Tensor from_storage(Storage storage, const Shape& shape, DType dtype, Device device, const CallSite& site) {
  auto* const node = new Node({.dtype = dtype, .shape = shape, .site = site}, device);
  if (storage.strides.rank() == 0) storage.strides = dense_strides(shape);
  node->dense = is_dense(shape, storage.strides);
  node->storage = shape.elements() > 0 ? std::move(storage) : Storage{{}, 0, storage.strides};
  node->state.store(Node::State::Ready, std::memory_order_relaxed);
  return Handle::adopt(node);
}

Tensor from_host(std::span<const std::byte> bytes, const Shape& shape, DType dtype, Device device,
                 const CallSite& site) {
  Storage storage;
  try {
    const Queue::Lock lock(*this_thread().queue(device));
    if (!bytes.empty()) {
      storage.buffer = lock.executor().allocate(std::ssize(bytes));
      lock.executor().upload(*storage.buffer, bytes);
      lock.executor().publish(*storage.buffer);
    }
  } catch (const Error& error) {
    throw error_at(site, error.kind(), error.what());
  }
  return from_storage(std::move(storage), shape, dtype, device, site);
}

const Storage& storage_of(const Tensor& tensor, const CallSite& site) {
  Node* const node = &Handle::node(tensor, site);
  if (node->pending()) node->queue->flush({&node, 1}, FlushCause::Read);
  if (node->error) throw Error(*node->error);
  return node->storage;
}

Tensor transfer(const Tensor& tensor, Device device, const CallSite& site) {
  const Node& node = Handle::node(tensor, site);
  if (node.device == Device::cpu()) {
    const Tensor dense = record_dense(tensor, site);
    const std::span bytes(storage_of(dense, site).data(), node.bytes());
    return from_host(bytes, node.shape, node.dtype, device, site);
  }
  std::vector<std::byte> bytes(node.bytes());
  tensor.read_into(bytes, node.dtype, site);
  return from_host(bytes, node.shape, node.dtype, device, site);
}

}  // namespace tarry
