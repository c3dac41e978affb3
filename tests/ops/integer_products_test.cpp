// Products of 8-bit integers, whose sums are exact on every instruction set.

#include "tests/ops/support.h"

namespace tarry::testing {
namespace {

Tensor any_bytes(const Shape& shape, DType dtype, std::uint64_t seed) {
  return sample(shape, dtype, {dtype == DType::Int8 ? -128.0 : 0, dtype == DType::Int8 ? 127.0 : 255, seed});
}

/// `op` in int32 against `op` in float64, which holds these sums exactly. A weight is packed at its second
/// use, and only read at its third.
void check_exact(const Tensor& a, const Tensor& b, const auto& op) {
  CAPTURE(a.shape(), a.dtype(), b.shape(), b.dtype());
  const Values expected = values(op(astype(a, DType::Float64), astype(b, DType::Float64)));
  for (int use = 0; use < 3; ++use)
    CHECK((values(op(astype(a, DType::Int32), astype(b, DType::Int32))) == expected));
}

TEST_CASE("matrices of bytes, however they are stored") {
  const DType left = GENERATE(DType::UInt8, DType::Int8);
  const DType right = GENERATE(DType::UInt8, DType::Int8);
  // With a last group of 3 steps, with whole groups in several blocks, and split along K.
  for (const Shape& sides : {Shape{13, 75, 70}, Shape{20, 1600, 67}, Shape{5, 13001, 9}}) {
    const Tensor a = any_bytes({sides[0], sides[1]}, left, 1);
    const Tensor b = any_bytes({sides[1], sides[2]}, right, 2);
    check_exact(a, b, [](const Tensor& x, const Tensor& y) { return matmul(x, y); });
    check_exact(b, a, [](const Tensor& y, const Tensor& x) { return matmul(y.mT(), x.mT()) * 2 + 1; });
  }
}

TEST_CASE("a view of bytes need not start or step by whole groups") {
  const Tensor a = any_bytes({2, 14, 67}, DType::UInt8, 1);
  const Tensor b = any_bytes({2, 33, 64}, DType::Int8, 2);
  check_exact(a, b, [](const Tensor& x, const Tensor& y) { return matmul(slice(x, 2, 3, 67), y.mT()); });
  check_exact(any_bytes({14, 68}, DType::UInt8, 3), b,
              [](const Tensor& x, const Tensor& y) { return matmul(slice(x, 1, 1, 65), y.mT()); });
}

TEST_CASE("the largest bytes do not saturate, and their sums wrap") {
  const auto product = [](std::int64_t k) {
    return matmul(astype(stored(full({7, k}, 255, DType::UInt8)), DType::Int32),
                  astype(stored(full({k, 17}, -128, DType::Int8)), DType::Int32));
  };
  check_values(product(64), {-255 * 128 * 64});
  check_values(product(70000), {0x1p32 - 255.0 * 128 * 70000});
}

TEST_CASE("convolutions of bytes") {
  const std::int64_t channels = GENERATE(3, 8);
  const Tensor image = any_bytes({2, 9, 11, channels}, DType::UInt8, 1);
  const Tensor filters = any_bytes({20, channels, 3, 3}, DType::Int8, 2);
  check_exact(image, filters, [](const Tensor& x, const Tensor& weight) {
    return nn::conv2d(moveaxis(x, -1, 1), weight, {}, {.stride = {2, 1}});
  });
}

}  // namespace
}  // namespace tarry::testing
