#include "streams/storage.h"

#include <vector>

#include "graph/fail.h"
#include "streams/queue.h"
#include "streams/record.h"
#include "streams/recording.h"
#include "streams/shared_memory.h"
#include "streams/thread_state.h"

namespace tarry {
namespace {

/// A dense tensor whose new buffer `fill` writes, on this thread's stream.
Tensor filled(const Shape& shape, DType dtype, Device device, const CallSite& site, const auto& fill) {
  Storage storage;
  try {
    const Queue::Lock lock(*this_thread().queue(device));
    if (shape.elements() > 0) {
      storage.buffer = lock.executor().allocate(shape.elements() * size_of(dtype));
      fill(lock.executor(), *storage.buffer);
      lock.executor().publish(*storage.buffer);
    }
  } catch (const Error& error) {
    throw error_at(site, error.kind(), error.what());
  }
  return from_storage(std::move(storage), shape, dtype, device, site);
}

Tensor copy_between_gpus(const Tensor& dense, Device device, const CallSite& site) {
  const Storage& source = storage_of(dense, site);
  return filled(dense.shape(), dense.dtype(), device, site, [&](Executor& executor, Buffer& to) {
    executor.acquire(*source.buffer);
    executor.copy(to, *source.buffer, source.offset, Handle::node(dense)->bytes());
  });
}

}  // namespace

Tensor from_storage(Storage storage, const Shape& shape, DType dtype, Device device, const CallSite& site) {
  auto* const node = new Node({.dtype = dtype, .shape = shape, .site = site}, device);
  if (storage.strides.rank() == 0) storage.strides = dense_strides(shape);
  node->dense = is_dense(shape, storage.strides);
  node->storage = shape.elements() > 0 ? std::move(storage) : Storage{{}, 0, storage.strides};
  if (Buffer* const buffer = node->storage.buffer.get(); buffer != nullptr && buffer->origin.bytes == 0)
    buffer->origin = {node->bytes(), Buffer::next_generation()};
  node->state.store(Node::State::Ready, std::memory_order_relaxed);
  Tensor tensor = Handle::adopt(node);
  if (!node->storage.buffer || node->storage.buffer->access != Access::Shared) return tensor;
  node->exposure = Node::Exposure::Direct;
  return sharing_of(*node) == Sharing::Exported ? snapshot(std::move(tensor), site) : tensor;
}

void mark_failed(const Tensor& tensor, std::shared_ptr<const Error> error) {
  Handle::node(tensor)->error = std::move(error);
  Handle::node(tensor)->state = Node::State::Failed;
}

Tensor from_host(std::span<const std::byte> bytes, const Shape& shape, DType dtype, Device device,
                 const CallSite& site) {
  return filled(shape, dtype, device, site,
                [&](Executor& executor, Buffer& to) { executor.upload(to, bytes); });
}

Tensor from_host(const Shape& shape, DType dtype, const CallSite& site,
                 const std::function<void(std::byte*)>& fill) {
  return filled(shape, dtype, Device::cpu(), site, [&](Executor&, Buffer& to) { fill(to.data); });
}

const Storage& storage_of(const Tensor& tensor, const CallSite& site) {
  Node* const node = &Handle::node(tensor, site);
  if (node->pending()) {
    const FlushSite asking(site);
    node->queue->flush({&node, 1}, FlushCause::Read);
  }
  if (node->error) throw Error(*node->error);
  Recording::note_read_back(*node);
  return node->storage;
}

Tensor transfer(const Tensor& tensor, Device device, const CallSite& site) {
  const Node& node = Handle::node(tensor, site);
  if (node.device == Device::cpu()) {
    const Tensor dense = record_dense(tensor, site);
    const std::span bytes(storage_of(dense, site).data(), node.bytes());
    return from_host(bytes, node.shape, node.dtype, device, site);
  }
  if (device.kind == DeviceKind::Cuda) return copy_between_gpus(record_dense(tensor, site), device, site);
  std::vector<std::byte> bytes(node.bytes());
  tensor.read_into(bytes, node.dtype, site);
  return from_host(bytes, node.shape, node.dtype, device, site);
}

}  // namespace tarry
