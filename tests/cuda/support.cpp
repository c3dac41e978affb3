#include "tests/cuda/support.h"

#include "streams/storage.h"

namespace tarry::testing {

void submit(const Tensor& tensor) { storage_of(tensor, CallSite()); }

CallersStream::CallersStream(int device) : gpu_(cuda::gpu(device)) {
  const cuda::ContextScope scope(gpu_);
  cuda::driver().cuStreamCreate(&handle_, cuda::kNonBlocking);
}

CallersStream::~CallersStream() {
  const cuda::ContextScope scope(gpu_);
  cuda::driver().cuStreamDestroy(handle_);
}

}  // namespace tarry::testing
