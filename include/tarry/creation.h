#pragma once

#include <optional>
#include <span>
#include <vector>

#include "tarry/list.h"
#include "tarry/tensor.h"

// Making and converting tensors. Host data is copied at the call.

namespace tarry {

/// `bytes` holds the elements in row-major order.
TARRY_API Tensor from_bytes(std::span<const std::byte> bytes, const Shape& shape, DType dtype,
                            Device device = default_device(), bool requires_grad = false,
                            CallSite site = CallSite());

template <Element T>
Tensor from_span(std::span<const T> values, const Shape& shape, Device device = default_device(),
                 bool requires_grad = false, CallSite site = CallSite()) {
  return from_bytes(std::as_bytes(values), shape, dtype_of<T>, device, requires_grad,
                    site.named("from_span"));
}

template <Element T>
Tensor from_vector(const std::vector<T>& values, const Shape& shape, Device device = default_device(),
                   bool requires_grad = false, CallSite site = CallSite()) {
  site = site.named("from_vector");
  if constexpr (std::same_as<T, bool>) {
    const std::vector<std::uint8_t> bytes(values.begin(), values.end());
    return from_bytes(std::as_bytes(std::span(bytes)), shape, DType::Bool, device, requires_grad, site);
  } else {
    return from_span<T>(values, shape, device, requires_grad, site);
  }
}

template <Element T>
Tensor from_scalar(T value, Device device = default_device(), bool requires_grad = false,
                   CallSite site = CallSite()) {
  return from_span<T>({&value, 1}, {}, device, requires_grad, site.named("from_scalar"));
}

/// Plain numbers in row-major order. Without a dtype they are bool, int64 or float32, by the widest of them.
TARRY_API Tensor from_numbers(List<Scalar> numbers, const Shape& shape, std::optional<DType> dtype = {},
                              Device device = default_device(), bool requires_grad = false,
                              CallSite site = CallSite());

/// A number, or braced lists of them: `{{1, 2}, {3, 4}}`.
struct Nested {
  template <class T>
    requires std::is_arithmetic_v<T>
  Nested(T value) : number(value) {}
  Nested(std::initializer_list<Nested> list) : items(list) {}

  std::optional<Scalar> number;
  std::vector<Nested> items;
};

/// The shape is inferred, and the dtype as in `from_numbers`. Ragged data is an error.
TARRY_API Tensor asarray(const Nested& data, std::optional<DType> dtype = {},
                         Device device = default_device(), bool requires_grad = false,
                         CallSite site = CallSite());

/// Zeros that `eval` does not store. They take memory when they are written, read or exported.
TARRY_API Tensor empty(const Shape& shape, DType dtype = DType::Float32, Device device = default_device(),
                       CallSite site = CallSite());
TARRY_API Tensor zeros(const Shape& shape, DType dtype = DType::Float32, Device device = default_device(),
                       CallSite site = CallSite());
TARRY_API Tensor ones(const Shape& shape, DType dtype = DType::Float32, Device device = default_device(),
                      CallSite site = CallSite());
TARRY_API Tensor full(const Shape& shape, Scalar value, std::optional<DType> dtype = {},
                      Device device = default_device(), CallSite site = CallSite());

TARRY_API Tensor empty_like(const Tensor& x, std::optional<DType> dtype = {},
                            std::optional<Device> device = {}, CallSite site = CallSite());
TARRY_API Tensor zeros_like(const Tensor& x, std::optional<DType> dtype = {},
                            std::optional<Device> device = {}, CallSite site = CallSite());
TARRY_API Tensor ones_like(const Tensor& x, std::optional<DType> dtype = {},
                           std::optional<Device> device = {}, CallSite site = CallSite());
TARRY_API Tensor full_like(const Tensor& x, Scalar value, std::optional<DType> dtype = {},
                           std::optional<Device> device = {}, CallSite site = CallSite());

/// `start`, `start + step`, ... short of `stop`. With no `stop`, from 0 up to `start`.
TARRY_API Tensor arange(Scalar start, std::optional<Scalar> stop = {}, Scalar step = 1,
                        std::optional<DType> dtype = {}, Device device = default_device(),
                        CallSite site = CallSite());
TARRY_API Tensor linspace(double start, double stop, std::int64_t count, bool endpoint = true,
                          DType dtype = DType::Float32, Device device = default_device(),
                          CallSite site = CallSite());
/// Ones on diagonal `k`, which counts upwards from the main one.
TARRY_API Tensor eye(std::int64_t rows, std::optional<std::int64_t> columns = {}, std::int64_t k = 0,
                     DType dtype = DType::Float32, Device device = default_device(),
                     CallSite site = CallSite());
/// Zeros above diagonal `k` of the last two axes.
TARRY_API Tensor tril(const Tensor& x, std::int64_t k = 0, CallSite site = CallSite());
/// Zeros below diagonal `k` of the last two axes.
TARRY_API Tensor triu(const Tensor& x, std::int64_t k = 0, CallSite site = CallSite());
/// `indexing` is "xy" or "ij".
TARRY_API std::vector<Tensor> meshgrid(List<Tensor> vectors, std::string_view indexing = "xy",
                                       CallSite site = CallSite());
/// Adds a last axis. An index outside `[0, classes)` gives a row of zeros.
TARRY_API Tensor one_hot(const Tensor& indices, std::int64_t classes, DType dtype = DType::Int64,
                         CallSite site = CallSite());

/// Floats saturate on their way to integers, and NaN gives 0. A value that is too large for a float
/// dtype becomes infinity, or where there is none NaN, or where there is neither the largest value.
TARRY_API Tensor astype(const Tensor& x, DType dtype, CallSite site = CallSite());
/// The same bits as another dtype of the same width. Not for bool.
TARRY_API Tensor bitcast(const Tensor& x, DType dtype, CallSite site = CallSite());
/// The values in memory of their own, apart from anything borrowed, exported or larger.
TARRY_API Tensor copy(const Tensor& x, CallSite site = CallSite());
/// `x`, dense and row-major once computed. Free where it already is.
TARRY_API Tensor contiguous(const Tensor& x, CallSite site = CallSite());

}  // namespace tarry
