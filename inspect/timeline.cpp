#include "inspect/timeline.h"

#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include "inspect/wording.h"

namespace tarry::inspect {
namespace {

using Visit = std::function<void(const Interval&)>;

/// For each kernel, an interval with its name and place.
std::vector<Interval> blanks_for(const Analysis& analysis) {
  std::vector<Interval> blanks;
  for (const KernelFacts& kernel : analysis.kernels) {
    const CallSite& site = analysis[work_of(analysis.graph, kernel).main].site;
    blanks.push_back({.track = fmt::format("stream {} on {}", analysis.stream, printable(analysis.target)),
                      .category = "run",
                      .name = title_of(analysis.graph, kernel),
                      .details = {{"kernel", fmt::to_string(blanks.size())},
                                  {"line", place_of(site)},
                                  {"scope", scope_of(site)}}});
  }
  return blanks;
}

void walk_compiles(const Run& run, const std::vector<Interval>& blanks, const Visit& visit) {
  std::vector<std::size_t> order(run.preparations.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t kernel) { return run.preparations[kernel].start; });
  std::vector<std::int64_t> track_ends;
  for (const std::size_t kernel : order) {
    const auto& [start, end, source] = run.preparations[kernel];
    if (source == ModuleSource::Memory) continue;
    auto track = std::ranges::find_if(track_ends, [&](std::int64_t busy) { return busy <= start; });
    if (track == track_ends.end()) track = track_ends.insert(track, 0);
    *track = end;
    const Interval& blank = blanks[kernel];
    visit({fmt::format("{}, compiler {}", blank.track, track - track_ends.begin()), "compile",
           fmt::format("{}: {}", name_of(source), blank.name), start, end, blank.details});
  }
}

}  // namespace

void walk_timeline(const History& history, const Visit& visit) {
  std::vector<std::vector<Interval>> blanks;
  for (const Analysis& analysis : history.graphs) blanks.push_back(blanks_for(analysis));
  for (int flush = 0; flush < std::ssize(history.runs); ++flush) {
    const Run& run = history.runs[flush];
    if (blanks[run.graph].empty()) continue;
    const std::string& track = blanks[run.graph].front().track;
    if (run.recording_start < run.start) visit({track, "record", "record", run.recording_start, run.start});
    visit({track,
           "flush",
           "flush",
           run.start,
           run.end,
           {{"flush", fmt::to_string(flush)}, {"cause", cause_of(run, history.graphs[run.graph].graph)}}});
    if (!run.plan_reason.empty()) {
      visit({track, "plan", "plan", run.start, run.planning_end(), {{"reason", run.plan_reason}}});
      visit({track, "compile", "compile", run.planning_end(), run.preparing_end()});
      walk_compiles(run, blanks[run.graph], visit);
    }
    for (const LaunchFacts& launch : run.launches) {
      Interval interval = blanks[run.graph][launch.kernel];
      interval.start = launch.start;
      interval.end = launch.end;
      const double seconds = 1e-9 * static_cast<double>(launch.end - launch.start);
      interval.details.emplace_back("GB/s", rate(static_cast<double>(launch.bytes), seconds));
      interval.details.emplace_back("GFLOP/s", rate(launch.operations, seconds));
      if (launch.source != ModuleSource::Memory)
        interval.details.emplace_back("its code was", name_of(launch.source));
      visit(interval);
    }
  }
}

}  // namespace tarry::inspect
