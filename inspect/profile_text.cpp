// A profile for the terminal.

#include <algorithm>

#include <fmt/format.h>

#include "inspect/report_text.h"
#include "inspect/totals.h"
#include "inspect/wording.h"

namespace tarry {
namespace {

using namespace inspect;

std::string share_of(const KernelProfile& kernel, const Totals& totals) {
  return fmt::format("{:.1f}%", 100 * 1e9 * kernel.seconds / std::max(totals.running, 1.0));
}

std::string place_of(const KernelProfile& kernel) {
  std::string place = inspect::place_of(CallSite(kernel.file.c_str(), kernel.line));
  for (const auto& [file, line] : kernel.callers)
    place += " < " + inspect::place_of(CallSite(file.c_str(), line));
  return place;
}

std::string left_out(std::int64_t all, int rows) {
  return all > rows ? fmt::format("  and {} more\n", all - rows) : "";
}

std::string totals_text(const History& history, const Totals& totals) {
  return fmt::format(
      "{} of {}: {} in {}\nrecording {}; planning {}, for {}; getting kernels {}, with {} compiled and {} "
      "from "
      "the disk cache\n{}",
      counted(std::ssize(history.runs), "flush"), counted(std::ssize(history.graphs), "distinct graph"),
      counted(totals.launches, "launch"), duration(totals.running), duration(totals.recording),
      duration(totals.planning), counted(totals.plans, "plan"), duration(totals.preparing), totals.compiled,
      totals.loaded, history.is_full ? "it reached its size limit, and the later flushes are missing\n" : "");
}

std::string kernels_text(const History& history, const Totals& totals, int rows) {
  const std::vector<KernelProfile> kernels = kernel_profiles(history);
  Table cells{{"share", "total", "launches", "median", "GB/s", "GFLOP/s", "kernel", "line", "shapes"}};
  if (std::ranges::any_of(kernels, [](const auto& kernel) { return !kernel.scope.empty(); }))
    cells.front().emplace_back("scope");
  for (const KernelProfile& kernel : kernels) {
    if (std::ssize(cells) > rows) break;
    cells.push_back({share_of(kernel, totals), duration(1e9 * kernel.seconds),
                     fmt::to_string(kernel.launches), duration(1e9 * kernel.median_seconds),
                     rate(kernel.bytes, kernel.seconds), rate(kernel.operations, kernel.seconds),
                     kernel.title, place_of(kernel), kernel.shapes, kernel.scope});
  }
  return table(cells, ">>>>>><<<<", "  ") + left_out(std::ssize(kernels), rows);
}

std::string causes_text(const History& history, int rows) {
  const std::vector<CauseTotal> causes = cause_totals(history);
  Table cells{{"flushes", "launches", "time", "first", "cause"}};
  for (const CauseTotal& cause : causes) {
    if (std::ssize(cells) > rows) break;
    const Run& run = history.runs[cause.first_flush];
    cells.push_back({fmt::to_string(cause.flushes), fmt::to_string(cause.launches), duration(cause.running),
                     fmt::to_string(cause.first_flush), cause_of(run, history.graphs[run.graph].graph)});
  }
  return table(cells, ">>>><", "  ") + left_out(std::ssize(causes), rows);
}

std::vector<int> flushes_with_reasons(const History& history) {
  std::vector<int> flushes;
  for (int flush = 0; flush < std::ssize(history.runs); ++flush) {
    if (!history.runs[flush].reason().empty()) flushes.push_back(flush);
  }
  return flushes;
}

std::string plans_text(const History& history, int rows) {
  const std::vector<int> flushes = flushes_with_reasons(history);
  Table cells{{"flush", "compiled", "loaded", "time", "why it planned or compiled"}};
  for (const int flush : flushes) {
    if (std::ssize(cells) > rows) break;
    const Run& run = history.runs[flush];
    cells.push_back({fmt::to_string(flush), fmt::to_string(run.kernels_from(ModuleSource::Compiler)),
                     fmt::to_string(run.kernels_from(ModuleSource::Disk)),
                     duration(static_cast<double>(run.preparing_end() - run.start)),
                     printable(run.reason())});
  }
  return flushes.empty() ? "" : '\n' + table(cells, ">>>><", "  ") + left_out(std::ssize(flushes), rows);
}

std::string compiles_text(const History& history, int flush) {
  const Run& run = history.runs[flush];
  const Analysis& analysis = history.graphs[run.graph];
  const std::string heading = fmt::format("flush {} ({})", flush, cause_of(run, analysis.graph));
  if (run.reason().empty()) return heading + " compiled nothing: it had a plan already\n";
  Table cells;
  const auto add = [&](int index, const auto& getting) {
    if (getting.source == ModuleSource::Memory) return;
    const KernelFacts& kernel = analysis.kernels[index];
    cells.push_back({std::string(name_of(getting.source)), fmt::format("kernel {}", index),
                     duration(static_cast<double>(getting.end - getting.start)),
                     title_of(analysis.graph, kernel),
                     inspect::place_of(analysis[work_of(analysis.graph, kernel).main].site)});
  };
  for (int index = 0; const Preparation& preparation : run.preparations) add(index++, preparation);
  for (const LaunchFacts& launch : run.launches) add(launch.kernel, launch);
  return fmt::format("{} needed a new {}:\n  {}\n{}", heading, run.plan_reason.empty() ? "kernel" : "plan",
                     printable(run.reason()),
                     cells.empty() ? "  it compiled nothing: the process had its kernels already\n"
                                   : table(cells, "<<><<", "  "));
}

}  // namespace

std::string Profile::text(int rows) const {
  const auto all = history();
  if (all->runs.empty()) return "nothing ran\n";
  const Totals totals = totals_of(*all);
  return fmt::format("{}\n{}\n{}{}", totals_text(*all, totals), kernels_text(*all, totals, rows),
                     causes_text(*all, rows), plans_text(*all, rows));
}

std::string Profile::slowest() const {
  const auto all = history();
  const std::vector<KernelProfile> kernels = kernel_profiles(*all);
  if (kernels.empty()) return "nothing ran\n";
  const KernelProfile& kernel = kernels.front();
  return fmt::format(
      "{}{} made the slowest kernel: {}\n{} of the time in kernels: {} in {}, at {} GB/s and {} GFLOP/s\n"
      "its last launch was in flush {}:\n{}",
      kernel.line != 0 ? place_of(kernel) : "an unknown line",
      kernel.scope.empty() ? "" : " in " + kernel.scope, kernel.title, share_of(kernel, totals_of(*all)),
      duration(1e9 * kernel.seconds), counted(kernel.launches, "launch"), rate(kernel.bytes, kernel.seconds),
      rate(kernel.operations, kernel.seconds), kernel.flush,
      kernel_text(all->analysis_of(kernel.flush), kernel.kernel));
}

std::string Profile::why_compiled(std::optional<int> flush) const {
  const auto all = history();
  if (flush) return compiles_text(*all, all->checked(*flush));
  std::vector<std::string> parts;
  for (const int each : flushes_with_reasons(*all)) parts.push_back(compiles_text(*all, each));
  return parts.empty() ? "no flush needed a new plan\n" : fmt::format("{}", fmt::join(parts, "\n"));
}

}  // namespace tarry
