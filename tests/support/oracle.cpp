#include "tests/support/oracle.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <unordered_map>

#include "graph/immediate.h"
#include "kernels/extern_function.h"
#include "streams/queue.h"
#include "streams/thread_state.h"
#include "tarry/format.h"

namespace tarry::testing {
namespace {

using Index = Shape;
using Fails = Expected::Fails;

/// Calls `visit` on each index into `shape`, in row-major order.
void for_each_index(const Shape& shape, const auto& visit) {
  Index index = Shape::filled(shape.rank(), 0);
  for (std::int64_t left = shape.elements(); left > 0; --left) {
    visit(index);
    for (int dim = shape.rank() - 1; dim >= 0 && ++index[dim] == shape[dim]; --dim) index[dim] = 0;
  }
}

/// The element at `index`, which may be of a shape that `array` broadcasts to.
auto& at(auto& array, const Index& index) {
  const int skipped = index.rank() - array.shape.rank();
  std::int64_t position = 0;
  for (int dim = 0; dim < array.shape.rank(); ++dim) {
    if (array.shape[dim] == 1) continue;
    if (index[skipped + dim] < 0 || index[skipped + dim] >= array.shape[dim])
      throw std::logic_error("an op was recorded that reaches outside its tensor");
    position = position * array.shape[dim] + index[skipped + dim];
  }
  return array.elements[position];
}

Index mapped(const IndexMap& map, const Index& index, int source_rank) {
  Index source(std::span(map.start).first(source_rank));
  for (int dim = 0; dim < index.rank(); ++dim) {
    if (map.along[dim] != IndexMap::kBroadcast) source[map.along[dim]] += map.step[dim] * index[dim];
  }
  return source;
}

std::uint64_t load(const std::byte* element, DType dtype) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, element, size_of(dtype));
  return bits;
}

Expected converted(Expected array, DType dtype) {
  for (Outcome& element : array.elements) element = convert(element, array.dtype, dtype);
  array.dtype = dtype;
  return array;
}

Expected read_stored(const Node& node) {
  Expected result{node.shape, node.dtype};
  if (node.error) result.fails = Fails::Yes;
  if (!node.storage.buffer) return result;

  const Shape strides = node.storage.strides;
  std::int64_t first = 0;
  std::int64_t last = 0;
  for (int dim = 0; dim < strides.rank(); ++dim)
    (strides[dim] < 0 ? first : last) += strides[dim] * (node.shape[dim] - 1);
  const int width = size_of(node.dtype);
  std::vector<std::byte> memory((last - first + 1) * width);
  const Queue::Lock lock(*this_thread().queue(node.device));
  lock.executor().acquire(*node.storage.buffer);
  lock.executor().download(memory, *node.storage.buffer, node.storage.offset + first * width);
  for_each_index(node.shape, [&](const Index& index) {
    std::int64_t position = -first;
    for (int dim = 0; dim < strides.rank(); ++dim) position += strides[dim] * index[dim];
    result.elements.push_back(Outcome::exactly(load(&memory[position * width], node.dtype), node.dtype));
  });
  return result;
}

/// A `Result` is computed from the operands of its call. Any other node is given back.
const Node* call_of(const Node* node) { return node->kind == OpKind::Result ? node->operands[0] : node; }

/// Interprets one op.
class Interpreter {
 public:
  /// A null operand stands for the op's immediate.
  Interpreter(const Node& op, std::vector<const Expected*> operands)
      : op_(op), operands_(std::move(operands)), result_{op.shape, op.dtype} {}

  Expected run() && {
    for (const Expected* operand : operands_) {
      if (operand == nullptr) continue;
      result_.reordered |= operand->reordered;
      result_.fails = std::max(result_.fails, operand->fails);
    }
    // These may leave out the elements with the bad indices, and a fused kernel then never looks those up.
    if (has_index_map(op_.kind) || op_.kind == OpKind::Gather)
      result_.fails = std::min(result_.fails, Fails::Perhaps);
    if (result_.fails == Fails::No) dispatch();
    return std::move(result_);
  }

 private:
  const Expected& operand(int place) const { return *operands_[place]; }

  void generate(const auto& element_at) {
    result_.elements.reserve(op_.shape.elements());
    for_each_index(op_.shape, [&](const Index& index) { result_.elements.push_back(element_at(index)); });
  }

  void dispatch() {
    switch (op_.kind) {
      case OpKind::Constant:
        return generate([&](const Index&) { return Outcome::exactly(op_.immediate, op_.dtype); });
      case OpKind::Iota:
        return generate([&](const Index&) { return Outcome::exactly(result_.elements.size(), op_.dtype); });
      case OpKind::Map: return map();
      case OpKind::View:
        return generate([&](const Index& index) {
          return at(operand(0), mapped(*op_.map, index, operand(0).shape.rank()));
        });
      case OpKind::Reshape:
        return generate([&](const Index&) { return operand(0).elements[result_.elements.size()]; });
      case OpKind::Update: return update();
      case OpKind::Gather: return gather();
      case OpKind::Scatter: return scatter();
      case OpKind::Reduce:
      case OpKind::Contract: return reduce();
      case OpKind::Scan: return scan();
      case OpKind::Call:
      case OpKind::Result: return call();
      case OpKind::Input: return;
    }
  }

  void map() {
    const Expected* const typed = operands_.front() != nullptr ? operands_.front() : operands_.back();
    const DType given = op_.scalar == ScalarOp::Where ? op_.dtype : typed->dtype;
    const DType from =
        std::ranges::count(operands_, nullptr) > 0 ? immediate_dtype(op_.scalar, given) : given;
    std::vector values(operands_.size(), Outcome::exactly(op_.immediate, from));
    generate([&](const Index& index) {
      for (int place = 0; place < op_.arity; ++place) {
        if (operands_[place] != nullptr) values[place] = convert(at(operand(place), index), given, from);
      }
      return apply(op_.scalar, values, from, op_.dtype);
    });
  }

  void update() {
    result_.elements = operand(0).elements;
    for_each_index(operand(1).shape, [&](const Index& index) {
      at(result_, mapped(*op_.map, index, op_.shape.rank())) = at(operand(1), index);
    });
  }

  /// `index`, with the element of the indices that it selects put along the op's dimension.
  std::optional<Index> indirect(Index index) {
    const int dim = op_.dims.first();
    const Outcome& chosen = at(operand(1), index);
    const auto bound = static_cast<double>(operand(0).shape[dim]);
    if (chosen.exact() && chosen.low >= -bound && chosen.low < bound) {
      index[dim] = static_cast<std::int64_t>(chosen.low < 0 ? chosen.low + bound : chosen.low);
      return index;
    }
    result_.fails = std::max(result_.fails, chosen.exact() ? Fails::Yes : Fails::Perhaps);
    return std::nullopt;
  }

  void gather() {
    generate([&](const Index& index) {
      const auto source = indirect(index);
      return source ? at(operand(0), *source) : Outcome();
    });
  }

  Shape broadcast_from(int first_operand) const {
    Shape shape = operand(first_operand).shape;
    for (int dim = 0; dim < shape.rank(); ++dim)
      shape[dim] = std::max(shape[dim], operands_.back()->shape[dim]);
    return shape;
  }

  void scatter() {
    result_.elements = operand(0).elements;
    Shape writes = op_.shape;
    writes[op_.dims.first()] = broadcast_from(1)[op_.dims.first()];
    for_each_index(writes, [&](const Index& index) {
      const auto target = indirect(index);
      if (!target) return;
      Outcome& element = at(result_, *target);
      const Outcome& value = at(operand(2), index);
      element =
          op_.scalar == kAssign ? value : apply(op_.scalar, std::array{element, value}, op_.dtype, op_.dtype);
    });
  }

  Outcome result_of(const Fold& fold) {
    const Outcome value = fold.result();
    result_.reordered |= !value.exact();
    return value;
  }

  void reduce() {
    const bool contracts = op_.kind == OpKind::Contract;
    const Expected a = converted(operand(0), op_.dtype);
    const Expected b = contracts ? converted(operand(1), op_.dtype) : Expected{};
    std::vector folds(op_.shape.elements(), Fold(contracts ? ScalarOp::Add : op_.scalar, op_.dtype));
    result_.elements.resize(folds.size());
    for_each_index(broadcast_from(0), [&](const Index& index) {
      Fold& fold = folds[&at(result_, index) - result_.elements.data()];
      contracts ? fold.add_product(at(a, index), at(b, index)) : fold.add(at(a, index));
    });
    if (contracts && op_.dtype == DType::Float32) allow_winograd(a, b, folds);
    std::ranges::transform(folds, result_.elements.begin(),
                           [&](const Fold& fold) { return result_of(fold); });
  }

  /// Over 3 x 3 windows of 32 channels or more, Winograd's transform multiplies sums of a window's pixels by
  /// sums of its taps. Those products' sizes add up to at most 4 times the two totals, for each channel.
  void allow_winograd(const Expected& a, const Expected& b, std::vector<Fold>& folds) {
    Shape lines = broadcast_from(0);
    std::vector<int> dims;
    for (const int dim : op_.dims) {
      if (lines[dim] > 1) dims.push_back(dim);
    }
    std::ranges::sort(dims, {}, [&](int dim) { return lines[dim]; });
    if (dims.size() != 3 || lines[dims[0]] != 3 || lines[dims[1]] != 3 || lines[dims[2]] < 32) return;
    lines[dims[0]] = lines[dims[1]] = 1;
    std::vector<long double> sizes(folds.size());
    for_each_index(lines, [&](Index index) {
      const auto total = [&](const Expected& factor) {
        long double sum = 0;
        for (int tap = 0; tap < 9; ++tap) {
          index[dims[0]] = tap / 3;
          index[dims[1]] = tap % 3;
          sum += std::max(std::abs(at(factor, index).low), std::abs(at(factor, index).high));
        }
        return sum;
      };
      const long double size = 4 * total(a) * total(b);
      sizes[&at(result_, index) - result_.elements.data()] += size;
    });
    for (std::size_t place = 0; place < folds.size(); ++place) folds[place].allow_winograd(sizes[place]);
  }

  void scan() {
    result_.elements = converted(operand(0), op_.dtype).elements;
    const int dim = op_.dims.first();
    Shape lines = op_.shape;
    lines[dim] = 1;
    for_each_index(lines, [&](Index index) {
      for (Fold fold(op_.scalar, op_.dtype); index[dim] < op_.shape[dim]; ++index[dim]) {
        fold.add(at(result_, index));
        at(result_, index) = result_of(fold);
      }
    });
  }

  /// It only moves elements, so it can pass their ranges on.
  void rotate(const ExternCall& call, std::size_t place) {
    result_.elements = operands_[place]->elements;
    const std::int64_t shift = std::get<std::int64_t>(call.attributes.front().value);
    std::ranges::rotate(result_.elements, result_.elements.begin() + shift % std::ssize(result_.elements));
  }

  /// Runs the call's function on the host. The op is any of its results.
  void call() {
    const Node& first = *call_of(&op_);
    const PendingCall& pending = PendingCall::of(first);
    if (pending.call->has_effect) throw std::logic_error("the oracle must not run an effect");
    if (pending.call->name == kRotateEach) return rotate(*pending.call, &op_ == &first ? 0 : op_.immediate);
    std::vector<std::vector<std::byte>> memory;
    std::vector<DenseTensor> tensors;
    const auto add = [&](const Shape& shape, DType dtype) {
      tensors.push_back({memory.emplace_back(shape.elements() * size_of(dtype)).data(), dtype, shape});
      return tensors.back().data;
    };
    for (const Expected* operand : operands_) {
      if (!std::ranges::all_of(operand->elements, &Outcome::exact))
        return result_.elements.resize(op_.shape.elements());
      const int width = size_of(operand->dtype);
      std::byte* next = add(operand->shape, operand->dtype);
      for (const Outcome& element : operand->elements)
        std::memcpy(std::exchange(next, next + width), &element.bits, width);
    }
    add(first.shape, first.dtype);
    for (const auto& twin : pending.twins) add(twin->shape, twin->dtype);
    const std::byte* const own = tensors[operands_.size() + (&op_ == &first ? 0 : op_.immediate)].data;
    pending.call->function->run(*make_host_executor(), arrange_arguments(*pending.call, tensors));
    generate([&](const Index&) {
      return Outcome::exactly(load(own + result_.elements.size() * size_of(op_.dtype), op_.dtype), op_.dtype);
    });
  }

  const Node& op_;
  const std::vector<const Expected*> operands_;
  Expected result_;
};

std::string describe(std::uint64_t bits, DType dtype) {
  return fmt::format("{} ({:#x})", Scalar::from_bits(bits, dtype).to_double(), bits);
}

std::string describe_place(const Expected& expected, std::int64_t position) {
  Index index = expected.shape;
  for (int dim = index.rank() - 1; dim >= 0; --dim)
    index[dim] = std::exchange(position, position / index[dim]) % index[dim];
  return fmt::format("element {} of {} {}", index, expected.dtype, expected.shape);
}

}  // namespace

std::vector<Expected> oracle(std::span<const Tensor> tensors) {
  std::unordered_map<const Node*, Expected> known;
  std::vector<const Node*> wanted;
  for (const Tensor& tensor : tensors) wanted.push_back(Handle::node(tensor));
  while (!wanted.empty()) {
    const Node* const node = wanted.back();
    if (!node->pending() && !known.contains(node)) known.emplace(node, read_stored(*node));
    if (known.contains(node)) {
      wanted.pop_back();
      continue;
    }
    std::vector<const Expected*> operands;
    for (const Node* operand : operands_of(*call_of(node)).first(call_of(node)->arity)) {
      const auto found = known.find(operand);
      operands.push_back(found != known.end() ? &found->second : nullptr);
      if (operand != nullptr && found == known.end()) wanted.push_back(operand);
    }
    if (wanted.back() == node) known.emplace(node, Interpreter(*node, std::move(operands)).run());
  }
  std::vector<Expected> results;
  for (const Tensor& tensor : tensors) results.push_back(known.at(Handle::node(tensor)));
  return results;
}

std::vector<std::uint64_t> bits_of(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  std::vector<std::byte> bytes(tensor.size() * size_of(dtype));
  tensor.read_into(bytes, dtype);
  std::vector<std::uint64_t> bits(tensor.size());
  for (std::size_t place = 0; place < bits.size(); ++place)
    bits[place] = load(&bytes[place * size_of(dtype)], dtype);
  return bits;
}

std::string first_mismatch(const Expected& expected, std::span<const std::uint64_t> actual) {
  if (expected.fails != Fails::No)
    return expected.fails == Fails::Yes ? "it was read, but has a bad index" : "";
  for (std::int64_t place = 0; place < std::ssize(actual); ++place) {
    const Outcome& allowed = expected.elements[place];
    if (allowed.allows(actual[place], expected.dtype)) continue;
    return fmt::format("{} is {}, but must be {}", describe_place(expected, place),
                       describe(actual[place], expected.dtype),
                       allowed.exact() ? describe(allowed.bits, expected.dtype)
                                       : fmt::format("from {} to {}", allowed.low, allowed.high));
  }
  return "";
}

std::string first_difference(const Expected& expected, std::span<const std::uint64_t> first,
                             std::span<const std::uint64_t> second) {
  if (expected.reordered || expected.fails != Fails::No) return "";
  for (std::int64_t place = 0; place < std::ssize(first); ++place) {
    if (expected.elements[place].unknown()) continue;
    if (Outcome::exactly(first[place], expected.dtype).allows(second[place], expected.dtype)) continue;
    return fmt::format("{} is {} in one run and {} in another", describe_place(expected, place),
                       describe(first[place], expected.dtype), describe(second[place], expected.dtype));
  }
  return "";
}

}  // namespace tarry::testing
