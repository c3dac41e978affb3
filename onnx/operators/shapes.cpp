// Operators whose results are known whatever their inputs hold. Shape arithmetic starts from them.

#include <algorithm>

#include "onnx/operators/operator.h"
#include "onnx/tuning.h"
#include "tarry/creation.h"

namespace tarry::onnx {
namespace {

template <class Number>
Datum constant_of(std::span<const Number> values, const Shape& shape, Device device) {
  if (shape.elements() > kMostKnownElements) return from_span(values, shape, device);
  return Datum::small_constant(std::as_bytes(values), shape, dtype_of<Number>, device);
}

Outputs constant(Invocation& node) {
  const Attributes& attributes = node.attributes;
  if (attributes.has("value_int")) {
    const std::int64_t value = attributes.integer("value_int");
    return constant_of(std::span(&value, 1), {}, node.device());
  }
  if (attributes.has("value_float")) {
    const auto value = static_cast<float>(attributes.real("value_float"));
    return constant_of(std::span(&value, 1), {}, node.device());
  }
  if (const auto values = attributes.integers("value_ints"); attributes.has("value_ints"))
    return constant_of(values, {std::ssize(values)}, node.device());
  if (const auto values = attributes.reals("value_floats"); attributes.has("value_floats"))
    return constant_of(values, {std::ssize(values)}, node.device());
  return attributes.tensor(attributes.has("sparse_value") ? "sparse_value" : "value");
}

Outputs shape(Invocation& node) {
  const Shape whole = node.shape(0);
  const auto clamped = [&](const char* name, std::int64_t otherwise) {
    const std::int64_t dim = node.attributes.integer(name, otherwise);
    return static_cast<int>(std::clamp<std::int64_t>(dim < 0 ? dim + whole.rank() : dim, 0, whole.rank()));
  };
  Numbers sizes;
  for (int dim = clamped("start", 0), end = clamped("end", whole.rank()); dim < end; ++dim)
    sizes.bits.push_back(whole[dim]);
  sizes.shape = {std::ssize(sizes.bits)};
  return Datum(std::move(sizes), node.device());
}

Outputs size(Invocation& node) {
  return Datum(Numbers{.bits = {static_cast<std::uint64_t>(node.shape(0).elements())}}, node.device());
}

std::string lacking_constant(const Outline& node) {
  return node.attributes.has("value_string") || node.attributes.has("value_strings") ? "strings" : "";
}

}  // namespace

std::span<const Operator> shapes_operators() {
  static constexpr Operator kRows[] = {
      {.name = "Constant", .run = constant, .lacks = lacking_constant},
      {"Identity", [](Invocation& node) -> Outputs { return node.datum(0); }},
      {"Shape", shape},
      {"Size", size},
  };
  return kRows;
}

}  // namespace tarry::onnx
