#include "onnx/operators/invocation.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "io/file.h"
#include "onnx/format/element_types.h"

namespace tarry::onnx {

const AttributeValue* Attributes::find(std::string_view name) const {
  const auto found = std::ranges::find(list_, name, &AttributeMessage::name);
  return found != list_.end() ? &found->value : nullptr;
}

template <class T>
const T* Attributes::get(std::string_view name, const char* kind, bool is_required) const {
  const AttributeValue* const value = find(name);
  if (value == nullptr && is_required) reject(ErrorKind::Value, "it needs the attribute '{}'", name);
  const T* const typed = std::get_if<T>(value);
  if (value != nullptr && typed == nullptr)
    reject(ErrorKind::Type, "its attribute '{}' must be {}", name, kind);
  return typed;
}

std::int64_t Attributes::integer(std::string_view name, std::optional<std::int64_t> otherwise) const {
  const auto* const value = get<std::int64_t>(name, "an integer", !otherwise);
  return value != nullptr ? *value : otherwise.value();
}

double Attributes::real(std::string_view name, std::optional<double> otherwise) const {
  const auto* const value = get<float>(name, "a float", !otherwise);
  return value != nullptr ? *value : otherwise.value();
}

std::string_view Attributes::text(std::string_view name, std::optional<std::string_view> otherwise) const {
  const auto* const value = get<std::string>(name, "a string", !otherwise);
  return value != nullptr ? *value : otherwise.value();
}

int Attributes::choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  const std::string_view given = text(name, *choices.begin());
  const auto* const found = std::ranges::find(choices, given);
  if (found == choices.end()) {
    reject(ErrorKind::Value, "its attribute '{}' is {}, and must be one of {}", name, quote(given),
           fmt::join(choices, ", "));
  }
  return static_cast<int>(found - choices.begin());
}

DType Attributes::dtype(std::string_view name, std::optional<DType> otherwise) const {
  if (otherwise && integer(name, 0) == 0) return *otherwise;
  const std::int64_t element_type = integer(name);
  const std::optional<DType> dtype = dtype_for(element_type);
  if (!dtype) reject(ErrorKind::Type, "Tarry has no tensors of type {}", element_type_name(element_type));
  return *dtype;
}

const Datum& Attributes::tensor(std::string_view name) const {
  return *get<Datum>(name, "a tensor", /*is_required=*/true);
}

std::span<const std::int64_t> Attributes::integers(std::string_view name) const {
  const auto* const list = get<std::vector<std::int64_t>>(name, "a list of integers", /*is_required=*/false);
  return list != nullptr ? *list : std::span<const std::int64_t>();
}

std::span<const float> Attributes::reals(std::string_view name) const {
  const auto* const list = get<std::vector<float>>(name, "a list of floats", /*is_required=*/false);
  return list != nullptr ? *list : std::span<const float>();
}

std::span<const std::string> Attributes::texts(std::string_view name) const {
  const auto* const list = get<std::vector<std::string>>(name, "a list of strings", /*is_required=*/false);
  return list != nullptr ? *list : std::span<const std::string>();
}

const Datum& Invocation::datum(int input) const {
  static const Datum absent;
  return input < input_count() && inputs_[input] != nullptr ? *inputs_[input] : absent;
}

const Datum& Invocation::tensor_datum(int input) const {
  const Datum& given = datum(input);
  if (given.is_absent()) reject(ErrorKind::Value, "its input {} is missing", input);
  if (!given.is_tensor()) reject(ErrorKind::Type, "its input {} is a sequence, and must be a tensor", input);
  return given;
}

Tensor Invocation::tensor(int input) const { return tensor_datum(input).tensor(); }

std::vector<Tensor> Invocation::tensors() const {
  std::vector<Tensor> all;
  all.reserve(input_count());
  for (int input = 0; input < input_count(); ++input) all.push_back(tensor(input));
  return all;
}

const Data& Invocation::sequence(int input) const {
  if (!datum(input).is_sequence()) reject(ErrorKind::Type, "its input {} must be a sequence", input);
  return datum(input).elements();
}

const Numbers& Invocation::numbers(int input) {
  const Numbers* const known = tensor_datum(input).numbers();
  return known != nullptr ? *known : read_back(input);
}

std::vector<std::int64_t> Invocation::integers(int input) {
  const Numbers& given = numbers(input);
  std::vector<std::int64_t> values(given.bits.size());
  for (std::size_t place = 0; place < values.size(); ++place) values[place] = given[place].to_int64();
  return values;
}

std::vector<double> Invocation::reals(int input) {
  const Numbers& given = numbers(input);
  std::vector<double> values(given.bits.size());
  for (std::size_t place = 0; place < values.size(); ++place) values[place] = given[place].to_double();
  return values;
}

Scalar Invocation::number(int input) {
  if (const Shape& shape = tensor_datum(input).shape(); shape.elements() != 1)
    reject(ErrorKind::Value, "its input {} has the shape {}, and must be one number", input, shape);
  return numbers(input)[0];
}

std::vector<std::int64_t> Invocation::integers(int input, std::string_view attribute) {
  if (has(input)) return integers(input);
  const std::span<const std::int64_t> list = attributes.integers(attribute);
  return {list.begin(), list.end()};
}

std::optional<Scalar> Invocation::known_number(int input) const {
  const Numbers* const known = datum(input).numbers();
  return known != nullptr && known->bits.size() == 1 ? std::optional((*known)[0]) : std::nullopt;
}

}  // namespace tarry::onnx
