#include "fusion/optimizer.h"

#include "fusion/grouping/grouping.h"
#include "fusion/lowering/lowering.h"
#include "fusion/scheduling/schedule.h"
#include "fusion/steps/memory_plan.h"
#include "fusion/steps/tile_fusion.h"
#include "runtime/own_threads.h"

namespace tarry {
namespace {

Plan run_passes(const Graph& graph, const Target& target, bool fuse) {
  using namespace fusion;
  Dataflow flow(graph);
  const std::vector<OpForm> forms = choose_forms(flow, target);
  auto [groups, boundaries] = group_ops(flow, forms, target, fuse);

  Plan plan{.boundaries = std::move(boundaries)};
  for (; !groups.empty(); groups.pop_back()) {
    if (groups.back().call != kNoOp) {
      plan.steps.push_back(lower_call(groups.back().call, flow));
      continue;
    }
    auto [step, axes] = lower(groups.back(), flow, forms);
    schedule(step.program, axes, target);
    plan.steps.push_back(std::move(step));
  }
  if (fuse && target.can.tile_fusion != Target::TileFusion::None) fuse_tiles(plan, flow, forms, target);
  plan_memory(plan.steps, flow, forms);

  for (OpId id = 0; id < flow.size(); ++id) plan.owners.push_back(flow[id].owner);
  plan.sizes = flow.sizes().formulas();
  return plan;
}

}  // namespace

Plan optimize(const Graph& graph, const Target& target, bool fuse) {
  Plan plan;
  on_deep_stack([&] { plan = run_passes(graph, target, fuse); });
  return plan;
}

}  // namespace tarry
