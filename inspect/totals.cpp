#include "inspect/totals.h"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "inspect/names.h"
#include "inspect/wording.h"

namespace tarry::inspect {
namespace {

double time_running(const Run& run) {
  double time = 0;
  for (const LaunchFacts& launch : run.launches) time += static_cast<double>(launch.end - launch.start);
  return time;
}

/// The shapes that say most about an op's work: a reduction's operands, or else its result.
std::string shapes_of(const Graph& graph, const GraphOp& op) {
  if (!is_reduction(op.kind)) return type_of(op);
  const std::string first = type_of(graph.ops[op.operands[0]]);
  return op.arity == 1 ? first : fmt::format("{} x {}", first, type_of(graph.ops[op.operands[1]]));
}

KernelProfile describe(const Analysis& analysis, const KernelFacts& kernel) {
  const GraphOp& main = analysis[work_of(analysis.graph, kernel).main];
  KernelProfile profile{.title = title_of(analysis.graph, kernel),
                        .file = printable(main.site.file),
                        .line = line_number(main.site),
                        .scope = scope_of(main.site),
                        .shapes = shapes_of(analysis.graph, main)};
  for (const CallSite& caller : callers_of(main.site))
    profile.callers.emplace_back(printable(caller.file), line_number(caller));
  return profile;
}

}  // namespace

Totals totals_of(const History& history) {
  Totals totals;
  for (const Run& run : history.runs) {
    totals.launches += std::ssize(run.launches);
    totals.plans += run.plan_reason.empty() ? 0 : 1;
    totals.compiled += run.kernels_from(ModuleSource::Compiler);
    totals.loaded += run.kernels_from(ModuleSource::Disk);
    totals.recording += static_cast<double>(run.start - run.recording_start);
    totals.planning += static_cast<double>(run.planning_end() - run.start);
    totals.preparing += static_cast<double>(run.preparing_end() - run.planning_end());
    totals.running += time_running(run);
  }
  return totals;
}

std::vector<KernelProfile> kernel_profiles(const History& history) {
  std::vector<KernelProfile> profiles;
  Signatures signatures(Signatures::NamedPlaces::Apart);
  std::vector<std::vector<int>> rows;  // By graph and kernel.
  for (const Analysis& analysis : history.graphs) {
    rows.emplace_back();
    for (const KernelFacts& kernel : analysis.kernels) {
      const int row = rows.back().emplace_back(signatures.of(analysis, kernel));
      const KernelProfile own = describe(analysis, kernel);
      if (row == std::ssize(profiles)) profiles.push_back(own);
      profiles[row].scope = common_scope(profiles[row].scope, own.scope);
    }
  }

  std::vector<std::vector<double>> times(profiles.size());
  for (int flush = 0; const Run& run : history.runs) {
    for (const LaunchFacts& launch : run.launches) {
      const int row = rows[run.graph][launch.kernel];
      KernelProfile& profile = profiles[row];
      profile.flush = flush;
      profile.kernel = launch.kernel;
      profile.seconds += times[row].emplace_back(1e-9 * static_cast<double>(launch.end - launch.start));
      profile.bytes += static_cast<double>(launch.bytes);
      profile.operations += launch.operations;
    }
    ++flush;
  }
  for (std::size_t row = 0; row < profiles.size(); ++row) {
    profiles[row].launches = std::ssize(times[row]);
    profiles[row].median_seconds = quantile(times[row], 0.5);
  }
  std::erase_if(profiles, [](const KernelProfile& profile) { return profile.launches == 0; });
  std::ranges::stable_sort(profiles, std::greater(), &KernelProfile::seconds);
  return profiles;
}

std::vector<CauseTotal> cause_totals(const History& history) {
  std::vector<CauseTotal> totals;
  std::map<std::tuple<std::string_view, const char*, std::uint32_t>, std::size_t> places;
  for (int flush = 0; const Run& run : history.runs) {
    const CallSite& site = run.site.line != 0 ? run.site : history.graphs[run.graph].graph.ops.back().site;
    const auto [place, is_new] = places.try_emplace({run.cause, site.file, site.line}, totals.size());
    if (is_new) totals.push_back({flush});
    CauseTotal& total = totals[place->second];
    ++total.flushes;
    total.launches += std::ssize(run.launches);
    total.running += time_running(run);
    ++flush;
  }
  std::ranges::stable_sort(totals, std::greater(), &CauseTotal::flushes);
  return totals;
}

double quantile(std::vector<double>& values, double share) {
  if (values.empty()) return 0;
  const auto place =
      values.begin() + static_cast<std::ptrdiff_t>(share * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, place);
  return *place;
}

}  // namespace tarry::inspect
