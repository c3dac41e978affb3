#pragma once

#include <string>
#include <vector>

#include "kernels/cuda/compiler.h"
#include "runtime/cuda/executor.h"
#include "tests/support/harness.h"

// Tests tagged [simulator] use its controls or its second device. The rest also run on a GPU.

namespace tarry::testing {

/// One of the controls in simulator.h, from the driver that is loaded.
#define SIMULATOR(function) reinterpret_cast<decltype(&function)>(cuda::driver().symbol(#function))

/// Submits a tensor's work and does not wait for it.
void submit(const Tensor& tensor);

/// A stream made as a program around Tarry would make it.
class CallersStream {
 public:
  explicit CallersStream(int device = 0);
  ~CallersStream();
  CallersStream(const CallersStream&) = delete;
  CallersStream& operator=(const CallersStream&) = delete;

  cuda::StreamHandle handle() const { return handle_; }

 private:
  const cuda::Gpu& gpu_;
  cuda::StreamHandle handle_ = nullptr;
};

}  // namespace tarry::testing
