// The part of Cut that describes it: as a key and parameters to the plan cache, and as a graph to the
// optimizer.

#include <algorithm>
#include <bit>

#include "graph/extern_call.h"
#include "graph/immediate.h"
#include "streams/cut.h"

namespace tarry {
namespace {

// The widths of the key's fields, in bits. A field that overflowed would let two graphs share a plan.
constexpr int kKindBits = 8;
constexpr int kScalarOpBits = 8;
constexpr int kDTypeBits = 6;
constexpr int kArityBits = 8;
constexpr int kDimSetBits = 12;  ///< One for each dimension.
constexpr int kStepClassBits = 2;
static_assert(8 * sizeof(OpKind) <= kKindBits);
static_assert(8 * sizeof(ScalarOp) <= kScalarOpBits);
static_assert(kDTypeCount <= 1 << kDTypeBits);
static_assert(kMaxOperands < 1 << kArityBits);
static_assert(kMaxRank <= kDimSetBits);
static_assert(kMaxRank * kStepClassBits <= 32);

/// The words that a `T` takes in the key.
template <class T>
using Words = std::array<std::uint32_t, sizeof(T) / sizeof(std::uint32_t)>;
using Along = decltype(IndexMap::along);

/// Of one entry: its header, its op, its operands, and an index map's steps, `whole` and `along`.
constexpr std::size_t kMostKeyWords = 2 + kMaxOperands + 2 + Words<Along>().size();

/// One word of the key, from fields of the given widths. The first is in the lowest bits.
template <int kBits, int... kLaterBits>
std::uint32_t pack(auto field, auto... later) {
  static_assert((kBits + ... + kLaterBits) <= 32 && sizeof...(kLaterBits) == sizeof...(later));
  const auto word = static_cast<std::uint32_t>(field);
  if constexpr (sizeof...(later) == 0) {
    return word;
  } else {
    return word | pack<kLaterBits...>(later...) << kBits;
  }
}

DType dtype_of_immediate(const Node& map) {
  if (!is_comparison(map.scalar)) return immediate_dtype(map.scalar, map.dtype);
  return (map.operands[0] != nullptr ? map.operands[0] : map.operands[1])->dtype;
}

std::int64_t* write_parameters_of(const Cut::Entry& entry, std::int64_t* out) {
  if (!has_parameters(entry.kind)) return out;
  const Node& node = *entry.node;
  if (entry.kind == OpKind::Constant) {
    if (!entry.is_immediate()) out = write_parameters(node.shape, nullptr, out);
    *out = short_bits(node.immediate);
    return out + 1;
  }
  if (has_index_map(entry.kind)) return write_parameters(node.shape, *node.map, node.operands[0]->shape, out);
  return write_parameters(node.shape, entry.strided ? node.storage.strides.begin() : nullptr, out);
}

/// Whether each step is -1, 0, 1 or something else.
std::uint32_t step_classes(const std::int64_t* steps, int rank) {
  std::uint32_t classes = 0;
  for (int dim = 0; dim < rank; ++dim)
    classes = classes << kStepClassBits | (is_known_step(steps[dim]) ? steps[dim] + 1 : 3);
  return classes;
}

/// A bit for each dimension that is set if its size is 1, under a leading bit that gives the rank.
/// For `[5, 1, 7]` it is 0b1'010.
std::uint32_t shape_class(const Shape& shape) {
  std::uint32_t bits = 1;
  for (const std::int64_t size : shape) bits = bits << 1 | (size == 1 ? 1 : 0);
  return bits;
}

/// Only bytes can be quants. To ask this of other inputs would make two plans where one serves.
bool is_shared_bytes(const Cut::Entry& entry) {
  const Node& node = *entry.node;
  return (node.dtype == DType::Int8 || node.dtype == DType::UInt8) && entry.kind == OpKind::Input &&
         node.storage.buffer && node.storage.buffer->access == Access::Shared;
}

std::uint32_t* write_key(const Cut::Entry& entry, std::uint32_t* out) {
  const Node& node = *entry.node;
  if (entry.is_immediate()) {
    *out++ = pack<kKindBits, kDTypeBits, 1>(entry.kind, dtype_of_immediate(node), shape_class({}));
    return out;
  }
  const int rank = node.shape.rank();
  *out++ = pack<kKindBits, kDTypeBits, kDimSetBits + 1, 1, 1, 1, 1, 1>(
      entry.kind, node.dtype, shape_class(node.shape), entry.output, entry.donated, entry.strided,
      entry.any_order, is_shared_bytes(entry));
  if (entry.strided) *out++ = step_classes(node.storage.strides.begin(), rank);
  if (entry.kind == OpKind::Input || entry.kind == OpKind::Constant || entry.kind == OpKind::Call) return out;

  *out++ = pack<kScalarOpBits, kDimSetBits, kArityBits>(node.scalar, node.dims.bits(), node.arity);
  for (int operand = 0; operand < node.arity; ++operand) *out++ = entry.operands[operand];
  if (has_index_map(entry.kind)) {
    *out++ = step_classes(node.map->step.data(), rank);
    *out++ = node.map->whole.bits();
    out = std::ranges::copy(std::bit_cast<Words<Along>>(node.map->along), out).out;
  }
  return out;
}

}  // namespace

void Cut::describe(bool fuse) {
  key_.resize(std::max(key_.size(), 1 + kMostKeyWords * entries_.size()));
  parameters_.resize(std::max(parameters_.size(), kMostParameters * entries_.size()));
  std::uint32_t* key = key_.data();
  std::int64_t* parameters = parameters_.data();
  *key++ = fuse ? 1 : 0;
  for (const Entry& entry : entries_) {
    key = write_key(entry, key);
    parameters = write_parameters_of(entry, parameters);
  }
  key_size_ = key - key_.data();
  parameter_count_ = parameters - parameters_.data();
  if (!calls_.empty()) describe_calls();
}

/// The calls take any number of words, which follow those of the entries.
void Cut::describe_calls() {
  key_.resize(key_size_);
  key_.front() |= static_cast<std::uint32_t>(entries_.size()) << 1;  // Says where they start.
  for (const auto& [id, operands] : calls_) {
    key_.push_back(static_cast<std::uint32_t>(operands.size()));
    key_.insert(key_.end(), operands.begin(), operands.end());
    append_key(*PendingCall::of(*entries_[id].node).call, key_);
  }
  key_size_ = key_.size();
}

Graph Cut::graph() const {
  Graph graph;
  graph.ops.reserve(entries_.size());
  for (const Entry& entry : entries_) {
    const std::span operands = operands_of(static_cast<OpId>(graph.ops.size()));
    const Node& node = *entry.node;
    GraphOp& op = graph.ops.emplace_back();
    if (entry.is_immediate()) {
      op.dtype = dtype_of_immediate(node);
      op.immediate = node.immediate;
    } else if (entry.kind == OpKind::Input) {
      op.dtype = node.dtype;
      op.shape = node.shape;
    } else {
      static_cast<Op&>(op) = node;
    }
    op.kind = entry.kind;
    op.site = node.site;
    op.operands.assign(operands.begin(), operands.begin() + op.arity);
    if (entry.kind == OpKind::Call) op.call = PendingCall::of(node).call;
    if (is_extern(entry.kind)) op.immediate = 0;
    op.strided = entry.strided;
    if (op.strided) std::ranges::copy(node.storage.strides, op.map.step.begin());
    if (has_index_map(entry.kind)) op.map = *node.map;
    op.output = entry.output;
    op.donated = entry.donated;
    op.shared_bytes = is_shared_bytes(entry);
    op.any_order = entry.any_order;
  }
  lay_out_parameters(graph);
  return graph;
}

}  // namespace tarry
