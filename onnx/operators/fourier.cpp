#include "onnx/operators/fourier.h"

#include <bit>
#include <numbers>

#include "onnx/tuning.h"
#include "ops/composing.h"
#include "tarry/products.h"

namespace tarry::onnx {
namespace {

/// The squares of a row's indices must fit int64.
constexpr std::int64_t kLongestRow = std::int64_t{1} << 30;

Complex each_part(const Complex& z, const auto& function) {
  return {function(z.real), z.imaginary.defined() ? function(z.imaginary) : Tensor()};
}

/// `a` times `b`, elementwise or as matrices. One of them may be real.
Complex product(const Complex& a, const Complex& b, const auto& times) {
  if (!a.imaginary.defined()) return {times(a.real, b.real), times(a.real, b.imaginary)};
  if (!b.imaginary.defined()) return {times(a.real, b.real), times(a.imaginary, b.real)};
  return {times(a.real, b.real) - times(a.imaginary, b.imaginary),
          times(a.real, b.imaginary) + times(a.imaginary, b.real)};
}
Complex operator*(const Complex& a, const Complex& b) {
  return product(a, b, [](const Tensor& x, const Tensor& y) { return x * y; });
}
Complex matrix_product(const Complex& a, const Complex& b) {
  return product(a, b, [](const Tensor& x, const Tensor& y) { return matmul(x, y); });
}

Complex reshaped(const Complex& z, const Shape& shape) {
  return each_part(z, [&](const Tensor& part) { return reshape(part, shape); });
}
Complex first_columns(const Complex& z, std::int64_t count) {
  return each_part(
      z, [&](const Tensor& part) { return part.shape(1) == count ? part : range_of(part, 1, 0, count); });
}

/// Powers of the `order`th root of unity. They are reduced as integers, so a large one loses nothing.
Complex roots_of_unity(const Tensor& powers, std::int64_t order, Direction direction) {
  const Tensor reduced = powers % order;
  const double step = 2 * std::numbers::pi * static_cast<int>(direction) / static_cast<double>(order);
  const Tensor angle = astype(reduced, DType::Float64) * step;
  // Zeros are exact. Noise in a real signal's last bin would flip its phase between pi and -pi.
  const Tensor quarters = reduced * 4;
  return {where((quarters == order) | (quarters == 3 * order), 0, cos(angle)),
          where(quarters == 2 * order, 0, sin(angle))};
}

/// The matrix whose element `[j, k]` is the root to the power `j * k`.
Complex root_table(std::int64_t rows, std::int64_t columns, std::int64_t order, Direction direction,
                   Device device) {
  const Tensor powers = add_dims(primitive::iota(rows, device), 0, 1) * primitive::iota(columns, device);
  return roots_of_unity(powers, order, direction);
}

/// The largest factor up to the square root that one matrix can transform. It is 1 if there is none.
std::int64_t radix_of(std::int64_t length) {
  std::int64_t radix = kLongestDirectTransform;
  while (radix * radix > length || length % radix != 0) --radix;
  return radix;
}

/// A step of Cooley and Tukey's algorithm. Each row is seen as a matrix of `radix` rows, whose columns are
/// transformed, twiddled, and then its rows.
Complex by_factoring(const Complex& rows, std::int64_t radix, Direction direction) {
  const std::int64_t count = rows.real.shape(0);
  const std::int64_t length = rows.real.shape(1);
  const std::int64_t rest = length / radix;
  const Device device = rows.real.device();
  const Complex columns_done = matrix_product(root_table(radix, radix, radix, direction, device),
                                              reshaped(rows, {count, radix, rest}));
  const Complex twiddled = columns_done * root_table(radix, rest, length, direction, device);
  const Complex done = fourier_transform(reshaped(twiddled, {count * radix, rest}), rest, direction);
  return each_part(reshaped(done, {count, radix, rest}),
                   [](const Tensor& part) { return flatten(matrix_transpose(part), 1); });
}

/// Bluestein's algorithm, for a length with no small factor. As `2jk` is `j^2 + k^2 - (k - j)^2`, the
/// transform is a convolution with a chirp, and that can be done at any longer length.
Complex by_convolution(const Complex& rows, Direction direction) {
  const std::int64_t length = rows.real.shape(1);
  const auto padded = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(2 * length - 1));
  const auto places = [&](std::int64_t count) {
    return add_dims(primitive::iota(count, rows.real.device()), 1, 0);
  };
  const auto chirp_at = [&](const Tensor& at) { return roots_of_unity(at * at, 2 * length, direction); };
  const Complex chirp = chirp_at(places(length));
  const Complex signal =
      each_part(rows * chirp, [&](const Tensor& part) { return pad(part, {{0, padded - length}}); });
  Complex filter = chirp_at(minimum(places(padded), padded - places(padded)));
  filter.imaginary = -filter.imaginary;

  const Complex spectrum = fourier_transform(signal, padded, Direction::Forward) *
                           fourier_transform(filter, padded, Direction::Forward);
  const Complex convolved = fourier_transform(spectrum, length, Direction::Inverse);
  return each_part(convolved * chirp, [&](const Tensor& part) { return part / padded; });
}

}  // namespace

Complex fourier_transform(const Complex& rows, std::int64_t bins, Direction direction) {
  const std::int64_t length = rows.real.shape(1);
  if (length > kLongestRow) reject(ErrorKind::Value, "a transform of {} values is too long", length);
  if (length <= kLongestDirectTransform)
    return matrix_product(rows, root_table(length, bins, length, direction, rows.real.device()));
  const std::int64_t radix = radix_of(length);
  return first_columns(radix > 1 ? by_factoring(rows, radix, direction) : by_convolution(rows, direction),
                       bins);
}

}  // namespace tarry::onnx
