#include "inspect/plan_reason.h"

#include <algorithm>
#include <set>

#include "graph/fail.h"
#include "inspect/wording.h"

namespace tarry::inspect {
namespace {

constexpr int kGraphsSearched = 64;
constexpr int kDeepestFormula = 6;

/// The condition of a plan that a graph's sizes break.
class BrokenGuard {
 public:
  BrokenGuard(const Plan& plan, const Graph& graph) : formulas_(plan.sizes.formulas), graph_(graph) {
    plan.sizes.evaluate(graph.parameters, values_);
    for (const auto [condition, outcome] : plan.sizes.guards) {
      if ((values_[condition] != 0) == outcome) continue;
      const auto& [kind, left, right] = formulas_[condition];
      const bool is_less = kind == Kind::Less;
      // It reads best with the number on the right.
      const bool turn = formulas_[left].kind == Kind::Constant;
      const char* const relation = !is_less ? (outcome ? "==" : "!=")
                                   : turn   ? (outcome ? ">" : "<=")
                                            : (outcome ? "<" : ">=");
      const std::string subject = formula(turn ? right : left, 0);
      const std::string bound = formula(turn ? left : right, 0);
      text = fmt::format("the last plan for these ops holds only while {} {} {}, and that is now {}", subject,
                         relation, bound, values_[turn ? right : left]);
      break;
    }
    for (const OpId id : mentioned_)
      text += fmt::format("; {} is {}", mention(graph, id), type_of(graph.ops[id]));
  }

  std::string text;

 private:
  using Kind = SizeFormulas::Kind;

  std::string formula(std::int64_t id, int depth) {
    const auto& [kind, a, b] = formulas_[id];
    if (kind == Kind::Constant || depth > kDeepestFormula) return fmt::to_string(values_[id]);
    if (kind == Kind::Parameter) return parameter(a);
    const std::string left = formula(a, depth + 1);
    const std::string right = formula(b, depth + 1);
    if (kind == Kind::Multiply) return fmt::format("{} * {}", left, right);
    if (kind == Kind::Minimum) return fmt::format("min({}, {})", left, right);
    return fmt::format("({} {} {})", left, kind == Kind::Add ? '+' : '/', right);
  }

  std::string parameter(std::int64_t position) {
    const auto op = std::ranges::upper_bound(graph_.ops, position, {}, &GraphOp::first_parameter) - 1;
    const auto id = static_cast<OpId>(op - graph_.ops.begin());
    mentioned_.insert(id);
    const std::int64_t axis = position - op->first_parameter;
    if (axis < op->shape.rank()) return fmt::format("%{}.shape[{}]", id, axis);
    if (op->kind == OpKind::Constant) return fmt::format("the bits of %{}", id);
    return fmt::format("a stride or offset of %{}", id);
  }

  const std::vector<SizeFormulas::Formula>& formulas_;
  const Graph& graph_;
  std::vector<std::int64_t> values_;
  std::set<OpId> mentioned_;
};

/// Files are compared by name, so that a function is the same whichever line called it.
using Places = std::set<std::tuple<std::string_view, std::uint32_t, const char*>>;

Places places_of(const Graph& graph) {
  Places places;
  for (const GraphOp& op : graph.ops) {
    if (op.kind != OpKind::Input) places.emplace(op.site.file, op.site.line, op.site.op);
  }
  return places;
}

/// The newest of the graphs that share the most calls with this one, if they share over half.
const Analysis* most_alike(const Analysis& analysis, std::span<const Analysis> earlier) {
  const Places own = places_of(analysis.graph);
  const Analysis* best = nullptr;
  double best_share = 0.5;
  for (const Analysis& other : earlier.last(std::min<std::size_t>(earlier.size(), kGraphsSearched))) {
    const Places places = places_of(other.graph);
    const auto shared = std::ranges::count_if(places, [&](const auto& place) { return own.contains(place); });
    const double share =
        static_cast<double>(shared) / static_cast<double>(std::max(own.size(), places.size()));
    if (share < best_share) continue;
    best = &other;
    best_share = share;
  }
  return best;
}

/// The first op that computes something else than the one that had its turn before. Empty if there is none.
std::string other_work(const Graph& graph, const Graph& earlier) {
  const auto is_work = [](const GraphOp& op) {
    return op.kind != OpKind::Input && op.kind != OpKind::Constant;
  };
  auto before = earlier.ops.begin();
  for (OpId id = 0; id < std::ssize(graph.ops); ++id) {
    const GraphOp& op = graph.ops[id];
    if (!is_work(op)) continue;
    before = std::find_if(before, earlier.ops.end(), is_work);
    if (before == earlier.ops.end()) return fmt::format("they ended before {}", mention(graph, id));
    const bool are_calls = op.call && before->call;
    if (are_calls && op.call->function == before->call->function && *op.call != *before->call) {
      return fmt::format("{} is {}, and had other attributes or results", mention(graph, id),
                         expression_of(graph, id));
    }
    if (op.kind != before->kind || op.scalar != before->scalar || (are_calls && *op.call != *before->call)) {
      return fmt::format("{} is {}, in the place of {} from {}", mention(graph, id), primitive_of(op),
                         primitive_of(*before), call_of(before->site));
    }
    ++before;
  }
  before = std::find_if(before, earlier.ops.end(), is_work);
  return before == earlier.ops.end() ? "" : fmt::format("they went on to {}", call_of(before->site));
}

/// How an op differs from the one that had its place, in what a plan relies on. Empty if it does not.
std::string difference(const GraphOp& op, const GraphOp& before) {
  const auto is_one = [](std::int64_t size) { return size == 1; };
  const auto step_class = [](std::int64_t step) { return is_known_step(step) ? step : 2; };
  if (op.kind != before.kind || op.operands != before.operands) return "comes of other operands";
  const std::string types = fmt::format("is {} and was {}", type_of(op), type_of(before));
  if (op.dtype != before.dtype) return types + ", and kernels are made for one dtype";
  if (op.shape.rank() != before.shape.rank()) return types + ", and kernels are made for one rank";
  if (!std::ranges::equal(op.shape, before.shape, {}, is_one, is_one))
    return types + ", and kernels know which sizes are 1";
  if (op.dims != before.dims) return "works along other axes";
  if (op.strided != before.strided)
    return op.strided ? "is strided and was dense" : "is dense and was strided";
  if (op.map.along != before.map.along || op.map.whole != before.map.whole ||
      !std::ranges::equal(op.map.step, before.map.step, {}, step_class, step_class)) {
    return "goes through its memory in another pattern";
  }
  if (op.output != before.output)
    return op.output ? "must be stored now, since it is held or read" : "need not be stored now";
  if (op.any_order != before.any_order)
    return op.any_order ? "may lie in any order now" : "must be in row-major order now, to be read";
  if (op.shared_bytes != before.shared_bytes)
    return op.shared_bytes ? "is in shared memory now" : "is no longer in shared memory";
  if (op.donated != before.donated)
    return op.donated ? "may be overwritten now, since nothing else holds it"
                      : "is held now, so it must be kept";
  return "";
}

std::string first_change(const Graph& graph, const Graph& earlier) {
  if (std::string work = other_work(graph, earlier); !work.empty()) return work;
  for (OpId id = 0; id < std::min(std::ssize(graph.ops), std::ssize(earlier.ops)); ++id) {
    const std::string how = difference(graph.ops[id], earlier.ops[id]);
    if (!how.empty()) return fmt::format("{} {}", mention(graph, id), how);
  }
  return "";
}

}  // namespace

std::string plan_reason(const Flush& flush, const Analysis& analysis, std::span<const Analysis> earlier) {
  if (flush.origin.rejected != nullptr) return BrokenGuard(*flush.origin.rejected, analysis.graph).text;
  const std::string start = flush.cause == FlushCause::Replay ? "a captured function was recorded; " : "";
  const Analysis* const alike = most_alike(analysis, earlier);
  if (alike == nullptr) return start + "these ops are new";
  if (alike->fused != analysis.fused)
    return analysis.fused ? "fusion was turned on" : "fusion was turned off";
  if (const std::string change = first_change(analysis.graph, alike->graph); !change.empty())
    return fmt::format("{}much the same ops ran before, but {}", start, change);
  if (!start.empty()) return start + "it has no plan that holds for these sizes";
  return alike->stream != analysis.stream ? "these ops ran on another stream, and each has its own plans"
                                          : "the plan for these ops has left the cache";
}

}  // namespace tarry::inspect
