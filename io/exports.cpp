#include "io/exports.h"

#include "graph/fail.h"
#include "runtime/cuda/executor.h"
#include "streams/queue.h"
#include "streams/shared_memory.h"
#include "streams/storage.h"
#include "streams/thread_state.h"
#include "tarry/gradients.h"

namespace tarry {
namespace {

/// An export's hold on its buffer.
class Loan {
 public:
  Loan(BufferRef buffer, bool writable) : buffer_(std::move(buffer)), writers_(writable ? 1 : 0) {
    ++buffer_->exports;
    buffer_->writable_exports += writers_;
  }
  ~Loan() {
    buffer_->writable_exports -= writers_;
    --buffer_->exports;
  }
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;

 private:
  BufferRef buffer_;
  int writers_;
};

/// `held` is a copy of the caller's handle, so those two are all the references that there may be.
bool has_its_memory_to_itself(const Tensor& held) {
  const Node& node = *Handle::node(held);
  const Buffer* const buffer = node.storage.buffer.get();
  // All that has shared it since an earlier export is another handle to the exported tensor.
  if (buffer == nullptr || buffer->writable_exports > 0) return true;
  return node.references.load(std::memory_order_acquire) <= 2 && buffer->unique_but_for_exports();
}

}  // namespace

Export::Export(const Tensor& tensor, const CallSite& site) : tensor_(tensor), site_(site) {
  if (tensor_.requires_grad() && grad_enabled()) {
    fail(site, ErrorKind::Value,
         "the tensor requires gradients, and none flows through an export; detach it");
  }
  storage_of(tensor_, site);
}

const Shape& Export::strides() const { return storage_of(tensor_, site_).strides; }

bool Export::is_constant() const {
  const BufferRef& buffer = storage_of(tensor_, site_).buffer;
  return buffer && buffer->access == Access::ReadOnly;
}

bool Export::is_exclusive() const { return has_its_memory_to_itself(tensor_); }

void Export::copy() { tensor_ = copy_now(tensor_, site_); }

ExportedMemory Export::finish(Writes writes, std::optional<void*> cuda_stream) const {
  const Storage& storage = storage_of(tensor_, site_);
  ExportedMemory memory{{storage.data(), tensor_.dtype(), tensor_.shape(), storage.strides, tensor_.device(),
                         /*constant=*/is_constant()}};
  if (!storage.buffer) return memory;

  Buffer& buffer = *storage.buffer;
  Access was_private = Access::Private;
  buffer.access.compare_exchange_strong(was_private, Access::Shared);
  memory.owner = std::make_shared<Loan>(storage.buffer, writes == Writes::Allowed);
  if (writes == Writes::Allowed) Handle::node(tensor_)->exposure = Node::Exposure::Direct;
  if (memory.device == Device::cpu()) return memory;

  const Queue::Lock lock(*this_thread().queue(memory.device));
  cuda::StreamExecutor& executor = cuda::StreamExecutor::of(lock.executor());
  executor.export_buffer(buffer);
  if (cuda_stream) {
    executor.precede(static_cast<cuda::StreamHandle>(*cuda_stream));
  } else {
    executor.synchronize();
  }
  return memory;
}

ExportedMemory export_memory(const Tensor& tensor, CallSite site) {
  Export outgoing(tensor, site.named("export_memory"));
  if (outgoing.is_constant()) return outgoing.finish(Export::Writes::Forbidden);
  if (!outgoing.is_exclusive()) outgoing.copy();
  return outgoing.finish(Export::Writes::Allowed);
}

ExportedMemory export_read_only(const Tensor& tensor, CallSite site) {
  return Export(tensor, site.named("export_read_only")).finish(Export::Writes::Forbidden);
}

Tensor unshared(const Tensor& tensor, CallSite site) {
  site = site.named("unshared");
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the caller's may change during a wait.
  Tensor held = tensor;
  const BufferRef& buffer = storage_of(held, site).buffer;
  return has_its_memory_to_itself(held) || buffer->borrowed ? held : copy_now(held, site);
}

}  // namespace tarry
