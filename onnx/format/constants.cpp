#include "onnx/format/constants.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <vector>

#include "onnx/format/limits.h"
#include "onnx/format/schema.h"
#include "onnx/format/stored_tensor.h"
#include "onnx/tuning.h"

namespace tarry::onnx {
namespace {

/// Where each of a sparse tensor's `count` values goes, in row-major order.
std::vector<std::int64_t> read_places(const FileUse& file, const std::string& name,
                                      const StoredTensor& indices, const Shape& shape, std::int64_t count) {
  const bool is_flat = indices.shape() == Shape{count};
  if (!indices.is_held() || !is_signed(indices.dtype()) ||
      (!is_flat && indices.shape() != Shape{count, shape.rank()})) {
    file.fail("the indices of sparse tensor {} must be signed integers of shape [{}] or [{}, {}]",
              quote(name), count, count, shape.rank());
  }
  std::vector<std::byte> bytes(indices.bytes());
  indices.read_into(bytes);
  const Numbers numbers = Numbers::from_bytes(bytes, indices.shape(), indices.dtype());

  const Shape bounds = is_flat ? Shape{shape.elements()} : shape;
  std::vector<std::int64_t> places(count);
  std::size_t next = 0;
  for (std::int64_t& place : places) {
    for (const std::int64_t bound : bounds) {
      const std::int64_t index = numbers[next++].to_int64();
      if (index < 0 || index >= bound)
        file.fail("sparse tensor {} has the index {}, which is outside its shape {}", quote(name), index,
                  shape);
      place = place * bound + index;
    }
  }
  return places;
}

}  // namespace

Datum ConstantReader::filled(const Shape& shape, DType dtype,
                             const std::function<void(std::span<std::byte>)>& fill) const {
  if (shape.elements() > kMostKnownElements)
    return source_.filled_tensor(shape, dtype, source_.device(), fill);
  std::vector<std::byte> elements(shape.elements() * size_of(dtype));
  fill(elements);
  return Datum::small_constant(elements, shape, dtype, source_.device());
}

ConstantReader::Named ConstantReader::dense(const Fields& message) {
  const StoredTensor stored(message, source_, external_, lacks_);
  if (!stored.is_held()) return {stored.name(), {}};
  if (stored.shape().elements() > kMostKnownElements) return {stored.name(), stored.tensor()};
  return {stored.name(), filled(stored.shape(), stored.dtype(),
                                [&](std::span<std::byte> elements) { stored.read_into(elements); })};
}

ConstantReader::Named ConstantReader::sparse(Fields field) {
  std::optional<Fields> values_message;
  std::optional<Fields> indices_message;
  std::vector<std::int64_t> dims;
  while (field.next()) {
    switch (SparseTensorField{field.number()}) {
      case SparseTensorField::Values: values_message = field.message(); break;
      case SparseTensorField::Indices: indices_message = field.message(); break;
      case SparseTensorField::Dims: field.append_to(dims); break;
    }
  }
  if (!values_message) source_.fail("a sparse tensor has no values");
  const StoredTensor values(*values_message, source_, external_, lacks_);
  const std::string& name = values.name();
  if (!values.is_held()) return {name, {}};
  const std::optional<Shape> shape = checked_shape(source_, name, dims, values.dtype(), lacks_);
  if (!shape) return {name, {}};
  if (values.shape().rank() != 1)
    source_.fail("the values of sparse tensor {} have shape {}, and must have one axis", quote(name),
                 values.shape());
  std::vector<std::byte> value_bytes(values.bytes());
  values.read_into(value_bytes);

  std::vector<std::int64_t> places;
  if (const std::int64_t count = values.shape()[0]; count > 0) {
    if (!indices_message) source_.fail("sparse tensor {} has no indices", quote(name));
    places =
        read_places(source_, name, StoredTensor(*indices_message, source_, external_, lacks_), *shape, count);
  }

  const std::int64_t width = size_of(values.dtype());
  sparse_excess_ += (shape->elements() - kSparseGrowth * std::ssize(places)) * width;
  if (sparse_excess_ > kSparseAllowance) {
    source_.fail(
        "sparse tensor {} has shape {} and {} values; the limit is {} elements for each value, and {} MiB "
        "more",
        quote(name), *shape, places.size(), kSparseGrowth, kSparseAllowance >> 20);
  }
  return {name, filled(*shape, values.dtype(), [&](std::span<std::byte> elements) {
            std::ranges::fill(elements, std::byte{0});
            for (std::size_t each = 0; each < places.size(); ++each)
              std::memcpy(&elements[places[each] * width], &value_bytes[each * width], width);
          })};
}

}  // namespace tarry::onnx
