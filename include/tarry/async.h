#pragma once

#include <memory>
#include <span>
#include <vector>

#include "tarry/tensor.h"

namespace tarry {

/// Tensors that are being computed while the caller does something else. Dropping it does not wait, and does
/// not stop the work.
///
/// Their stream is busy meanwhile, and a call that records on it waits. Record on another stream to overlap.
class TARRY_API Evaluation {
 public:
  /// Starts the work. With `dense`, it leaves row-major copies of those that are strided.
  explicit Evaluation(std::span<const Tensor> tensors, bool dense = false, CallSite site = CallSite());

  /// True once `wait` has nothing to wait for.
  bool ready() const;
  /// Waits no longer than this, and tells whether it is `ready`.
  bool wait_for(double seconds) const;
  /// Waits, and throws if a tensor has failed. Returns the tensors.
  std::span<const Tensor> wait() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// As `eval`, but it does not wait.
inline Evaluation eval_async(std::span<const Tensor> tensors, CallSite site = CallSite()) {
  return Evaluation(tensors, /*dense=*/false, site);
}
template <std::same_as<Tensor>... Tensors>
Evaluation eval_async(const Tensor& first, const Tensors&... others) {
  const Tensor tensors[] = {first, others...};
  return eval_async(tensors, CallSite("", 0));
}

/// The elements of a tensor, once they are there.
template <Element T>
class FutureVector {
 public:
  FutureVector(const Tensor& tensor, CallSite site)
      : work_({&tensor, 1}, /*dense=*/true, site), site_(site) {}

  bool ready() const { return work_.ready(); }
  std::vector<T> get() const { return work_.wait().front().template to_vector<T>(site_); }

 private:
  Evaluation work_;
  CallSite site_;
};

/// As `Tensor::to_vector`, but only `get` waits.
template <Element T>
FutureVector<T> to_vector_async(const Tensor& tensor, CallSite site = CallSite()) {
  return {tensor, site.named("to_vector_async")};
}

}  // namespace tarry
