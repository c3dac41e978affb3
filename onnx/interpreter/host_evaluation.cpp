#include "onnx/interpreter/host_evaluation.h"

#include <algorithm>
#include <forward_list>
#include <map>
#include <optional>

#include "graph/immediate.h"
#include "onnx/interpreter/host_arithmetic.h"
#include "onnx/tuning.h"
#include "runtime/float_mode.h"
#include "streams/queue.h"
#include "streams/thread_state.h"

namespace tarry::onnx {
namespace {

/// Calls `visit` with each index of a shape, in row-major order, while it returns true.
bool for_each_index(const Shape& shape, const auto& visit) {
  Shape index = Shape::filled(shape.rank(), 0);
  for (std::int64_t left = shape.elements(); left > 0; --left) {
    if (!visit(index)) return false;
    for (int dim = shape.rank() - 1; dim >= 0 && ++index[dim] == shape[dim]; --dim) index[dim] = 0;
  }
  return true;
}

/// The row-major place of an element, in a shape that is broadcast to the index's.
std::size_t place_of(const Shape& index, const Shape& shape) {
  std::int64_t place = 0;
  for (int dim = 0; dim < shape.rank(); ++dim)
    place = place * shape[dim] + (shape[dim] == 1 ? 0 : index[dim + index.rank() - shape.rank()]);
  return place;
}

std::size_t place_of(const Shape& index, const Layout& layout) {
  std::int64_t place = layout.offset;
  for (int dim = 0; dim < index.rank(); ++dim) place += index[dim] * layout.strides[dim];
  return place;
}

/// `element` gives the bits at an index, or nothing if it cannot.
std::optional<Numbers> tabulate(const Node& node, const auto& element) {
  Numbers result{node.shape, node.dtype};
  result.bits.reserve(node.shape.elements());
  const bool is_whole = for_each_index(node.shape, [&](const Shape& index) {
    const std::optional<std::uint64_t> bits = element(index);
    if (bits) result.bits.push_back(*bits);
    return bits.has_value();
  });
  return is_whole ? std::optional(std::move(result)) : std::nullopt;
}

std::optional<Numbers> view(const Node& node, const Numbers& source, const Layout& layout) {
  return tabulate(node, [&](const Shape& index) { return source.bits[place_of(index, layout)]; });
}

Numbers update(const IndexMap& map, Numbers base, const Numbers& value) {
  const Layout region = view_layout(dense_strides(base.shape), map, value.shape.rank());
  for_each_index(value.shape, [&](const Shape& index) {
    base.bits[place_of(index, region)] = value.bits[place_of(index, value.shape)];
    return true;
  });
  return base;
}

/// An index out of range is left to a kernel, which reports it.
std::optional<Numbers> gather(const Node& node, const Numbers& source, const Numbers& indices) {
  const int dim = node.dims.first();
  return tabulate(node, [&](Shape index) -> std::optional<std::uint64_t> {
    index[dim] = indices[place_of(index, indices.shape)].to_int64();
    if (index[dim] < 0 && is_signed(indices.dtype)) index[dim] += source.shape[dim];
    if (index[dim] < 0 || index[dim] >= source.shape[dim]) return std::nullopt;
    return source.bits[place_of(index, source.shape)];
  });
}

/// A sum of floats depends on its order, so it is left to a kernel.
std::optional<Numbers> reduce(const Node& node, const Numbers& source) {
  if (is_float(node.dtype)) return std::nullopt;
  Numbers result{node.shape, node.dtype};
  result.bits.assign(node.shape.elements(), identity_of(node.scalar, node.dtype).bits_as(node.dtype));
  const bool is_whole = for_each_index(source.shape, [&](const Shape& index) {
    const std::size_t place = place_of(index, node.shape);
    const Scalar term = source[place_of(index, source.shape)];
    const Scalar operands[] = {result[place], Scalar::from_bits(term.bits_as(node.dtype), node.dtype)};
    const std::optional<std::uint64_t> total = apply_exactly(node.scalar, operands, node.dtype, node.dtype);
    result.bits[place] = total.value_or(0);
    return total.has_value();
  });
  return is_whole ? std::optional(std::move(result)) : std::nullopt;
}

/// A null operand is the node's immediate.
std::optional<Numbers> map(const Node& node, std::span<const Numbers* const> operands) {
  const Numbers* const first = operands[0] != nullptr ? operands[0] : operands[1];
  const DType operand_dtype = node.scalar == ScalarOp::Where ? node.dtype : first->dtype;
  const Scalar immediate = Scalar::from_bits(node.immediate, immediate_dtype(node.scalar, operand_dtype));
  std::vector<Scalar> elements(node.arity, immediate);
  return tabulate(node, [&](const Shape& index) {
    for (int place = 0; place < node.arity; ++place) {
      const Numbers* const operand = operands[place];
      if (operand != nullptr) elements[place] = (*operand)[place_of(index, operand->shape)];
    }
    return apply_exactly(node.scalar, elements, operand_dtype, node.dtype);
  });
}

std::optional<Numbers> evaluate(const Node& node, std::span<const Numbers* const> operands) {
  switch (node.kind) {
    case OpKind::Constant: return tabulate(node, [&](const Shape& /*index*/) { return node.immediate; });
    case OpKind::Iota: return tabulate(node, [&](const Shape& index) { return place_of(index, node.shape); });
    case OpKind::Map: return map(node, operands);
    case OpKind::View:
      return view(node, *operands[0], layout_of_view(node, dense_strides(operands[0]->shape)).value());
    case OpKind::Reshape: return Numbers{node.shape, node.dtype, operands[0]->bits};
    case OpKind::Update: return update(node.map.value(), *operands[0], *operands[1]);
    case OpKind::Gather: return gather(node, *operands[0], *operands[1]);
    case OpKind::Reduce: return reduce(node, *operands[0]);
    default: return std::nullopt;
  }
}

class Evaluator {
 public:
  explicit Evaluator(std::span<const Datum* const> inputs) {
    for (const Datum* const input : inputs) {
      if (input->recorded().defined()) known_.emplace(Handle::node(input->recorded()), input->numbers());
    }
  }

  /// Null if it cannot be worked out. A tensor in memory that is no known input may be different next time.
  const Numbers* value_of(const Node& node) {
    if (const auto found = known_.find(&node); found != known_.end()) return found->second;
    if (node.shape.elements() > kMostKnownElements || --ops_left_ < 0) return nullptr;
    std::optional<Numbers> value = node.pending() ? of_pending(node) : of_view_in_memory(node);
    return value ? known_[&node] = &made_.emplace_front(*std::move(value)) : nullptr;
  }

 private:
  std::optional<Numbers> of_pending(const Node& node) {
    std::array<const Numbers*, kMaxOperands> operands{};
    for (int place = 0; place < kMaxOperands; ++place) {
      if (node.operands[place] == nullptr) continue;
      operands[place] = value_of(*node.operands[place]);
      if (operands[place] == nullptr) return std::nullopt;
    }
    return evaluate(node, operands);
  }

  /// Outside a capture, a view of a stored tensor is no op: it shares the buffer.
  std::optional<Numbers> of_view_in_memory(const Node& node) const {
    if (!node.is(Node::State::Ready)) return std::nullopt;
    for (const auto& [source, numbers] : known_) {
      if (!source->is(Node::State::Ready) || source->storage.buffer.get() != node.storage.buffer.get())
        continue;
      if (numbers == nullptr || !source->dense || source->dtype != node.dtype) continue;
      const Layout layout{node.dense ? dense_strides(node.shape) : node.storage.strides,
                          (node.storage.offset - source->storage.offset) / size_of(node.dtype)};
      return tabulate(node, [&](const Shape& index) {
        const std::size_t place = place_of(index, layout);
        return place < numbers->bits.size() ? std::optional(numbers->bits[place]) : std::nullopt;
      });
    }
    return std::nullopt;
  }

  std::map<const Node*, const Numbers*> known_;  ///< Null for an input that is not.
  std::forward_list<Numbers> made_;
  int ops_left_ = kMostOpsOnHost;
};

}  // namespace

void work_out_on_host(Datum& result, std::span<const Datum* const> inputs) {
  if (!result.is_tensor() || result.numbers() != nullptr) return;
  const Tensor tensor = result.recorded();
  if (tensor.size() > kMostKnownElements || tensor.requires_grad()) return;
  std::optional<Numbers> numbers;
  if (tensor.size() == 0) {
    numbers = Numbers{tensor.shape(), tensor.dtype()};
  } else {
    const Queue::Lock lock(*this_thread().queue(tensor.device()), /*brief=*/true);
    const DefaultFloatMode mode;
    Evaluator evaluator(inputs);
    if (const Numbers* const value = evaluator.value_of(*Handle::node(tensor))) numbers = *value;
  }
  // A kernel that reads several elements computes them again, so that it is the same for any length.
  if (numbers) result = Datum(*std::move(numbers), tensor.device(), tensor.size() == 1 ? Tensor() : tensor);
}

}  // namespace tarry::onnx
