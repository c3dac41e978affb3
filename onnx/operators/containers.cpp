// Sequences and optionals. They live on the host, so only a split or a join records anything.

#include <algorithm>

#include "onnx/operators/operator.h"
#include "ops/composing.h"

namespace tarry::onnx {
namespace {

/// A known scalar.
Datum known(Scalar value, DType dtype, const Invocation& node) {
  return {Numbers{.dtype = dtype, .bits = {value.bits_as(dtype)}}, node.device()};
}

/// The position that an input gives, which counts from the back if it is negative, and is at most `last`.
std::int64_t position_in(Invocation& node, int input, std::int64_t last) {
  const std::int64_t length = std::ssize(node.sequence(0));
  require_integer(node.tensor(input), "the position");
  const std::int64_t position = node.number(input).to_int64();
  if (position < -length || position > last)
    reject(ErrorKind::Index, "position {} is out of range for a sequence of {} tensors", position, length);
  return position < 0 ? position + length : position;
}

/// An input that is to join `elements`.
const Datum& new_element(const Invocation& node, int input, const Data& elements) {
  const DType dtype = node.tensor(input).dtype();
  if (!elements.empty() && elements[0].dtype() != dtype)
    reject(ErrorKind::Type, "a sequence of {} cannot hold a tensor of {}", elements[0].dtype(), dtype);
  return node.datum(input);
}

Outputs sequence_at(Invocation& node) {
  const Data& elements = node.sequence(0);
  return elements[position_in(node, 1, std::ssize(elements) - 1)];
}

Outputs sequence_construct(Invocation& node) {
  Data elements;
  for (int input = 0; input < node.input_count(); ++input)
    elements.push_back(new_element(node, input, elements));
  return Datum::sequence_of(std::move(elements));
}

Outputs sequence_erase(Invocation& node) {
  Data elements = node.sequence(0);
  if (elements.empty()) reject(ErrorKind::Index, "the sequence is empty");
  const std::int64_t last = std::ssize(elements) - 1;
  elements.erase(elements.begin() + (node.has(1) ? position_in(node, 1, last) : last));
  return Datum::sequence_of(std::move(elements));
}

Outputs sequence_insert(Invocation& node) {
  Data elements = node.sequence(0);
  const std::int64_t end = std::ssize(elements);
  elements.insert(elements.begin() + (node.has(2) ? position_in(node, 2, end) : end),
                  new_element(node, 1, elements));
  return Datum::sequence_of(std::move(elements));
}

/// Parts of one size, and then what is left.
std::vector<Tensor> split_by_size(const Tensor& x, int dim, std::int64_t size) {
  require_at_least(size, 1, "the size of a part");
  const std::int64_t rest = x.shape()[dim] % size;
  const std::int64_t whole = x.shape()[dim] - rest;
  std::vector<Tensor> parts;
  if (whole > 0) parts = split(range_of(x, dim, 0, whole), whole / size, dim);
  if (rest > 0) parts.push_back(range_of(x, dim, whole, rest));
  return parts;
}

std::vector<Tensor> split_by_sizes(const Tensor& x, int dim, const std::vector<std::int64_t>& sizes) {
  std::int64_t total = 0;
  for (const std::int64_t size : sizes) {
    require_at_least(size, 0, "the size of a part");
    total = add_sizes(total, size);
  }
  if (total != x.shape()[dim])
    reject(ErrorKind::Value, "the parts add up to {}, and axis {} has the size {}", total, dim,
           x.shape()[dim]);
  std::vector<Tensor> parts;
  for (std::int64_t start = 0; const std::int64_t size : sizes)
    parts.push_back(range_of(x, dim, std::exchange(start, start + size), size));
  return parts;
}

Outputs split_to_sequence(Invocation& node) {
  const Tensor x = node.tensor(0);
  const int dim = dim_of(node.attributes.integer("axis", 0), x.shape());
  std::vector<Tensor> parts;
  if (!node.has(1)) {
    parts = node.attributes.flag("keepdims", true) ? split_by_size(x, dim, 1) : unstack(x, dim);
  } else if (node.tensor(1).ndim() == 0) {
    parts = split_by_size(x, dim, node.number(1).to_int64());
  } else {
    parts = split_by_sizes(x, dim, node.integers(1));
  }
  return Datum::sequence_of({parts.begin(), parts.end()});
}

Outputs concat_from_sequence(Invocation& node) {
  std::vector<Tensor> parts;
  for (const Datum& element : node.sequence(0)) parts.push_back(element.tensor());
  if (parts.empty()) reject(ErrorKind::Value, "the sequence is empty");
  const bool adds_axis = node.attributes.flag("new_axis");
  const int dim = dim_of(node.attributes.integer("axis"), parts[0].shape(), adds_axis ? 1 : 0);
  return adds_axis ? stack(parts, dim) : concat(parts, dim);
}

Outputs optional_get_element(Invocation& node) {
  if (!node.has(0)) reject(ErrorKind::Value, "the optional has no element");
  return node.datum(0);
}

}  // namespace

std::span<const Operator> containers_operators() {
  static constexpr Operator kRows[] = {
      {"ConcatFromSequence", concat_from_sequence},
      {"Optional", [](Invocation& node) -> Outputs { return node.datum(0); }},
      {"OptionalGetElement", optional_get_element},
      {"OptionalHasElement",
       [](Invocation& node) -> Outputs { return known(node.has(0), DType::Bool, node); }},
      {"SequenceAt", sequence_at},
      {"SequenceConstruct", sequence_construct},
      {"SequenceEmpty", [](Invocation& /*node*/) -> Outputs { return Datum::sequence_of({}); }},
      {"SequenceErase", sequence_erase},
      {"SequenceInsert", sequence_insert},
      {"SequenceLength",
       [](Invocation& node) -> Outputs { return known(std::ssize(node.sequence(0)), DType::Int64, node); }},
      {"SplitToSequence", split_to_sequence},
  };
  return kRows;
}

}  // namespace tarry::onnx
