// The part of Cut that describes it: as a key and parameters to the plan cache, and as a graph to the
// optimizer.

#include <algorithm>
#include <bit>

#include "graph/immediate.h"
#include "streams/cut.h"

namespace tarry {
namespace {

constexpr std::size_t kMostKeyWords = 8;

DType dtype_of_immediate(const Node& map) {
  if (!is_comparison(map.scalar)) return immediate_dtype(map.scalar, map.dtype);
  return (map.operands[0] != nullptr ? map.operands[0] : map.operands[1])->dtype;
}

std::int64_t* write_parameters_of(const Cut::Entry& entry, std::int64_t* out) {
  if (!has_parameters(entry.kind) || entry.is_immediate()) return out;
  const Node& node = *entry.node;
  if (has_index_map(entry.kind)) return write_parameters(node.shape, *node.map, node.operands[0]->shape, out);
  return write_parameters(node.shape, entry.strided ? node.storage.strides.begin() : nullptr, out);
}

std::uint32_t step_classes(const std::int64_t* steps, int rank) {
  std::uint32_t classes = 0;
  for (int dim = 0; dim < rank; ++dim)
    classes = 4 * classes + (is_known_step(steps[dim]) ? steps[dim] + 1 : 3);
  return classes;
}

std::uint32_t* write_key(const Cut::Entry& entry, std::uint32_t* out) {
  const auto field = [](auto value, int shift) { return static_cast<std::uint32_t>(value) << shift; };
  const Node& node = *entry.node;
  if (entry.is_immediate()) {
    *out++ = field(entry.kind, 0) | field(dtype_of_immediate(node), 4);
    return out;
  }
  const int rank = node.shape.rank();
  std::uint32_t ones = 0;
  for (int dim = 0; dim < rank; ++dim) ones |= field(node.shape[dim] == 1, dim);
  *out++ = field(entry.kind, 0) | field(node.dtype, 4) | field(rank, 8) | field(ones, 12) |
           field(entry.output, 20) | field(entry.donated, 21) | field(entry.strided, 22) |
           field(entry.any_order, 23);
  if (entry.strided) *out++ = step_classes(node.storage.strides.begin(), rank);
  if (entry.kind == OpKind::Input || entry.kind == OpKind::Constant) return out;

  *out++ = field(node.scalar, 0) | field(node.dims.bits(), 8) | field(node.arity, 16);
  for (int operand = 0; operand < node.arity; ++operand) *out++ = entry.operands[operand];
  if (has_index_map(entry.kind)) {
    *out++ = step_classes(node.map->step.data(), kMaxRank) | field(node.map->whole.bits(), 16);
    out = std::ranges::copy(std::bit_cast<std::array<std::uint32_t, 2>>(node.map->along), out).out;
  } else if (entry.kind == OpKind::Call) {
    out = std::ranges::copy(std::bit_cast<std::array<std::uint32_t, 2>>(node.immediate), out).out;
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
}

Graph Cut::graph() const {
  Graph graph;
  for (const Entry& entry : entries_) {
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
    op.operands = entry.operands;
    op.strided = entry.strided;
    if (op.strided) std::ranges::copy(node.storage.strides, op.map.step.begin());
    if (has_index_map(entry.kind)) op.map = *node.map;
    op.output = entry.output;
    op.donated = entry.donated;
    op.any_order = entry.any_order;
  }
  lay_out_parameters(graph);
  return graph;
}

}  // namespace tarry
