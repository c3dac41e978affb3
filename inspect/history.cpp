#include "inspect/history.h"

#include <algorithm>

#include "graph/fail.h"
#include "inspect/wording.h"

namespace tarry::inspect {

std::int64_t Run::planning_end() const {
  return preparations.empty() ? start : std::ranges::min(preparations, {}, &Preparation::start).start;
}

std::int64_t Run::preparing_end() const {
  return preparations.empty() ? planning_end() : std::ranges::max(preparations, {}, &Preparation::end).end;
}

std::int64_t Run::kernels_from(ModuleSource source) const {
  return std::ranges::count(preparations, source, &Preparation::source) +
         std::ranges::count(launches, source, &LaunchFacts::source);
}

std::string Run::reason() const {
  if (!plan_reason.empty() || kernels_from(ModuleSource::Compiler) + kernels_from(ModuleSource::Disk) == 0)
    return plan_reason;
  return "its plan held, but a kernel needed another variant for these sizes or addresses";
}

int History::checked(int flush) const {
  const int count = static_cast<int>(runs.size());
  if (flush >= -count && flush < count) return flush < 0 ? flush + count : flush;
  throw Error(ErrorKind::Index,
              fmt::format("there is no flush {}: the profile has {}, numbered from 0", flush, count));
}

Analysis History::analysis_of(int flush) const {
  const Run& run = runs[flush];
  Analysis analysis = graphs[run.graph];
  for (const auto& [id, op] : run.changes) analysis.graph.ops[id] = op;
  analysis.flush = flush;
  analysis.cause = cause_of(run, analysis.graph);
  for (const LaunchFacts& launch : run.launches) {
    analysis.kernels[launch.kernel].bytes = launch.bytes;
    analysis.kernels[launch.kernel].nanoseconds = launch.end - launch.start;
  }
  return analysis;
}

std::string_view name_of(ModuleSource source) {
  return source == ModuleSource::Compiler ? "compiled" : source == ModuleSource::Disk ? "loaded" : "ready";
}

std::string cause_of(const Run& run, const Graph& graph) {
  // Not every call that flushes knows its line, but the op that it waits for does.
  return run.site.line != 0
             ? fmt::format("{}, by {}", printable(run.cause), call_of(run.site))
             : fmt::format("{}, after {}", printable(run.cause), call_of(graph.ops.back().site));
}

}  // namespace tarry::inspect
