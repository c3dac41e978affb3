// Matrix products. These run twice: with cuBLASLt, and with it turned off.

#include <tarry/tarry.h>

#include "runtime/cuda/blas.h"
#include "tests/cuda/simulator/simulator.h"
#include "tests/cuda/support.h"

namespace tarry::testing {
namespace {

Tensor transposed(const Shape& shape, DType dtype = DType::Float32) {
  Shape stored = shape;
  std::swap(stored[shape.rank() - 1], stored[shape.rank() - 2]);
  return matrix_transpose(sample(stored, dtype));
}

TEST_CASE("tiles are right at their edges, for either operand transposed", "[products]") {
  for (const auto& [rows, depth, columns] :
       {std::array{16, 2, 16}, {64, 16, 64}, {65, 17, 63}, {3, 530, 130}}) {
    INFO(rows << " x " << depth << " x " << columns);
    check_against_oracle([&] { return matmul(sample({rows, depth}), sample({depth, columns})); });
    check_against_oracle([&] { return matmul(transposed({rows, depth}), transposed({depth, columns})); });
  }
  check_against_oracle(
      [] { return matmul(sample({2, 20, 33}, DType::Float64), transposed({2, 33, 70}, DType::Float64)); });
}

TEST_CASE("prologues and epilogues are inside the tiled kernel", "[products]") {
  const Tensor x = sample({2, 30, 20}, DType::BFloat16);
  const Tensor weight = sample({20, 40}, DType::BFloat16);
  const Tensor bias = sample({40}, DType::BFloat16);
  const auto layer = [&] { return nn::relu(matmul(x * 0.5, weight) + bias); };
  check_against_oracle(layer);
  CHECK(kernels_for(layer()) == 1);
}

TEST_CASE("large tiles are right", "[products]") {
  // The operands are of two dtypes, which keeps cuBLASLt out of it.
  const Tensor left = sample({34, 130, 18}, DType::Float32, {.whole = true});
  const Tensor right = sample({34, 18, 129}, DType::Float16, {.whole = true});
  const Values found = values(matmul(left, right));
  CHECK(found == values(sum(expand_dims(left, -1) * expand_dims(right, 1), 2)));
}

struct Large {
  const char* name;
  Tensor (*build)();
  int library_calls;
  int kernels;  ///< With the library.
};

const std::vector<Large> kLarge = {
    {"plain", [] { return matmul(sample({90, 100}), sample({100, 120})); }, 1, 1},
    {"both transposed", [] { return matmul(transposed({90, 100}), transposed({100, 120})); }, 1, 1},
    {"result transposed",
     [] { return contiguous(matrix_transpose(matmul(sample({90, 100}), transposed({100, 120})))); }, 1, 1},
    {"float64", [] { return matmul(sample({90, 100}, DType::Float64), sample({100, 120}, DType::Float64)); },
     1, 1},
    {"float16",
     [] { return matmul(sample({90, 100}, DType::Float16), transposed({100, 120}, DType::Float16)); }, 1, 1},
    {"batched", [] { return matmul(sample({3, 70, 71}), transposed({3, 71, 72})); }, 1, 1},
    {"unaligned", [] { return matmul(sample({91, 103})[{Slice{1}, Slice{3}}], sample({100, 120})); }, 1, 1},
    {"epilogue", [] { return nn::relu(matmul(sample({2, 45, 100}), sample({100, 120})) + sample({120})); }, 1,
     2},
    {"prologue",
     [] { return matmul(sample({90, 100}, DType::BFloat16) * 3, sample({100, 120}, DType::BFloat16)); }, 1,
     2},
    {"flipped", [] { return matmul(sample({90, 100}), flip(sample({100, 120}), 0)); }, 1, 2},
    {"heads", [] { return matmul(swap_axes(sample({2, 60, 3, 50}), 1, 2), sample({2, 3, 50, 60})); }, 1, 2},
    {"narrow weights",
     [] { return matmul(sample({90, 100}), astype(sample({100, 120}, DType::Int8), DType::Float32)); }, 0, 1},
    {"convolution", [] { return nn::conv2d(sample({1, 8, 26, 26}), sample({32, 8, 3, 3})); }, 0, 1},
};

TEST_CASE("large products agree with the oracle", "[products]") {
  for (const Large& product : kLarge) {
    INFO(product.name);
    check_against_oracle(product.build);
    CHECK(kernels_for(product.build()) == (cuda::has_blas() ? product.kernels : 1));
  }
}

TEST_CASE("large products go to cuBLASLt, unless an operand would have to grow", "[products][simulator]") {
  for (const Large& product : kLarge) {
    INFO(product.name);
    CHECK(calls_during("cublasLtMatmul", [&] { eval(product.build()); }) ==
          (cuda::has_blas() ? product.library_calls : 0));
    CHECK(calls_during("cublasLtMatmulAlgoGetHeuristic", [&] { eval(product.build()); }) == 0);
  }
}

TEST_CASE("a product that cuBLASLt declines runs in tiles", "[simulator]") {
  SIMULATOR(simulator_fail_next)("cublasLtMatmulAlgoGetHeuristic", cuda::kBlasNotSupported);
  const Tensor left = sample({101, 102});
  const Tensor right = sample({102, 103});
  const Tensor residual = sample({101, 103});
  const auto layer = [&] { return residual - matmul(left, right); };
  Tensor declined;
  CHECK(calls_during("cublasLtMatmul", [&] { eval(declined = layer()); }) == 0);
  check_values(declined, values(residual - sum(expand_dims(left, -1) * right, 1)), 1e-3);
}

}  // namespace
}  // namespace tarry::testing
