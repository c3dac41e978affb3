#include "inspect/analysis.h"

#include <algorithm>
#include <bit>
#include <map>

#include "fusion/optimizer.h"
#include "io/byte_size.h"
#include "kernels/backend.h"

namespace tarry::inspect {
namespace {

constexpr int kLongestPeriod = 256;
constexpr int kLeastFolded = 3;

bool has(const std::vector<OpId>& ops, OpId op) { return std::ranges::find(ops, op) != ops.end(); }

/// The buffers that a step reads: those that it does not write, and the base of a write in place.
std::vector<OpId> buffers_read(const Step& step) {
  std::vector<OpId> buffers = step.buffers;
  for (const Allocation& allocation : step.allocations) {
    std::erase(buffers, allocation.op);
    if (allocation.source != kNoOp) buffers.push_back(allocation.source);
  }
  std::ranges::sort(buffers);
  buffers.erase(std::ranges::unique(buffers).begin(), buffers.end());
  return buffers;
}

std::string source_of(const Step& step, const Backend& backend) {
  return step.kind == StepKind::Extern ? "" : backend.source(step);
}

/// The points that an op visits for each element of its result.
double depth_of(const Graph& graph, const GraphOp& op) {
  if (!is_reduction(op.kind)) return 1;
  double depth = 1;
  for (const int dim : op.dims) {
    const std::int64_t first = graph.ops[op.operands[0]].shape[dim];
    depth *= static_cast<double>(std::max(first, graph.ops[op.operands[op.arity - 1]].shape[dim]));
  }
  return depth;
}

int operations_per_point(const GraphOp& op) {
  switch (op.kind) {
    case OpKind::Contract: return 2;
    case OpKind::Reduce:
    case OpKind::Scan: return 1;
    case OpKind::Scatter:
    case OpKind::Map: return op.scalar == ScalarOp::Fma ? 2 : op.scalar > ScalarOp::Bitcast ? 1 : 0;
    default: return 0;
  }
}

bool writes_region(const GraphOp& op) { return op.kind == OpKind::Update || op.kind == OpKind::Scatter; }

std::int64_t elements_written(const Graph& graph, const GraphOp& op) {
  return (writes_region(op) ? graph.ops[op.operands[op.arity - 1]] : op).shape.elements();
}

}  // namespace

Source SourcePool::share(std::string text) {
  if (const auto known = sources_.find(text); known != sources_.end()) return known->second;
  bytes_ += std::ssize(text);
  const auto source = std::make_shared<const std::string>(std::move(text));
  return sources_[*source] = source;
}

void read_plan(Analysis& analysis, const Plan& plan, std::span<const std::int64_t> sizes,
               const Backend& backend, SourcePool& sources) {
  analysis.kernels.clear();
  analysis.boundaries.clear();
  // What becomes of each op's own buffer, and of the one for its partial results.
  std::map<std::pair<OpId, bool>, BoundaryFacts> journeys;
  const auto journey = [&](OpId buffer) -> BoundaryFacts& {
    return journeys[{plan.owners[buffer], plan.owners[buffer] != buffer}];
  };
  std::vector<Schedule> schedules = schedules_of(plan, analysis.graph, sizes);
  for (int index = 0; const Step& step : plan.steps) {
    KernelFacts kernel{.ops = step.ops,
                       .source = sources.share(source_of(step, backend)),
                       .schedule = std::make_shared<const Schedule>(std::move(schedules[index])),
                       .bytes = sizes[step.bytes_moved]};
    for (const OpId buffer : buffers_read(step)) {
      kernel.reads.push_back(plan.owners[buffer]);
      journey(buffer).readers.push_back(index);
    }
    for (const Allocation& allocation : step.allocations) {
      const OpId op = kernel.writes.emplace_back(plan.owners[allocation.op]);
      if (allocation.kind == Allocation::Kind::Copy) kernel.copies.push_back(op);
      journey(allocation.op).writer = index;
      journey(allocation.op).parts = sizes[allocation.bytes] / bytes_of(analysis[op]);
    }
    std::erase_if(kernel.ops, [&](OpId op) { return has(kernel.reads, op) && !has(kernel.writes, op); });
    analysis.kernels.push_back(std::move(kernel));
    ++index;
  }
  for (const auto [op, reason] : plan.boundaries) {
    BoundaryFacts& boundary =
        analysis.boundaries.emplace_back(journeys[{op, reason == Reason::SplitReduction}]);
    boundary.op = op;
    boundary.reason = describe(reason);
  }
}

void plan_kernels(Analysis& analysis, SourcePool& sources) {
  const Backend& backend = backend_for_target(analysis.target);
  const Plan plan = optimize(analysis.graph, backend.target(), analysis.fused);
  std::vector<std::int64_t> sizes;
  plan.sizes.evaluate(analysis.graph.parameters, sizes);
  read_plan(analysis, plan, sizes, backend, sources);
}

std::int64_t bytes_of(const GraphOp& op) { return op.shape.elements() * size_of(op.dtype); }

std::int64_t cost_of(const Analysis& analysis, const BoundaryFacts& boundary) {
  const GraphOp& op = analysis[boundary.op];
  const bool is_stored_anyway = op.output && boundary.parts == 1;
  const std::int64_t bytes = bytes_of(op) * std::min(boundary.parts, kMostBytes / bytes_of(op));
  // No kernel moves more of it than it moves in all.
  std::int64_t cost = is_stored_anyway ? 0 : std::min(bytes, analysis.kernels[boundary.writer].bytes);
  for (const int reader : boundary.readers)
    cost = std::min(cost + std::min(bytes, analysis.kernels[reader].bytes), kMostBytes);
  return cost;
}

std::vector<Edge> edges_of(const Graph& graph, const KernelFacts& kernel) {
  std::vector<Edge> edges;
  std::vector<OpId> unused = kernel.reads;
  for (const OpId id : kernel.ops) {
    std::vector<OpId> sources(graph.ops[id].operands.begin(),
                              graph.ops[id].operands.begin() + graph.ops[id].arity);
    if (has(kernel.reads, id)) sources = {id};  // It adds up its own partial results.
    std::ranges::sort(sources);
    sources.erase(std::ranges::unique(sources).begin(), sources.end());
    for (const OpId source : sources) {
      const bool is_inside = source != id && std::ranges::binary_search(kernel.ops, source);
      if (is_inside ? graph.ops[source].kind == OpKind::Constant : !has(kernel.reads, source)) continue;
      edges.push_back({source, id, !is_inside});
      std::erase(unused, source);
    }
  }
  for (const OpId source : unused) edges.push_back({source, kernel.ops.back(), true});
  return edges;
}

Work work_of(const Graph& graph, const KernelFacts& kernel) {
  // Only the elements that reach a store count, so a slice of an op is not charged for all of it.
  std::vector<double> wanted(kernel.ops.size());
  Work work;
  double most = -1;
  for (auto place = std::ssize(kernel.ops) - 1; place >= 0; --place) {
    const OpId id = kernel.ops[place];
    const GraphOp& op = graph.ops[id];
    const double elements = has(kernel.writes, id)
                                ? static_cast<double>(elements_written(graph, op))
                                : std::min(wanted[place], static_cast<double>(op.shape.elements()));
    const double points = elements * (has(kernel.reads, id) ? 1 : depth_of(graph, op));
    for (const OpId operand : op.operands) {
      const auto found = std::ranges::lower_bound(kernel.ops, operand);
      if (found != kernel.ops.end() && *found == operand) wanted[found - kernel.ops.begin()] += points;
    }
    const double operations = points * operations_per_point(op);
    work.operations += operations;
    const double cost = op.kind == OpKind::Map ? operations * info(op.scalar).cost : operations;
    if (cost > most) work.main = id;
    most = std::max(most, cost);
  }
  return work;
}

int Signatures::of(const Analysis& analysis, const KernelFacts& kernel) {
  std::vector<std::int64_t> words;
  for (const OpId id : kernel.ops) {
    const GraphOp& op = analysis[id];
    const bool goes_by_call = named_places_ == NamedPlaces::Alike && op.site.line == CallSite::kNamedPlace;
    words.insert(words.end(),
                 {std::bit_cast<std::int64_t>(goes_by_call ? op.site.op : op.site.file), op.site.line,
                  static_cast<int>(op.kind), static_cast<int>(op.scalar), static_cast<int>(op.dtype)});
    words.insert(words.end(), op.shape.begin(), op.shape.end());
  }
  return known_.try_emplace(std::move(words), known_.size()).first->second;
}

std::vector<Repeat> find_repeats(const Analysis& analysis) {
  Signatures numbering(Signatures::NamedPlaces::Alike);
  std::vector<int> signatures;
  for (const KernelFacts& kernel : analysis.kernels) signatures.push_back(numbering.of(analysis, kernel));
  const int size = static_cast<int>(signatures.size());
  std::vector<Repeat> repeats;
  for (int first = 0; first < size;) {
    Repeat best{first, 1, 1};
    const auto folded = [](const Repeat& repeat) { return repeat.period * (repeat.count - 1); };
    for (int period = 1; period <= std::min(kLongestPeriod, (size - first) / 2); ++period) {
      int end = first + period;
      while (end < size && signatures[end] == signatures[end - period]) ++end;
      const Repeat repeat{first, period, (end - first) / period};
      if (folded(repeat) > folded(best)) best = repeat;
    }
    if (folded(best) >= kLeastFolded) repeats.push_back(best);
    first += folded(best) >= kLeastFolded ? best.period * best.count : 1;
  }
  return repeats;
}

}  // namespace tarry::inspect
