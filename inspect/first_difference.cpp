#include "inspect/first_difference.h"

#include <algorithm>
#include <mutex>

#include "graph/fail.h"
#include "inspect/wording.h"

namespace tarry::inspect {
namespace {

/// How far each op may be from its unfused value.
class Tolerances {
 public:
  explicit Tolerances(const Graph& graph) {
    for (const GraphOp& op : graph.ops) {
      const bool reduces = is_reduction(op.kind) || op.kind == OpKind::Scan;
      Lineage lineage{reduces && is_float(op.dtype), tolerance_for(op.dtype)};
      for (const OpId operand : std::span(op.operands).first(op.arity)) {
        if (!lineages_[operand].follows_reduction) continue;
        lineage = {true, std::max(lineage.tolerance, lineages_[operand].tolerance)};
      }
      lineages_.push_back(lineage);
    }
  }

  /// Empty if they agree. Only what follows a reduction, whose order a plan chooses, may differ at all.
  std::string disagreement(OpId id, const Elements& fused, const Elements& unfused) const {
    const Difference difference(fused, unfused);
    if (!lineages_[id].follows_reduction) return difference.text;
    if (difference.error <= lineages_[id].tolerance) return "";
    return difference.text +
           "; it depends on a sum, so it may only be magnifying the rounding of another order";
  }

 private:
  struct Lineage {
    bool follows_reduction;
    double tolerance;  ///< Of the coarsest dtype since the first reduction.
  };
  std::vector<Lineage> lineages_;
};

/// Runs the flush's outputs unfused. Planning that anew each time would cost a thousand small flushes.
std::vector<Elements> unfused_outputs(const Flush& flush, const Rerun& rerun,
                                      const std::vector<OpId>& outputs) {
  constexpr std::size_t kPlansKept = 256;
  static std::mutex mutex;
  static std::map<std::int64_t, std::unique_ptr<Executable>> twins;
  std::unique_lock lock(mutex);
  std::unique_ptr<Executable> twin = std::move(twins[flush.origin.id]);
  lock.unlock();
  std::vector<Elements> values = rerun.values(outputs, /*fuse=*/false, &twin);
  lock.lock();
  twins[flush.origin.id] = std::move(twin);
  while (twins.size() > kPlansKept) twins.erase(twins.begin());
  return values;
}

using Finding = std::pair<OpId, std::string>;

/// Those of the stored ops that disagree, in order.
std::vector<Finding> findings_among(const std::vector<OpId>& ids, const std::vector<Elements>& unfused,
                                    const Tolerances& tolerances, const std::map<OpId, Elements>& stored) {
  std::vector<Finding> findings;
  for (std::size_t place = 0; place < ids.size(); ++place) {
    std::string text = tolerances.disagreement(ids[place], stored.at(ids[place]), unfused[place]);
    if (!text.empty()) findings.emplace_back(ids[place], std::move(text));
  }
  return findings;
}

/// A kernel shows only what it stores. To see an op inside it, the graph is run again as far as that op.
Finding narrow_down(const Finding& stored, const Step& step, const Rerun& rerun,
                    const Tolerances& tolerances) {
  for (const OpId id : step.ops) {
    if (id >= stored.first) break;
    if (rerun[id].arity == 0 || is_view(rerun[id].kind)) continue;
    std::string text = tolerances.disagreement(id, rerun.values({&id, 1}, true).front(),
                                               rerun.values({&id, 1}, false).front());
    if (!text.empty()) return {id, std::move(text)};
  }
  return stored;
}

}  // namespace

std::vector<Frame::Failure> find_first_difference(const Flush& flush, const Rerun& rerun,
                                                  const std::map<OpId, Elements>& stored) {
  const Tolerances tolerances(flush.graph);
  std::vector<OpId> all;
  std::vector<OpId> outputs;
  for (const auto& [id, value] : stored) {
    all.push_back(id);
    if (flush.graph.ops[id].output) outputs.push_back(id);
  }
  const std::vector<Finding> wrong =
      findings_among(outputs, unfused_outputs(flush, rerun, outputs), tolerances, stored);
  if (wrong.empty()) return {};

  const std::vector<Finding> earlier =
      findings_among(all, rerun.values(all, /*fuse=*/false), tolerances, stored);
  const Finding& first = earlier.empty() ? wrong.front() : earlier.front();
  const auto step = std::ranges::find_if(flush.plan.steps, [&](const Step& each) {
    return std::ranges::count(each.allocations, first.first, &Allocation::op) > 0;
  });
  const auto [blamed, text] = narrow_down(first, *step, rerun, tolerances);
  const std::string problem =
      fmt::format("it is the first op at which fused and unfused disagree: its {}, %{} in kernel {}, is {}",
                  primitive_of(rerun[blamed]), blamed, step - flush.plan.steps.begin(), text);
  std::vector<Frame::Failure> failures;
  for (const auto& [output, difference] : wrong)
    failures.push_back({output, blamed, ErrorKind::Value, problem});
  return failures;
}

}  // namespace tarry::inspect
