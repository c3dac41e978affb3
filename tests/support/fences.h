#pragma once

#include "tarry/tensor.h"

// Memory between pages that fault when they are touched. Sanitizers cannot see into generated code, and these
// can. Buffers lie against the page before them and the page after them by turns.

namespace tarry::testing {

/// While it lives, the buffers of main memory are fenced, and start out full of junk.
class FencedMemory {
 public:
  FencedMemory();
  FencedMemory(const FencedMemory&) = delete;
  FencedMemory& operator=(const FencedMemory&) = delete;
  ~FencedMemory();
};

/// A read-only copy that lies against a fence to the byte, where a pooled buffer has some slack. A tensor
/// that is not in main memory is returned as it is.
Tensor fenced(const Tensor& tensor, bool at_end);

}  // namespace tarry::testing
