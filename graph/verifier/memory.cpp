#include <algorithm>
#include <set>

#include "graph/verifier/subject.h"
#include "graph/verifier/verifier.h"

namespace tarry {

void verify_memory(const Plan& plan, const Graph& graph) {
  std::set<OpId> live;
  for (OpId id = 0; id < std::ssize(graph.ops); ++id) {
    if (graph.ops[id].kind == OpKind::Input) live.insert(id);
  }
  const auto is_the_users = [&](OpId buffer) {
    if (buffer >= std::ssize(graph.ops)) return false;
    const GraphOp& op = graph.ops[buffer];
    return op.kind == OpKind::Input ? !op.donated : op.output;
  };
  for (int number = 0; const Step& step : plan.steps) {
    const Subject subject{"step", number++};
    for (const Allocation& allocation : step.allocations) {
      subject.require(allocation.source == kNoOp || live.contains(allocation.source),
                      "the buffer that it copies or reuses is there");
      subject.require(
          allocation.kind != Allocation::Kind::Reuse ||
              (std::ranges::count(step.releases, allocation.source) > 0 && !is_the_users(allocation.source)),
          "it overwrites only what nothing reads again");
      subject.require(step.kind != StepKind::Extern || allocation.kind == Allocation::Kind::Fresh,
                      "a call's results have memory of their own");
      subject.require(live.insert(allocation.op).second, "no other step writes its results");
    }
    for (const OpId buffer : step.buffers) subject.require(live.contains(buffer), "its buffers are there");
    for (const OpId buffer : step.releases)
      subject.require(live.erase(buffer) == 1, "it releases only what is there");
  }
  for (OpId id = 0; id < std::ssize(graph.ops); ++id)
    Subject{"op", id}.require(!graph.ops[id].output || live.contains(id), "an output is there at the end");
}

}  // namespace tarry
