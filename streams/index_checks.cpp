#include "streams/index_checks.h"

#include <limits>
#include <unordered_set>

#include "graph/fail.h"
#include "kernels/extern_function.h"
#include "streams/index_range.h"
#include "streams/queue.h"
#include "streams/recording.h"
#include "streams/storage.h"
#include "streams/tuning.h"

namespace tarry {
namespace {

/// Kernels report a larger unsigned index as this. Classes and tokens are read as unsigned.
constexpr std::int64_t kClamped = std::numeric_limits<std::int64_t>::max();

/// Pending nodes, as `Prover` reads ops. A null one stands for the immediate operand of a map.
struct QueuedOps {
  using Id = const Node*;
  static const Op& op(Id node) { return *node; }
  static const IndexMap& map(Id node) { return *node->map; }
  static Id operand(Id node, int place) { return node->operands[place]; }
  static bool is_immediate(Id node) { return node == nullptr; }
  /// A captured function's placeholders are pending, and have their argument's memory.
  static const Node* computed(Id node) {
    return !node->pending() || node->kind == OpKind::Input ? node : nullptr;
  }
};

struct GraphOps {
  using Id = OpId;
  const Op& op(Id id) const { return graph.ops[id]; }
  const IndexMap& map(Id id) const { return graph.ops[id].map; }
  Id operand(Id id, int place) const { return graph.ops[id].operands[place]; }
  static bool is_immediate(Id) { return false; }
  const Node* computed(Id id) const { return graph.ops[id].kind == OpKind::Input ? &input(id) : nullptr; }

  const Graph& graph;
  const std::function<const Node&(OpId)>& input;
};

template <class Ops>
class Prover {
 public:
  using Id = Ops::Id;
  Prover(const Ops& ops, Executor& executor) : ops_(ops), executor_(executor) {}

  /// Whether the lookup surely succeeds. Throws if it surely fails.
  bool holds(Id lookup) {
    const Op& op = ops_.op(lookup);
    const std::int64_t bound = ops_.op(ops_.operand(lookup, 0)).shape[op.dims.first()];
    budget_ = kMostOpsPerIndexBound;
    known_.clear();
    const IndexRange range = range_of(ops_.operand(lookup, 1));
    if (range.least >= -bound && range.greatest < bound) return true;
    if (!range.is_attained) return false;
    const Wide index = range.greatest >= bound ? range.greatest : range.least;
    throw error_of(op, ErrorKind::Index,
                   out_of_range({index < kClamped ? static_cast<std::int64_t>(index) : kClamped, bound}));
  }

 private:
  IndexRange range_of(Id id) {
    const auto known = std::ranges::find(known_, id, &Known::first);
    return known != known_.end() ? known->second : known_.emplace_back(id, find_range(id)).second;
  }

  IndexRange find_range(Id id) {
    const Op& op = ops_.op(id);
    if (is_float(op.dtype) || --budget_ < 0) return IndexRange::of(op.dtype);
    if (const Node* const node = ops_.computed(id)) return scanned(*node);
    if (is_extern(op.kind)) return IndexRange::of(op.dtype);
    std::array<IndexRange, kMaxOperands> operands{};
    const int followed = is_lookup(op.kind) ? 1 : op.arity;
    for (int place = 0; place < followed; ++place) {
      const Id operand = ops_.operand(id, place);
      operands[place] = ops_.is_immediate(operand)
                            ? IndexRange::of_constant(op.immediate, immediate_dtype(id, place))
                            : range_of(operand);
    }
    return IndexRange::of_result(op, op.kind == OpKind::View && keeps_every_element(id),
                                 op.kind == OpKind::Reduce ? terms_of(id) : 1,
                                 std::span(operands).first(followed));
  }

  DType immediate_dtype(Id map, int place) const {
    return ops_.op(is_comparison(ops_.op(map).scalar) ? ops_.operand(map, 1 - place) : map).dtype;
  }

  bool keeps_every_element(Id view) const {
    std::int64_t kept = 1;
    for (const int dim : ops_.map(view).whole) kept *= ops_.op(view).shape[dim];
    return kept == ops_.op(ops_.operand(view, 0)).shape.elements();
  }

  std::int64_t terms_of(Id reduction) const {
    std::int64_t terms = 1;
    for (const int dim : ops_.op(reduction).dims) terms *= ops_.op(ops_.operand(reduction, 0)).shape[dim];
    return terms;
  }

  /// Each layer of a model looks up the same position.
  IndexRange scanned(const Node& node) {
    if (&node != last_scanned_) last_range_ = IndexRange::of_elements(node, executor_);
    last_scanned_ = &node;
    return last_range_;
  }

  const Ops& ops_;
  Executor& executor_;
  int budget_ = 0;
  using Known = std::pair<Id, IndexRange>;
  std::vector<Known> known_;
  const Node* last_scanned_ = nullptr;
  IndexRange last_range_{};
};

/// Whether a pending op can fail by itself, for a reason other than lack of memory.
bool can_fail(const Node& node) {
  return is_lookup(node.kind) ||
         (node.kind == OpKind::Call && PendingCall::of(node).call->function->can_fail());
}

/// The unchecked nodes that `root` depends on, with itself. Throws if it depends on a failure.
std::vector<Node*> unchecked_ancestors(Node& root) {
  std::vector<Node*> found{&root};
  std::unordered_set<const Node*> seen;
  for (std::size_t next = 0; next < found.size(); ++next) {
    for (Node* const operand : operands_of(*found[next])) {
      if (operand == nullptr) continue;
      if (operand->is(Node::State::Failed)) throw Error(*operand->error);
      if (operand->pending() && operand->unchecked && seen.insert(operand).second) found.push_back(operand);
    }
  }
  return found;
}

/// Adds to `wanted` what must be computed before the rest can be checked. With nothing, all is checked.
void check_ancestors(Node& root, std::vector<Tensor>& wanted) {
  const Queue::Lock lock(*root.queue);
  if (!root.pending()) return;
  const std::vector<Node*> nodes = unchecked_ancestors(root);
  const QueuedOps ops;
  Prover prover(ops, lock.executor());
  wanted.reserve(nodes.size());
  for (Node* const node : nodes) {
    if (!can_fail(*node) || (is_lookup(node->kind) && prover.holds(node))) continue;
    wanted.push_back(Handle::share(is_lookup(node->kind) ? node->operands[1] : node));
  }
  if (!wanted.empty()) return;
  for (Node* const node : nodes) node->unchecked.store(false, std::memory_order_relaxed);
}

}  // namespace

void check_before_write(const Tensor& version) {
  Node& root = *Handle::node(version);
  while (root.pending() && root.unchecked.load(std::memory_order_relaxed)) {
    std::vector<Tensor> wanted;
    check_ancestors(root, wanted);
    if (Recording::in_progress() != 0) return;
    eval(wanted);
  }
  if (root.is(Node::State::Failed)) throw Error(*root.error);
}

bool lookups_hold(const Graph& graph, std::span<const OpId> lookups, Executor& executor,
                  const std::function<const Node&(OpId)>& input) {
  const GraphOps ops{graph, input};
  Prover prover(ops, executor);
  return std::ranges::all_of(lookups, [&](OpId lookup) { return prover.holds(lookup); });
}

std::string out_of_range(const Fault& fault) {
  const std::string index =
      fault.index == kClamped ? "a negative or huge index" : fmt::format("index {}", fault.index);
  return fmt::format("{} is out of range for an axis of size {}", index, fault.bound);
}

Error error_of(const Op& op, ErrorKind kind, std::string_view problem) {
  if (kind == ErrorKind::Index && op.kind == OpKind::Gather &&
      static_cast<Check>(op.immediate) == Check::ClassIsPossible)
    return error_at(op.site, ErrorKind::Value, "a row of the logits has a NaN or +inf, or is all -inf");
  return error_at(op.site, kind, problem);
}

}  // namespace tarry
