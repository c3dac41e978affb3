#include "tarry/creation.h"

#include <cmath>
#include <cstring>

#include "graph/wide_integer.h"
#include "ops/composing.h"
#include "ops/storage_only.h"
#include "runtime/float_mode.h"
#include "streams/record.h"
#include "streams/storage.h"
#include "tarry/memory.h"

namespace tarry {
namespace {

void require_count(std::size_t count, const Shape& shape) {
  check_shape(shape);
  if (std::cmp_not_equal(count, shape.elements())) {
    reject(ErrorKind::Value, "shape {} takes {} values, not {}", shape, shape.elements(), count);
  }
}

void append_numbers(const Nested& data, const Shape& shape, int dim, std::vector<Scalar>& numbers) {
  const bool fits =
      dim == shape.rank() ? data.number.has_value() : !data.number && std::ssize(data.items) == shape[dim];
  if (!fits)
    reject(ErrorKind::Value, "the data is ragged at depth {}: it starts out with shape {}", dim, shape);
  if (data.number) numbers.push_back(*data.number);
  for (const Nested& item : data.items) append_numbers(item, shape, dim + 1, numbers);
}

std::int64_t checked_count(double count) {
  if (!(count < 0x1p62)) reject(ErrorKind::Value, "the range has {} elements", count);
  return count > 0 ? static_cast<std::int64_t>(count) : 0;
}

/// Exact at any magnitude. The arithmetic wraps, which the last cast undoes.
Tensor integer_range(Wide start, Wide stop, Wide step, DType dtype, Device device) {
  const Wide steps = std::max<Wide>(0, (stop - start + step - (step > 0 ? 1 : -1)) / step);
  checked_count(static_cast<double>(steps));
  const Wide last = start + (steps - 1) * step;
  for (const Wide end : {start, last}) {
    if (steps > 0) bits_in(from_wide(end), dtype);
  }
  const Tensor values =
      primitive::iota(static_cast<std::int64_t>(steps), device) * static_cast<std::int64_t>(step) +
      static_cast<std::int64_t>(start);
  return astype(std::max(start, last) >> 63 > 0 ? astype(values, DType::UInt64) : values, dtype);
}

Tensor float_range(double start, double step, std::int64_t count, Device device) {
  return astype(primitive::iota(count, device), DType::Float64) * step + start;
}

Tensor blank(Tensor zeros) {
  Handle::node(zeros)->is_blank = true;
  return zeros;
}

/// For each row of the last two axes, the column that diagonal `k` has there.
Tensor column_of_diagonal(const Tensor& x, std::int64_t k) {
  require_min_rank(x, 2);
  return positions(x, x.ndim() - 2) + std::clamp(k, -x.shape(-2), x.shape(-1));
}

}  // namespace

Tensor from_bytes(std::span<const std::byte> bytes, const Shape& shape, DType dtype, Device device,
                  bool requires_grad, CallSite site) {
  const Call call(site, "from_bytes");
  if (bytes.size() % size_of(dtype) != 0)
    reject(ErrorKind::Value, "{} bytes are no whole number of {}", bytes.size(), dtype);
  require_count(bytes.size() / size_of(dtype), shape);
  // Kernels count on a bool being 0 or 1.
  if (dtype == DType::Bool &&
      std::ranges::any_of(bytes, [](std::byte byte) { return byte > std::byte{1}; })) {
    return from_bytes(bytes, shape, DType::UInt8, device, requires_grad) != 0;
  }
  Tensor x = from_host(bytes, shape, dtype, device, Call::site());
  x.set_requires_grad(requires_grad);
  return x;
}

Tensor from_numbers(List<Scalar> numbers, const Shape& shape, std::optional<DType> dtype, Device device,
                    bool requires_grad, CallSite site) {
  const Call call(site, "from_numbers");
  if (!dtype) {
    dtype = numbers.empty() ? DType::Float32 : DType::Bool;
    for (const Scalar number : numbers) dtype = std::max(*dtype, number.dtype());
  }
  const std::size_t width = size_of(*dtype);
  // Each number is written as 8 bytes. If the dtype is narrower, the next number overwrites the excess.
  std::vector<std::byte> bytes(numbers.size() * width + sizeof(std::uint64_t));
  for (std::size_t place = 0; place < numbers.size(); ++place) {
    const std::uint64_t bits = bits_in(numbers[place], *dtype);
    std::memcpy(&bytes[place * width], &bits, sizeof(bits));
  }
  return from_bytes(std::span(bytes).first(numbers.size() * width), shape, *dtype, device, requires_grad);
}

Tensor asarray(const Nested& data, std::optional<DType> dtype, Device device, bool requires_grad,
               CallSite site) {
  const Call call(site, "asarray");
  Shape shape;
  for (const Nested* level = &data; !level->number; level = level->items.data()) {
    check_rank(shape.rank() + 1);
    shape.push_back(std::ssize(level->items));
    if (level->items.empty()) break;
  }
  std::vector<Scalar> numbers;
  append_numbers(data, shape, 0, numbers);
  return from_numbers(numbers, shape, dtype, device, requires_grad);
}

Tensor full(const Shape& shape, Scalar value, std::optional<DType> dtype, Device device, CallSite site) {
  const Call call(site, "full");
  return primitive::constant(shape, value, dtype.value_or(value.dtype()), device);
}
Tensor empty(const Shape& shape, DType dtype, Device device, CallSite site) {
  return blank(full(shape, 0, dtype, device, site.named("empty")));
}
Tensor zeros(const Shape& shape, DType dtype, Device device, CallSite site) {
  return full(shape, 0, dtype, device, site.named("zeros"));
}
Tensor ones(const Shape& shape, DType dtype, Device device, CallSite site) {
  return full(shape, 1, dtype, device, site.named("ones"));
}

Tensor full_like(const Tensor& x, Scalar value, std::optional<DType> dtype, std::optional<Device> device,
                 CallSite site) {
  const Call call(site, "full_like", x);
  return primitive::constant(x.shape(), value, dtype.value_or(x.dtype()), device.value_or(x.device()));
}
Tensor empty_like(const Tensor& x, std::optional<DType> dtype, std::optional<Device> device, CallSite site) {
  return blank(full_like(x, 0, dtype, device, site.named("empty_like")));
}
Tensor zeros_like(const Tensor& x, std::optional<DType> dtype, std::optional<Device> device, CallSite site) {
  return full_like(x, 0, dtype, device, site.named("zeros_like"));
}
Tensor ones_like(const Tensor& x, std::optional<DType> dtype, std::optional<Device> device, CallSite site) {
  return full_like(x, 1, dtype, device, site.named("ones_like"));
}

Tensor arange(Scalar start, std::optional<Scalar> stop, Scalar step, std::optional<DType> dtype,
              Device device, CallSite site) {
  const Call call(site, "arange");
  const DefaultFloatMode mode;
  const Scalar first = stop ? start : Scalar(0);
  const Scalar end = stop.value_or(start);
  if (step.to_double() == 0) reject(ErrorKind::Value, "the step must not be 0");
  if (!is_float(first.dtype()) && !is_float(end.dtype()) && !is_float(step.dtype())) {
    return integer_range(to_wide(first), to_wide(end), to_wide(step), dtype.value_or(DType::Int64), device);
  }
  const std::int64_t count =
      checked_count(std::ceil((end.to_double() - first.to_double()) / step.to_double()));
  return astype(float_range(first.to_double(), step.to_double(), count, device),
                dtype.value_or(DType::Float32));
}

Tensor linspace(double start, double stop, std::int64_t count, bool endpoint, DType dtype, Device device,
                CallSite site) {
  const Call call(site, "linspace");
  const DefaultFloatMode mode;
  require_at_least(count, 0, "the count");
  const std::int64_t steps = std::max<std::int64_t>(1, endpoint ? count - 1 : count);
  // Each half is counted from its own end, so both ends are exact and no distance overflows.
  const double half_step = (stop / 2 - start / 2) / static_cast<double>(steps);
  const Tensor index = astype(primitive::iota(count, device), DType::Float64);
  const Tensor values =
      where(index * 2 <= steps, start + index * half_step * 2, stop - (steps - index) * half_step * 2);
  return astype(values, dtype);
}

Tensor eye(std::int64_t rows, std::optional<std::int64_t> columns, std::int64_t k, DType dtype, Device device,
           CallSite site) {
  const Call call(site, "eye");
  const Tensor x = zeros({rows, columns.value_or(rows)}, dtype, device);
  return where(column_of_diagonal(x, k) == positions(x, 1), true, x);
}

Tensor tril(const Tensor& x, std::int64_t k, CallSite site) {
  const Call call(site, "tril", x);
  const Tensor last = column_of_diagonal(x, k);
  return where(positions(x, x.ndim() - 1) <= last, x, false);
}

Tensor triu(const Tensor& x, std::int64_t k, CallSite site) {
  const Call call(site, "triu", x);
  const Tensor first = column_of_diagonal(x, k);
  return where(positions(x, x.ndim() - 1) >= first, x, false);
}

std::vector<Tensor> meshgrid(List<Tensor> vectors, std::string_view indexing, CallSite site) {
  const Call call(site, "meshgrid", vectors);
  if (indexing != "xy" && indexing != "ij")
    reject(ErrorKind::Value, "indexing must be xy or ij, not {}", indexing);
  check_rank(std::ssize(vectors));
  const int rank = static_cast<int>(vectors.size());
  std::vector<Tensor> lines;
  for (int place = 0; place < rank; ++place) {
    require_rank(vectors[place], 1, "each tensor");
    const int dim = indexing == "xy" && rank > 1 && place < 2 ? 1 - place : place;
    lines.push_back(add_dims(vectors[place], dim, rank - 1 - dim));
  }
  return broadcast_arrays(lines);
}

Tensor one_hot(const Tensor& indices, std::int64_t classes, DType dtype, CallSite site) {
  const Call call(site, "one_hot", indices);
  require_integer(indices, "the indices");
  return astype(add_dims(astype(indices, DType::Int64), 0, 1) == primitive::iota(classes, indices.device()),
                dtype);
}

Tensor astype(const Tensor& x, DType dtype, CallSite site) {
  const Call call(site, "astype", x);
  require_known(dtype);
  if (x.dtype() != dtype && (is_storage_only(x.dtype()) || is_storage_only(dtype)))
    return convert_storage_only(x, dtype);
  return primitive::cast(x, dtype);
}

Tensor bitcast(const Tensor& x, DType dtype, CallSite site) {
  const Call call(site, "bitcast", x);
  if (size_of(x.dtype()) != size_of(dtype) || x.dtype() == DType::Bool || dtype == DType::Bool) {
    reject(ErrorKind::Type, "{} cannot be read as {}", x.dtype(), dtype);
  }
  if (x.dtype() == dtype) return detach(x);
  if (const Node* const node = Handle::node(x); can_view_in_memory(*node))
    return from_storage(node->storage, x.shape(), dtype, x.device(), Call::site());
  return primitive::map(ScalarOp::Bitcast, x, dtype);
}

Tensor copy(const Tensor& x, CallSite site) {
  const Call call(site, "copy", x);
  return with_gradient(snapshot(record_copy(x, Call::site()), Call::site()), {&x}, pass_gradient);
}

Tensor contiguous(const Tensor& x, CallSite site) {
  const Call call(site, "contiguous", x);
  return with_gradient(record_dense(x, Call::site()), {&x}, pass_gradient);
}

}  // namespace tarry
