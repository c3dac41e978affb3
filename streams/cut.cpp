#include "streams/cut.h"

#include <algorithm>
#include <bit>

namespace tarry {
namespace {

/// A held value that takes more than this to recompute is stored.
constexpr std::int32_t kCheapToRecompute = 96;
constexpr std::int32_t kNotRecomputable = kCheapToRecompute + 1;

constexpr std::size_t kMostKeyWords = 8;
constexpr std::size_t kMostParameters = std::size_t{3} * kMaxRank;

/// While a cut is collected, a node's `id` says whether it is a root.
constexpr OpId kRoot = -2;

bool only_forwards(OpKind kind) { return is_view(kind) || kind == OpKind::Bundle; }

DType immediate_dtype(const Node& map) {
  if (!is_comparison(map.scalar)) return map.dtype;
  return (map.operands[0] != nullptr ? map.operands[0] : map.operands[1])->dtype;
}

/// Whether the strides are dense ones, with the axes in some order.
bool fills_its_memory(const Shape& shape, const Shape& strides) {
  for (std::int64_t filled = 1; filled < shape.elements();) {
    int dim = 0;
    while (dim < shape.rank() && (shape[dim] == 1 || strides[dim] != filled)) ++dim;
    if (dim == shape.rank()) return false;
    filled *= shape[dim];
  }
  return true;
}

bool is_copy(const Node& node) {
  return node.kind == OpKind::Map && node.scalar == ScalarOp::Cast && node.operands[0]->dtype == node.dtype;
}

bool only_reorders(const Node& view) {
  const int rank = view.shape.rank();
  return rank == view.operands[0]->shape.rank() && view.map->whole.size() == rank &&
         !std::ranges::is_sorted(std::span(view.map->along).first(rank));
}

/// The one place that lays an op's parameters out, for the key and for the graph.
std::int64_t* write_parameters(const Cut::Entry& entry, std::int64_t* out) {
  if (!has_parameters(entry.kind) || entry.is_immediate()) return out;
  const Node& node = *entry.node;
  for (const std::int64_t size : node.shape) *out++ = size;
  if (entry.strided) return std::ranges::copy(node.storage.strides, out).out;
  if (!has_index_map(entry.kind)) return out;
  const int mapped_rank = entry.kind == OpKind::View ? node.shape.rank() : node.operands[1]->shape.rank();
  out = std::copy_n(node.map->step.begin(), mapped_rank, out);
  return std::copy_n(node.map->start.begin(), node.operands[0]->shape.rank(), out);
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
    *out++ = field(entry.kind, 0) | field(immediate_dtype(node), 4);
    return out;
  }
  const int rank = node.shape.rank();
  std::uint32_t ones = 0;
  for (int dim = 0; dim < rank; ++dim) ones |= field(node.shape[dim] == 1, dim);
  *out++ = field(entry.kind, 0) | field(node.dtype, 4) | field(rank, 8) | field(ones, 12) |
           field(entry.output, 20) | field(entry.donated, 21) | field(entry.strided, 22);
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

bool owns_its_memory(const Node& node) {
  const Buffer* const buffer = node.storage.buffer.get();
  return node.dense && node.storage.offset == 0 && buffer != nullptr && buffer->unique() &&
         buffer->access == Access::Private;
}

void Cut::collect(std::span<Node* const> roots, bool fuse) {
  frontier_.clear();
  newest_first_.clear();
  entries_.clear();
  inputs_.clear();
  has_failed_input_ = false;
  shared_strides_.reset();
  const auto clear_scratch = [&] {
    for (Node* node : frontier_) node->uses = node->id = 0;
    for (Node* node : newest_first_) node->uses = node->id = 0;
  };
  try {
    find_ancestors(roots);
    list_entries();
  } catch (...) {
    clear_scratch();
    throw;
  }
  clear_scratch();
  choose_outputs(fuse);
  describe(fuse);
}

bool Cut::maps_over_transposes() const {
  bool any = false;
  for (const Entry& entry : entries_) {
    const Node& node = *entry.node;
    if (entry.kind == OpKind::View) {
      if (entry.output || entries_[entry.operands[0]].kind != OpKind::Input || !only_reorders(node))
        return false;
      any = true;
    } else if (entry.strided) {
      if (!fills_its_memory(node.shape, node.storage.strides)) return false;
      any = true;
    } else if (entry.kind != OpKind::Map && entry.kind != OpKind::Input && entry.kind != OpKind::Constant) {
      return false;
    }
  }
  return any && !has_failed_input_;
}

void Cut::share_memory_order(bool fuse) {
  const auto first = std::ranges::find_if(entries_, &Entry::strided);
  if (first == entries_.end()) return;
  const Node& model = *first->node;
  const auto agrees = [&](const Entry& entry) {
    const Node& node = *entry.node;
    if (entry.is_immediate() || node.shape.elements() == 1) return true;
    if (node.shape != model.shape) return false;
    if (entry.kind == OpKind::Input) return node.storage.strides == model.storage.strides;
    return !entry.output || (!node.promised_dense && !is_copy(node));
  };
  if (!fills_its_memory(model.shape, model.storage.strides) || !std::ranges::all_of(entries_, agrees)) return;
  shared_strides_ = model.storage.strides;
  for (Entry& entry : entries_) entry.strided = false;
  describe(fuse);
}

Storage Cut::storage_of_output(const Node& node, BufferRef buffer) const {
  return {std::move(buffer), 0, is_output_dense(node) ? dense_strides(node.shape) : *shared_strides_};
}

void Cut::find_ancestors(std::span<Node* const> roots) {
  const auto reach = [&](Node* node) {
    if (node->uses > 0 || node->id == kRoot) return;
    frontier_.push_back(node);
    std::ranges::push_heap(frontier_, {}, &Node::sequence);
  };
  for (Node* root : roots) {
    reach(root);
    root->id = kRoot;
  }
  while (!frontier_.empty()) {
    Node* const node = newest_first_.emplace_back(frontier_.front());
    std::ranges::pop_heap(frontier_, {}, &Node::sequence);
    frontier_.pop_back();
    for (Node* operand : node->operands) {
      if (operand == nullptr) continue;
      if (operand->pending()) {
        reach(operand);
        ++operand->uses;
      } else {
        ++inputs_[operand].uses;
      }
    }
  }
}

void Cut::list_entries() {
  for (auto place = newest_first_.rbegin(); place != newest_first_.rend(); ++place) {
    Node& node = **place;
    Entry entry{&node, node.kind};
    for (int operand = 0; operand < node.arity; ++operand) {
      entry.operands[operand] = add_operand(node, node.operands[operand]);
    }
    entry.output = node.id == kRoot;
    entry.held = node.references.load(std::memory_order_acquire) > node.uses;
    node.id = static_cast<OpId>(entries_.size());
    entries_.push_back(entry);
  }
}

OpId Cut::add_operand(Node& user, Node* operand) {
  const auto next = static_cast<OpId>(entries_.size());
  if (operand == nullptr) {
    entries_.push_back({&user, OpKind::Constant});
    return next;
  }
  if (operand->pending()) return operand->id;
  NodeCounts::Entry& input = inputs_[operand];
  if (input.id != kNoOp) return input.id;
  entries_.push_back({.node = operand,
                      .kind = OpKind::Input,
                      .held = operand->references.load(std::memory_order_acquire) > input.uses,
                      .strided = !operand->dense});
  has_failed_input_ |= operand->is(Node::State::Failed);
  return input.id = next;
}

void Cut::choose_outputs(bool fuse) {
  // A held view stays a view, and so holds its source.
  for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
    if (!entry->held || entry->output || !only_forwards(entry->kind)) continue;
    for (const OpId operand : entry->operands) {
      if (operand != kNoOp) entries_[operand].held = true;
    }
  }

  // Programmers name their intermediates, and most are never read. One that is cheap to recompute from what
  // stays in memory anyway is left pending, once. A loop-carried value never is: its last version is dying.
  for (Entry& entry : entries_) {
    const Node& node = *entry.node;
    if (entry.kind == OpKind::Input) {
      entry.recompute_cost = entry.held ? 0 : kNotRecomputable;
      entry.donated = !entry.held && owns_its_memory(node);
      continue;
    }
    if (entry.kind == OpKind::Constant || entry.kind == OpKind::Iota) continue;

    std::int32_t cost = only_forwards(entry.kind)           ? 0
                        : entry.kind == OpKind::Map && fuse ? info(node.scalar).cost
                                                            : kNotRecomputable;
    for (const OpId operand : entry.operands) {
      if (operand != kNoOp) cost += entries_[operand].recompute_cost;
    }
    if (entry.held && !only_forwards(entry.kind) && (cost > kCheapToRecompute || node.deferred)) {
      entry.output = true;
    }
    entry.recompute_cost = entry.output ? 0 : std::min(cost, kNotRecomputable);
  }
}

void Cut::describe(bool fuse) {
  key_.resize(std::max(key_.size(), 1 + kMostKeyWords * entries_.size()));
  parameters_.resize(std::max(parameters_.size(), kMostParameters * entries_.size()));
  std::uint32_t* key = key_.data();
  std::int64_t* parameters = parameters_.data();
  *key++ = fuse ? 1 : 0;
  for (const Entry& entry : entries_) {
    key = write_key(entry, key);
    parameters = write_parameters(entry, parameters);
  }
  key_size_ = key - key_.data();
  parameter_count_ = parameters - parameters_.data();
}

Graph Cut::graph() const {
  Graph graph{{}, {parameters().begin(), parameters().end()}};
  std::int64_t* parameters = graph.parameters.data();
  for (const Entry& entry : entries_) {
    const Node& node = *entry.node;
    GraphOp& op = graph.ops.emplace_back();
    if (entry.is_immediate()) {
      op.dtype = immediate_dtype(node);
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
    op.first_parameter = static_cast<std::int32_t>(parameters - graph.parameters.data());
    parameters = write_parameters(entry, parameters);
  }
  return graph;
}

}  // namespace tarry
