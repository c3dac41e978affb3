#include <algorithm>

#include <nlohmann/json.hpp>

#include "inspect/names.h"
#include "inspect/schedule_json.h"
#include "inspect/trace_calls.h"
#include "inspect/trace_format.h"
#include "inspect/wording.h"

namespace tarry::inspect {
namespace {

using Json = nlohmann::json;

std::string line_of(const Json& record) {
  return record.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json list_of(const auto& numbers, int count = kMaxRank) {
  Json list = Json::array();
  for (const std::int64_t number : numbers) {
    if (std::ssize(list) < count) list.push_back(number);
  }
  return list;
}

/// What may change between the runs of one plan.
Json sizes_of(const GraphOp& op, const Graph& graph) {
  Json json{{"shape", list_of(op.shape)}};
  if (op.kind == OpKind::Constant) json["bits"] = op.immediate;
  if (op.strided || has_index_map(op.kind)) json["step"] = list_of(op.map.step, op.shape.rank());
  if (has_index_map(op.kind)) json["start"] = list_of(op.map.start, graph.ops[op.operands[0]].shape.rank());
  return json;
}

Json encode(const GraphOp& op, const Graph& graph, int site) {
  Json json = sizes_of(op, graph);
  json["kind"] = name_of(op.kind);
  json["dtype"] = to_string(op.dtype);
  json["site"] = site;
  if (op.scalar != ScalarOp::Cast) json["scalar"] = info(op.scalar).name;
  if (op.arity > 0) json["operands"] = op.operands;
  if (!op.dims.empty()) json["axes"] = list_of(op.dims);
  if (has_index_map(op.kind)) {
    json["along"] = list_of(op.map.along, op.shape.rank());
    json["whole"] = list_of(op.map.whole);
  }
  if (op.kind == OpKind::Call) encode_call(*op.call, json);
  if (op.strided) json["strided"] = true;
  if (op.output) json["output"] = true;
  if (op.any_order) json["any_order"] = true;
  if (op.donated) json["donated"] = true;
  if (op.shared_bytes) json["shared_bytes"] = true;
  return json;
}

}  // namespace

std::string TraceEncoder::header(bool is_full) const {
  return fmt::format(R"({}"version":{},"records":{:12},"full":{:>5}}})"
                     "\n",
                     trace_opening(), kTraceVersion, count_, is_full);
}

void TraceEncoder::append(const std::string& record) {
  pending_.append(record) += '\n';
  ++count_;
}

int TraceEncoder::site_number(const CallSite& site) {
  const auto [known, is_new] = sites_.try_emplace({site.file, site.line, site.op, site.scope}, sites_.size());
  if (!is_new) return known->second;
  Json record{{"record", "site"},
              {"file", site.file},
              {"line", line_number(site)},
              {"call", site.op},
              {"scope", scope_path(site.scope)},
              {"text", lines_->text(site)}};
  for (const CallSite& caller : callers_of(site))
    record["callers"].push_back(
        {{"file", caller.file}, {"line", line_number(caller)}, {"text", lines_->text(caller)}});
  append(line_of(record));
  return known->second;
}

int TraceEncoder::source_number(const Source& source) {
  const auto [known, is_new] = sources_.try_emplace(source, sources_.size());
  if (is_new) append(line_of({{"record", "source"}, {"text", *source}}));
  return known->second;
}

int TraceEncoder::graph_number(int index, const Analysis& analysis) {
  const auto [known, is_new] = graphs_.try_emplace(index, graphs_.size());
  if (!is_new) return known->second;
  Json record{{"record", "graph"}, {"stream", analysis.stream}, {"target", analysis.target}};
  record["fused"] = analysis.fused;
  record["kernels"] = record["boundaries"] = Json::array();
  for (const GraphOp& op : analysis.graph.ops)
    record["ops"].push_back(encode(op, analysis.graph, site_number(op.site)));
  for (const KernelFacts& kernel : analysis.kernels) {
    record["kernels"].push_back({{"ops", kernel.ops},
                                 {"reads", kernel.reads},
                                 {"writes", kernel.writes},
                                 {"copies", kernel.copies},
                                 {"source", source_number(kernel.source)},
                                 {"bytes", kernel.bytes}});
    if (!kernel.schedule->strategies.empty())
      record["kernels"].back()["schedule"] = json_of(*kernel.schedule);
  }
  for (const auto& [op, reason, writer, readers, parts] : analysis.boundaries) {
    record["boundaries"].push_back(
        {{"op", op}, {"reason", reason}, {"writer", writer}, {"readers", readers}, {"parts", parts}});
  }
  append(line_of(record));
  return known->second;
}

std::string TraceEncoder::records(const Run& run, const Analysis& analysis) {
  Json record{{"record", "flush"},
              {"graph", graph_number(run.graph, analysis)},
              {"cause", run.cause},
              {"site", site_number(run.site)},
              {"recording_start", run.recording_start},
              {"start", run.start},
              {"end", run.end}};
  Json& changes = record["changes"] = Json::array();
  for (const auto& [id, op] : run.changes) changes.emplace_back(sizes_of(op, analysis.graph))["op"] = id;
  Json& launches = record["launches"] = Json::array();
  for (const auto& [kernel, start, end, bytes, operations, source] : run.launches) {
    launches.push_back({kernel, start, end, bytes, operations});
    if (source != ModuleSource::Memory) launches.back().push_back(name_of(source));
  }
  if (!run.plan_reason.empty()) {
    record["plan"] = run.plan_reason;
    Json& preparations = record["preparations"] = Json::array();
    for (const auto& [start, end, source] : run.preparations)
      preparations.push_back({name_of(source), start, end});
  }
  append(line_of(record));
  return std::exchange(pending_, {});
}

}  // namespace tarry::inspect
