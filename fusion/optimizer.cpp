#include "fusion/optimizer.h"

#include <algorithm>
#include <optional>

#include "fusion/forms/depthwise_forms.h"
#include "fusion/gemm/depthwise_pattern.h"
#include "fusion/gemm/gemm_operands.h"
#include "fusion/grouping/grouping.h"
#include "fusion/lowering/extern_calls.h"
#include "fusion/lowering/legalize.h"
#include "fusion/lowering/lowering.h"
#include "fusion/pass_log.h"
#include "fusion/scheduling/schedule.h"
#include "fusion/steps/memory_plan.h"
#include "fusion/steps/tile_fusion.h"
#include "runtime/own_threads.h"

namespace tarry {
namespace {

using namespace fusion;

/// False if it added to `refused`.
bool describe_product(Step& step, const Dataflow& flow, const std::vector<OpForm>& forms,
                      const Target& target, RefusedCandidates& refused) {
  const auto depthwise = std::ranges::find_if(
      step.ops, [&](OpId op) { return depthwise_channels(flow[op], forms[op], flow) >= 0; });
  if (depthwise == step.ops.end()) return describe_gemm(step, flow, forms, target, refused);
  const std::optional<std::string_view> reason = match_depthwise(step, flow);
  if (reason) refused.emplace(*depthwise, *reason);
  return !reason;
}

/// None if it added to `refused`.
std::optional<Plan> run_passes(const Graph& graph, Dataflow& flow, const Target& target, bool fuse,
                               RefusedCandidates& refused) {
  const std::size_t refused_before = refused.size();
  const PassLog log(graph, flow, target);
  const std::vector<OpForm> forms = choose_forms(flow, target, refused);
  log.after_forms(forms);
  Grouping grouping = group_ops(flow, forms, target, fuse);
  log.after_grouping(grouping);

  Plan plan{.boundaries = std::move(grouping.boundaries)};
  for (; !grouping.groups.empty(); grouping.groups.pop_back()) {
    Group& group = grouping.groups.back();
    if (group.call != kNoOp) {
      plan.steps.push_back(lower_call(group.call, flow));
      continue;
    }
    auto [step, axes] = lower(group, flow, forms);
    log.after_lowering(step);
    legalize(step);
    log.after_legalization(step);
    if (step.kind == StepKind::Gemm && !describe_product(step, flow, forms, target, refused)) continue;
    schedule(step, axes, target);
    log.after("scheduling", step);
    plan.steps.push_back(std::move(step));
  }
  if (refused.size() > refused_before) return std::nullopt;

  if (fuse && target.can.tile_fusion != Target::TileFusion::None) fuse_tiles(plan, flow, forms, target);
  for (const Step& step : plan.steps) {
    if (!step.stages.empty()) log.after("tile fusion", step);
  }
  plan_memory(plan.steps, flow, forms);
  log.after_memory_plan(plan);

  for (OpId id = 0; id < flow.size(); ++id) plan.owners.push_back(flow[id].owner);
  plan.sizes = flow.sizes().formulas();
  return plan;
}

/// Starts again whenever a candidate for a quantised or depthwise GEMM is refused (forms/gemm_forms.h). The
/// plan keeps the guards behind the refusal, or it would also be used for constants and strides that deserve
/// a better one.
Plan plan_graph(const Graph& graph, const Target& target, bool fuse) {
  RefusedCandidates refused;
  SizeFormulas abandoned;
  while (true) {
    Dataflow flow(graph);
    if (std::optional<Plan> plan = run_passes(graph, flow, target, fuse, refused)) {
      plan->sizes.add_guards_of(abandoned);
      return std::move(*plan);
    }
    abandoned.add_guards_of(flow.sizes().formulas());
  }
}

}  // namespace

Plan optimize(const Graph& graph, const Target& target, bool fuse) {
  Plan plan;
  on_deep_stack([&] { plan = plan_graph(graph, target, fuse); });
  return plan;
}

}  // namespace tarry
