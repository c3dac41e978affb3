#pragma once

#include <optional>

#include "tarry/memory.h"

// What `export_memory` and `to_dlpack` are made of.

namespace tarry {

/// A tensor on its way out. It has a handle of its own, so the caller's may change while it waits.
class Export {
 public:
  /// Submits the tensor's work. Throws if its gradient would be cut.
  Export(const Tensor& tensor, const CallSite& site);

  const Shape& strides() const;
  /// Whether its owner has promised that the memory stays as it is.
  bool is_constant() const;
  /// Whether a write to the memory would change no other tensor.
  bool is_exclusive() const;

  /// Goes on with a copy, which is exclusive.
  void copy();

  enum class Writes : bool { Forbidden, Allowed };
  /// The memory is ready for work on `cuda_stream`, or with none for any reader.
  ExportedMemory finish(Writes writes, std::optional<void*> cuda_stream = {}) const;

 private:
  Tensor tensor_;
  CallSite site_;
};

}  // namespace tarry
