// Everything that is reported as JSON. It is in one file, since the library for it is slow to compile.

#include "inspect/json_forms.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "inspect/names.h"
#include "inspect/schedule_json.h"
#include "inspect/system.h"
#include "inspect/timeline.h"
#include "inspect/totals.h"
#include "inspect/wording.h"
#include "tarry/compare.h"
#include "tarry/debug.h"

namespace tarry {
namespace {

using namespace inspect;
using Json = nlohmann::ordered_json;

std::string compact(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

/// An object whose lists have an item to a line, so that two of them diff well.
class Document {
 public:
  explicit Document(std::initializer_list<const char*> lists) {
    for (const char* name : lists) lists_.emplace_back(name, "");
  }

  void set(const char* name, const Json& value) {
    fields_ += fmt::format("\"{}\": {},\n", name, compact(value));
  }
  void add(std::string_view list, const Json& item) {
    std::string& items = std::ranges::find(lists_, list, &List::first)->second;
    items.append(items.empty() ? "\n" : ",\n").append(compact(item));
  }

  std::string text() const {
    std::vector<std::string> parts;
    for (const auto& [name, items] : lists_) parts.push_back(fmt::format("\"{}\": [{}\n]", name, items));
    return fmt::format("{{{}{}}}\n", fields_, fmt::join(parts, ",\n"));
  }

 private:
  using List = std::pair<std::string_view, std::string>;
  std::string fields_;
  std::vector<List> lists_;
};

double seconds(auto nanoseconds) { return static_cast<double>(nanoseconds) / 1e9; }

Json graph_json(const Analysis& analysis) {
  Json json{{"stream", analysis.stream}, {"target", analysis.target}, {"fused", analysis.fused}};
  if (analysis.flush < 0) return json;
  json["flush"] = analysis.flush;
  json["cause"] = analysis.cause;
  return json;
}

Json op_json(const Analysis& analysis, int graph, OpId id) {
  const GraphOp& op = analysis[id];
  Json json{{"graph", graph},
            {"id", id},
            {"kind", name_of(op.kind)},
            {"primitive", primitive_of(op)},
            {"expression", expression_of(analysis.graph, id)},
            {"operands", op.operands},
            {"dtype", to_string(op.dtype)},
            {"shape", std::vector(op.shape.begin(), op.shape.end())},
            {"output", op.output},
            {"call", op.site.op},
            {"file", file_of(op.site)},
            {"line", line_number(op.site)},
            {"scope", scope_path(op.site.scope)}};
  for (const CallSite& caller : callers_of(op.site))
    json["callers"].push_back({{"file", file_of(caller)}, {"line", line_number(caller)}});
  return json;
}

Json kernel_json(const Analysis& analysis, int graph, int id) {
  const KernelFacts& kernel = analysis.kernels[id];
  const Work work = work_of(analysis.graph, kernel);
  Json json{{"graph", graph},
            {"id", id},
            {"title", title_of(analysis.graph, kernel)},
            {"ops", kernel.ops},
            {"main_op", work.main},
            {"reads", kernel.reads},
            {"writes", kernel.writes},
            {"copies", kernel.copies},
            {"bytes", kernel.bytes},
            {"operations", work.operations}};
  if (!kernel.schedule->strategies.empty()) json["schedule"] = json_of(*kernel.schedule);
  if (kernel.nanoseconds >= 0) json["seconds"] = seconds(kernel.nanoseconds);
  return json;
}

/// `finish(json, analysis, kernel)` adds a kernel's source.
void add_graphs(Document& document, std::span<const Analysis> graphs, const auto& finish) {
  for (int graph = 0; graph < std::ssize(graphs); ++graph) {
    const Analysis& analysis = graphs[graph];
    document.add("graphs", graph_json(analysis));
    for (OpId id = 0; id < std::ssize(analysis.graph.ops); ++id)
      document.add("ops", op_json(analysis, graph, id));
    for (int id = 0; id < std::ssize(analysis.kernels); ++id) {
      Json json = kernel_json(analysis, graph, id);
      finish(json, analysis, analysis.kernels[id]);
      document.add("kernels", json);
    }
    for (const BoundaryFacts& boundary : analysis.boundaries) {
      document.add("boundaries", {{"graph", graph},
                                  {"op", boundary.op},
                                  {"writer", boundary.writer},
                                  {"readers", boundary.readers},
                                  {"bytes", cost_of(analysis, boundary)},
                                  {"reason", boundary.reason}});
    }
    for (const auto& [first, period, count] : find_repeats(analysis))
      document.add("repeats", {{"graph", graph}, {"first", first}, {"period", period}, {"count", count}});
  }
}

Json flush_json(const History& history, int flush) {
  const Run& run = history.runs[flush];
  const Analysis& analysis = history.graphs[run.graph];
  Json json{{"id", flush},
            {"stream", analysis.stream},
            {"cause", cause_of(run, analysis.graph)},
            {"start_seconds", seconds(run.start)},
            {"seconds", seconds(run.end - run.start)},
            {"launches", run.launches.size()}};
  if (!run.plan_reason.empty()) json["plan_reason"] = run.plan_reason;
  json["kernels_compiled"] = run.kernels_from(ModuleSource::Compiler);
  json["kernels_loaded"] = run.kernels_from(ModuleSource::Disk);
  return json;
}

Json measurement_json(const Measurement& measurement) {
  return {{"cold_seconds", measurement.cold_seconds},
          {"kernels_compiled", measurement.kernels_compiled},
          {"kernels_loaded", measurement.kernels_loaded},
          {"warm_seconds", measurement.warm_seconds},
          {"warm_low_seconds", measurement.warm_low_seconds},
          {"warm_high_seconds", measurement.warm_high_seconds},
          {"runs", measurement.runs},
          {"launches", measurement.launches},
          {"bytes_moved", measurement.bytes_moved},
          {"bytes_peak", measurement.bytes_peak}};
}

Json json_of(const Comparison& comparison) {
  return {{"name", comparison.name},
          {"speedup", comparison.speedup()},
          {"agree", comparison.agree},
          {"identical", comparison.identical},
          {"error", comparison.error},
          {"disagreement", comparison.disagreement},
          {"fused", measurement_json(comparison.fused)},
          {"unfused", measurement_json(comparison.unfused)}};
}

}  // namespace

std::string Report::json() const {
  Document document{"graphs", "ops", "kernels", "boundaries", "repeats"};
  add_graphs(document, *graphs_,
             [](Json& json, const Analysis&, const KernelFacts& kernel) { json["source"] = *kernel.source; });
  return document.text();
}

std::string inspect::page_json(std::span<const Analysis> graphs, const Lines& lines) {
  Document document{"graphs", "ops", "kernels", "boundaries", "repeats", "sources", "lines"};
  std::map<Source, int> sources;
  add_graphs(document, graphs, [&](Json& json, const Analysis& analysis, const KernelFacts& kernel) {
    const auto [known, is_new] = sources.try_emplace(kernel.source, sources.size());
    if (is_new) document.add("sources", *kernel.source);
    json["source"] = known->second;
    Json& edges = json["edges"] = Json::array();
    for (const auto& [from, to, is_read] : edges_of(analysis.graph, kernel))
      edges.push_back({from, to, is_read});
  });
  std::set<std::pair<std::string_view, std::uint32_t>> quoted;
  const auto quote = [&](const CallSite& site) {
    if (site.line != 0 && quoted.emplace(site.file, site.line).second)
      document.add("lines",
                   {{"file", file_of(site)}, {"line", line_number(site)}, {"text", lines.text(site)}});
  };
  for (const Analysis& analysis : graphs) {
    for (const GraphOp& op : analysis.graph.ops) {
      quote(op.site);
      std::ranges::for_each(callers_of(op.site), quote);
    }
  }
  return document.text();
}

std::string Profile::json() const {
  const auto all = history();
  const Totals totals = totals_of(*all);
  Document document{"kernels", "flushes"};
  document.set("totals", {{"launches", totals.launches},
                          {"plans", totals.plans},
                          {"kernels_compiled", totals.compiled},
                          {"kernels_loaded", totals.loaded},
                          {"recording_seconds", seconds(totals.recording)},
                          {"planning_seconds", seconds(totals.planning)},
                          {"compiling_seconds", seconds(totals.preparing)},
                          {"running_seconds", seconds(totals.running)},
                          {"complete", !all->is_full}});
  for (const KernelProfile& kernel : kernel_profiles(*all)) {
    Json json{{"title", kernel.title},     {"file", kernel.file},
              {"line", kernel.line},       {"scope", kernel.scope},
              {"shapes", kernel.shapes},   {"flush", kernel.flush},
              {"kernel", kernel.kernel},   {"launches", kernel.launches},
              {"seconds", kernel.seconds}, {"median_seconds", kernel.median_seconds},
              {"bytes", kernel.bytes},     {"operations", kernel.operations}};
    for (const auto& [file, line] : kernel.callers)
      json["callers"].push_back({{"file", file}, {"line", line}});
    document.add("kernels", json);
  }
  for (int flush = 0; flush < std::ssize(all->runs); ++flush)
    document.add("flushes", flush_json(*all, flush));
  return document.text();
}

std::string Profile::timeline() const {
  // The Trace Event Format, whose times are microseconds.
  Document document{"traceEvents"};
  std::map<std::string, std::size_t> tracks;
  walk_timeline(*history(), [&](const Interval& interval) {
    const auto [track, is_new] = tracks.try_emplace(interval.track, tracks.size() + 1);
    Json event{{"pid", 1}, {"tid", track->second}, {"ph", "M"}, {"name", "thread_name"}};
    event["args"]["name"] = interval.track;
    if (is_new) document.add("traceEvents", event);
    event["ph"] = "X";
    event["name"] = interval.name;
    event["cat"] = interval.category;
    event["ts"] = static_cast<double>(interval.start) / 1e3;
    event["dur"] = static_cast<double>(interval.end - interval.start) / 1e3;
    Json& details = event["args"] = Json::object();
    for (const auto& [name, value] : interval.details) details[name] = value;
    document.add("traceEvents", event);
  });
  return document.text();
}

std::string Comparison::json() const { return compact(json_of(*this)) + '\n'; }

std::string comparison_json(List<Comparison> comparisons) {
  Document document{"comparisons"};
  for (const Comparison& comparison : comparisons) document.add("comparisons", json_of(comparison));
  return document.text();
}

std::string system_json() {
  const SystemFacts system = survey_system();
  Document document{"devices"};
  document.set("version", system.version);
  document.set("instruction_set", system.instruction_set);
  document.set("instruction_sets", system.instruction_sets);
  document.set("threads", system.threads);
  document.set("cuda_problem", system.cuda_problem);
  document.set("cache", {{"folder", system.cache_folder},
                         {"state", system.cache_state},
                         {"files", system.cache_files},
                         {"bytes", system.cache_bytes}});
  for (const auto& [name, description] : system.devices)
    document.add("devices", {{"name", name}, {"description", description}});
  return document.text();
}

}  // namespace tarry
