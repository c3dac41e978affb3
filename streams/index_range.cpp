#include "streams/index_range.h"

#include <algorithm>
#include <vector>

#include "graph/dtype_traits.h"

namespace tarry {
namespace {

IndexRange hull(std::initializer_list<Wide> values) { return {std::min(values), std::max(values)}; }
IndexRange either(const IndexRange& a, const IndexRange& b) {
  return hull({a.least, a.greatest, b.least, b.greatest});
}
/// Its values say nothing of the integers that it is cast or bitcast to.
bool is_opaque(DType dtype) { return is_float(dtype) || is_storage_only(dtype); }

IndexRange some_of(const IndexRange& range) { return {range.least, range.greatest}; }
IndexRange truth(bool surely, bool surely_not) { return {surely ? 1 : 0, surely_not ? 0 : 1}; }

template <class Element>
IndexRange scan(const std::byte* first, const Shape& shape, const Shape& strides) {
  const auto* row = reinterpret_cast<const Element*>(first);
  Element least = *row;
  Element greatest = *row;
  const int last = shape.rank() - 1;
  Shape index = Shape::filled(shape.rank(), 0);
  for (int carried = 0; carried >= 0;) {
    for (std::int64_t place = 0; place < shape[last]; ++place) {
      least = std::min(least, row[place * strides[last]]);
      greatest = std::max(greatest, row[place * strides[last]]);
    }
    for (carried = last - 1; carried >= 0 && ++index[carried] == shape[carried]; --carried) {
      row -= (shape[carried] - 1) * strides[carried];
      index[carried] = 0;
    }
    if (carried >= 0) row += strides[carried];
  }
  return {least, greatest, /*is_attained=*/true};
}

IndexRange scan(const std::byte* first, const Node& node) {
  Shape shape = node.dense ? Shape{node.shape.elements()} : node.shape;
  const Shape strides = node.dense ? Shape{1} : node.storage.strides;
  for (int dim = 0; dim < shape.rank(); ++dim) shape[dim] = strides[dim] == 0 ? 1 : shape[dim];
  const auto as = [&]<class Signed>(Signed) {
    return is_signed(node.dtype) ? scan<Signed>(first, shape, strides)
                                 : scan<std::make_unsigned_t<Signed>>(first, shape, strides);
  };
  switch (size_of(node.dtype)) {
    case 1: return as(std::int8_t{});
    case 2: return as(std::int16_t{});
    case 4: return as(std::int32_t{});
    default: return as(std::int64_t{});
  }
}

/// Nothing for an op whose range is not worked out here. The result may not fit the op's dtype.
std::optional<IndexRange> of_map(ScalarOp op, std::span<const IndexRange> operands) {
  const IndexRange& a = operands.front();
  const IndexRange& b = operands[std::min<std::size_t>(1, operands.size() - 1)];
  const bool are_apart = a.greatest < b.least || b.greatest < a.least;
  const bool are_one_value = a.least == b.greatest && a.greatest == b.least;
  const bool are_small = std::max({a.greatest, -a.least, b.greatest, -b.least}) < Wide{1} << 63;
  switch (op) {
    case ScalarOp::Cast:
    case ScalarOp::Bitcast: return a;
    case ScalarOp::Negative: return IndexRange{-a.greatest, -a.least};
    case ScalarOp::Add: return IndexRange{a.least + b.least, a.greatest + b.greatest};
    case ScalarOp::Subtract: return IndexRange{a.least - b.greatest, a.greatest - b.least};
    case ScalarOp::Minimum: return IndexRange{std::min(a.least, b.least), std::min(a.greatest, b.greatest)};
    case ScalarOp::Maximum: return IndexRange{std::max(a.least, b.least), std::max(a.greatest, b.greatest)};
    case ScalarOp::Less: return truth(a.greatest < b.least, a.least >= b.greatest);
    case ScalarOp::LessEqual: return truth(a.greatest <= b.least, a.least > b.greatest);
    case ScalarOp::Equal: return truth(are_one_value, are_apart);
    case ScalarOp::NotEqual: return truth(are_apart, are_one_value);
    case ScalarOp::Where: return either(a.greatest == 0 ? operands[2] : b, a.least == 1 ? b : operands[2]);
    case ScalarOp::Multiply:
      if (!are_small) break;
      return hull({a.least * b.least, a.least * b.greatest, a.greatest * b.least, a.greatest * b.greatest});
    case ScalarOp::Divide:
      if (b.least <= 0) break;
      return hull({a.least / b.least, a.least / b.greatest, a.greatest / b.least, a.greatest / b.greatest});
    case ScalarOp::Fmod:
      if (b.least <= 0) break;
      return IndexRange{a.least < 0 ? 1 - b.greatest : 0, b.greatest - 1};
    case ScalarOp::And:
      if (a.least < 0 || b.least < 0) break;
      return IndexRange{0, std::min(a.greatest, b.greatest)};
    case ScalarOp::Or:
    case ScalarOp::Xor:
      if (a.least < 0 || b.least < 0) break;
      return IndexRange{0, a.greatest + b.greatest};
    default: break;
  }
  return std::nullopt;
}

std::optional<IndexRange> by_rule(const Op& op, bool keeps_every_element, std::int64_t terms,
                                  std::span<const IndexRange> operands) {
  const bool selects = op.scalar == ScalarOp::Minimum || op.scalar == ScalarOp::Maximum;
  switch (op.kind) {
    case OpKind::Constant: return IndexRange::of_constant(op.immediate, op.dtype);
    case OpKind::Iota: return IndexRange{0, op.shape.elements() - 1, /*is_attained=*/true};
    case OpKind::Map: return of_map(op.scalar, operands);
    case OpKind::Reshape: return operands[0];
    case OpKind::View: return keeps_every_element ? operands[0] : some_of(operands[0]);
    case OpKind::Gather: return some_of(operands[0]);
    case OpKind::Update: return either(operands[0], operands[1]);
    case OpKind::Reduce:
      if (op.scalar == ScalarOp::Add)
        return IndexRange{operands[0].least * terms, operands[0].greatest * terms};
      return selects ? std::optional(some_of(operands[0])) : std::nullopt;
    default: return std::nullopt;
  }
}

}  // namespace

IndexRange IndexRange::of(DType dtype) {
  // An opaque value is in no range, so that nothing is concluded from one.
  constexpr Wide kBeyondAny = Wide{1} << 65;
  if (is_opaque(dtype)) return {-kBeyondAny, kBeyondAny};
  return {to_wide(lowest(dtype)), to_wide(highest(dtype))};
}

IndexRange IndexRange::of_constant(std::uint64_t bits, DType dtype) {
  if (is_opaque(dtype)) return of(dtype);
  const Wide value = to_wide(Scalar::from_bits(bits, dtype));
  return {value, value, /*is_attained=*/true};
}

IndexRange IndexRange::of_elements(const Node& node, Executor& executor) {
  if (!is_integer(node.dtype) || is_opaque(node.dtype)) return of(node.dtype);
  if (node.device == Device::cpu()) return scan(node.storage.data(), node);
  std::int64_t before = 0;
  std::int64_t after = size_of(node.dtype);
  for (int dim = 0; dim < node.shape.rank(); ++dim) {
    const std::int64_t span = (node.shape[dim] - 1) * node.storage.strides[dim] * size_of(node.dtype);
    (span < 0 ? before : after) += std::abs(span);
  }
  std::vector<std::byte> copy(before + after);
  executor.acquire(*node.storage.buffer);
  executor.download(copy, *node.storage.buffer, node.storage.offset - before);
  return scan(copy.data() + before, node);
}

IndexRange IndexRange::of_result(const Op& op, bool keeps_every_element, std::int64_t terms,
                                 std::span<const IndexRange> operands) {
  const IndexRange all = of(op.dtype);
  const auto found = is_opaque(op.dtype) ? std::nullopt : by_rule(op, keeps_every_element, terms, operands);
  return found && found->least >= all.least && found->greatest <= all.greatest ? *found : all;
}

}  // namespace tarry
