#include "tests/ops/support.h"

namespace tarry::testing {
namespace {

using enum ErrorKind;

/// The message must start as given, and end with the line of the call.
#define CHECK_REFUSED(call, kind, message) \
  check_error([&] { call; }, kind, fmt::format("{} (at {}:{})", message, __FILE__, __LINE__))

TEST_CASE("errors name the op, the shapes and the caller's line") {
  Tensor x = zeros({2, 3});
  const Tensor v = zeros({4});
  // clang-format off
  CHECK_REFUSED(x + v, Value, "add: shapes [2, 3] and [4] do not broadcast");
  CHECK_REFUSED(x *= v, Value, "multiply: shapes [2, 3] and [4] do not broadcast");
  CHECK_REFUSED(logaddexp(x, v), Value, "logaddexp: shapes [2, 3] and [4] do not broadcast");
  CHECK_REFUSED(matmul(x, v), Value, "matmul: shapes [2, 3] and [4] cannot be multiplied");
  CHECK_REFUSED(reshape(x, {4, -1}), Value, "reshape: shape [2, 3] cannot become [4, -1]");
  CHECK_REFUSED(concat({x, x.mT()}), Value, "concat: shapes [2, 3] and [3, 2] differ outside axis 0");
  CHECK_REFUSED(sum(x, 2), Index, "sum: axis 2 is out of range for shape [2, 3]");
  CHECK_REFUSED(nn::softmax(x, -3), Index, "softmax: axis -3 is out of range for shape [2, 3]");
  CHECK_REFUSED(x[2], Index, "slice: index 2 is out of range for axis 0 of shape [2, 3]");
  CHECK_REFUSED(slice_assign(x, 0, v), Value, "slice_assign: shape [4] does not broadcast to [3]");
  CHECK_REFUSED(~x, Type, "bitwise_invert: takes integers or bools, not float32");
  CHECK_REFUSED(ones({1}, DType::UInt8) + 256, Value, "add: 256 is out of range for uint8");
  CHECK_REFUSED(exp(Tensor()), Value, "exp: the tensor is undefined: it was default-constructed or moved from");
  CHECK_REFUSED(from_vector<float>({1, 2}, {3}), Value, "from_vector: shape [3] takes 3 values, not 2");
  // clang-format on
}

TEST_CASE("bad arguments are refused") {
  Tensor x = zeros({2, 3});
  Tensor i = zeros({2}, DType::Int64);
  constexpr std::int64_t kHuge = std::int64_t{1} << 40;
  check_error([] { asarray({{1, 2}, {3}}); }, Value, "ragged");
  check_error([] { asarray({{1, 2}, 3}); }, Value, "ragged");
  check_error([] { zeros({2, -1}); }, Value, "negative");
  check_error([] { zeros({kHuge, kHuge}); }, Value, "too many elements");
  check_error([] { zeros({kHuge, 1}) + zeros({kHuge}); }, Value, "too many elements");
  check_error([] { tile(zeros({kHuge}), {kHuge}); }, Value, "too many elements");
  check_error([] { pad(zeros({1}), {{kHuge << 22, kHuge << 22}}); }, Value, "too large");
  check_error([] { arange(0, kInf); }, Value, "arange");
  check_error([] { arange(0, 5, 0); }, Value, "step");
  check_error([] { arange(300, {}, 1, DType::Int8); }, Value, "299 is out of range for int8");
  check_error([] { expand_dims(zeros(Shape::filled(8, 1))); }, Value, "expand_dims: this takes 9 dimensions");
  check_error([&] { i + astype(i, DType::UInt64); }, Type, "add: no dtype holds both");
  check_error([&] { i += 0.5; }, Type, "int64 cannot take a value of float32");
  check_error([&] { i += zeros({2, 2}, DType::Int64); }, Value, "does not broadcast");
  check_error([&] { -(x > 0); }, Type, "not bool");
  check_error([&] { where(x, 1, 2); }, Type, "must be bool");
  check_error([&] { squeeze(x, 0); }, Value, "does not have size 1");
  check_error([&] { permute_dims(x, {0, 0}); }, Value, "twice");
  check_error([&] { split(x, 2, 1); }, Value, "equal sections");
  check_error([&] { concat({}); }, Value, "at least one");
  check_error([&] { unfold(x, 1, 4, 1); }, Value, "does not fit");
  check_error([&] { fold(x, 0, 2, 1); }, Value, "size 3, not 2");
  check_error([&] { repeat(x, i - 1, 0); }, Value, "at least 0");
  check_error([&] { bincount(i - 1); }, Value, "at least 0");
  check_error([&] { sum_to_shape(x, {2}); }, Value, "cannot be summed");
  check_error([&] { max(zeros({0})); }, Value, "empty");
  check_error([&] { topk(x, 4); }, Value, "no top 4");
  check_error([&] { x[{0, 0, 0}]; }, Index, "too many");
  check_error([&] { x[{ellipsis, ellipsis}]; }, Index, "one ellipsis");
  check_error([&] { x[Slice{.step = 0}]; }, Value, "must not be 0");
  check_error([&] { x[x]; }, Index, "integers or bools");
  check_error([&] { x[x.mT() > 0]; }, Index, "mask of shape [3, 2]");
  check_error([&] { take(zeros({0}), i); }, Index, "no index is in range");
  check_error([&] { eval(x[{i, i + 3}]); }, Index, "slice");
  check_error([&] { matmul(zeros({0, 4}), zeros({5, 3})); }, Value, "cannot be multiplied");
  check_error([&] { einsum("ij,ij", {x, x.mT()}); }, Value, "'i' has sizes 2 and 3");
  check_error([&] { einsum("ij->k", {x}); }, Value, "'k' must be in an operand");
  check_error([&] { einsum("i.j", {x}); }, Value, "must be letters");
  check_error([&] { nn::layer_norm(x, zeros({2})); }, Value, "the weight has shape [2]");
  check_error([&] { nn::attention(x, x, x.mT()); }, Value, "do not fit");
  check_error([&] { nn::conv1d(x, zeros({1, 2, 4})); }, Value, "does not fit");
  check_error([&] { nn::cross_entropy(x.mT(), i); }, Value, "targets of shape [3]");
  check_error([&] { nn::dropout(x, 1.5); }, Value, "dropout: 1.5 is no probability");
  check_error([] { random::randint(0, 300, {1}, {DType::UInt8}); }, Value, "out of range");
  check_values(x + 1, {1});
}

}  // namespace
}  // namespace tarry::testing
