#pragma once

#include <memory>
#include <optional>

#include "kernels/backend.h"
#include "runtime/cuda/blas.h"

namespace tarry::cuda {

/// Runs a program's GEMM through cuBLASLt, which takes only plain matrices. An operand that is not
/// one is first written out by a kernel of its own, and so is the epilogue afterwards. An operand that would
/// grow by that, such as quantised weights or the windows of a convolution, is never written out.
class LibraryGemm {
 public:
  LibraryGemm(const Gpu& gpu, const Program& program);
  ~LibraryGemm();

  /// False, with no result written, if this is not a GEMM for the library.
  bool run(Executor& executor, const Launch& launch);

 private:
  class Side;
  const Program& program_;
  std::unique_ptr<Side> left_;
  std::unique_ptr<Side> right_;
  std::unique_ptr<Side> result_;
  BlasCaller blas_;
};

}  // namespace tarry::cuda
