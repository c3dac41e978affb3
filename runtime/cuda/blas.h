#pragma once

#include <cstdint>
#include <memory>

#include "runtime/cuda/executor.h"
#include "tarry/dtype.h"

// Matrix products by cuBLASLt, which is optional.

namespace tarry::cuda {

/// Loads cuBLASLt on first use. False if there is none, or if `TARRY_CUBLASLT` is "off".
bool has_blas();

/// A batch of matrices in device memory. Strides count elements.
struct Matrices {
  Address address;
  DType dtype;
  std::int64_t row_stride;
  std::int64_t column_stride;
  std::int64_t batch_stride;
  friend bool operator==(const Matrices&, const Matrices&) = default;
};

/// Whether the matrices are row-major or column-major, with lines that neither overlap nor run backwards.
bool has_blas_layout(const Matrices& matrices, std::int64_t rows, std::int64_t columns);

/// `result` [rows, columns] = `left` [rows, depth] times `right` [depth, columns], summed in at least 32
/// bits.
struct BlasGemm {
  std::int64_t batches;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  Matrices left;
  Matrices right;
  Matrices result;
  friend bool operator==(const BlasGemm&, const BlasGemm&) = default;
};

/// Runs one step's products. It keeps the algorithm that cuBLASLt chose for the last of them.
class BlasCaller {
 public:
  BlasCaller();
  ~BlasCaller();

  /// False, with nothing done, if cuBLASLt cannot take these strides or dtypes.
  bool run(StreamExecutor& executor, const BlasGemm& gemm);

 private:
  class Choice;
  BlasGemm chosen_for_{};
  std::unique_ptr<Choice> choice_;
};

}  // namespace tarry::cuda
