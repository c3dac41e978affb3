#include <algorithm>
#include <limits>

#include "inspect/graph_rules.h"
#include "inspect/json_field.h"
#include "inspect/names.h"
#include "inspect/schedule_json.h"
#include "inspect/trace_calls.h"
#include "inspect/trace_format.h"
#include "inspect/wording.h"
#include "io/byte_size.h"

namespace tarry::inspect {
namespace {

using Json = nlohmann::json;

constexpr std::size_t kLongestHeader = 4096;
constexpr int kOpKinds = static_cast<int>(OpKind::Result) + 1;

void read_sizes(const Field& json, GraphOp& op) {
  op.shape = json["shape"].per_axis(1);
  if (op.kind == OpKind::Constant) op.immediate = json["bits"].bits();
  if (op.strided || has_index_map(op.kind))
    std::ranges::copy(json["step"].per_axis(-kMostBytes), op.map.step.begin());
  if (has_index_map(op.kind)) std::ranges::copy(json["start"].per_axis(0), op.map.start.begin());
}

void check(const Graph& graph) {
  for (OpId id = 0; id < std::ssize(graph.ops); ++id) {
    if (const char* problem = problem_with(graph, id)) throw Damage{fmt::format("op {} {}", id, problem)};
  }
  for (OpId id = 0; id < std::ssize(graph.ops); ++id) {
    if (const char* problem = is_extern(graph.ops[id].kind) ? problem_with_call(graph, id) : nullptr)
      throw Damage{fmt::format("op {} {}", id, problem)};
  }
}

ModuleSource source_from(const Field& json) {
  return ModuleSource(json.choice(3, [](int source) { return name_of(ModuleSource(source)); }));
}

class Decoder {
 public:
  explicit Decoder(std::int64_t version) : version_(version) {}

  void read(const Field& record) {
    const std::string& kind = record["record"].text();
    if (kind == "site") return read_site(record);
    if (kind == "source")
      return sources_.push_back(std::make_shared<const std::string>(record["text"].text()));
    if (kind == "graph") return history_.graphs.push_back(graph_from(record));
    if (kind == "flush") return history_.runs.push_back(run_from(record));
    throw Damage{fmt::format("{} is no kind of record", quote(kind))};
  }

  History finish(bool is_full) {
    history_.is_full = is_full;
    history_.lines = std::make_shared<const Lines>(std::move(lines_));
    return std::move(history_);
  }

 private:
  /// The file and line of a site or of one of its callers. Their text is noted.
  CallSite read_line(const Field& json) {
    const std::int64_t line = json["line"].number(-1, std::numeric_limits<int>::max());
    const CallSite site(intern(json["file"].text()), line < 0 ? CallSite::kNamedPlace : line);
    lines_.add(site, json["text"].text());
    return site;
  }

  void read_site(const Field& record) {
    CallSite chain("", 0);
    const std::vector<Field> callers =
        record.has("callers") ? record["callers"].items() : std::vector<Field>();
    for (auto caller = callers.rbegin(); caller != callers.rend(); ++caller)
      chain = called_from(read_line(*caller), chain);
    CallSite site = called_from(read_line(record), chain);
    site.op = intern(record["call"].text());
    site.scope = scope_id(record["scope"].text());
    sites_.push_back(site);
  }

  CallSite site_from(const Field& json) const { return sites_[json["site"].index(sites_.size())]; }

  GraphOp op_from(const Field& json) const {
    GraphOp op;
    op.kind = OpKind(json["kind"].choice(kOpKinds, [](int kind) { return name_of(OpKind(kind)); }));
    op.dtype = json["dtype"].dtype();
    op.site = site_from(json);
    op.strided = json.flag("strided");
    op.output = json.flag("output");
    op.any_order = json.flag("any_order");
    op.donated = json.flag("donated");
    op.shared_bytes = json.flag("shared_bytes");
    if (json.has("scalar")) {
      const auto name = [](int scalar) { return std::string_view(kScalarOps[scalar].name); };
      op.scalar = ScalarOp(json["scalar"].choice(std::size(kScalarOps), name));
    }
    if (json.has("operands")) {
      for (const Field& operand :
           json["operands"].items(0, op.kind == OpKind::Call ? kMaxCallOperands : kMaxOperands))
        op.operands.push_back(operand.index(std::numeric_limits<OpId>::max()));
      op.arity = static_cast<std::uint16_t>(op.operands.size());
    }
    if (json.has("axes")) op.dims = json["axes"].axes();
    if (has_index_map(op.kind)) {
      std::ranges::copy(json["along"].per_axis(IndexMap::kBroadcast, kMaxRank - 1), op.map.along.begin());
      op.map.whole = json["whole"].axes();
    }
    if (op.kind == OpKind::Call) op.call = decode_call(json);
    read_sizes(json, op);
    return op;
  }

  Analysis graph_from(const Field& record) const {
    Analysis analysis{.stream = record["stream"].index(std::numeric_limits<int>::max()),
                      .target = record["target"].text(),
                      .fused = record.flag("fused")};
    const Json upgraded = version_ == 1 ? upgrade_calls(record["ops"].json()) : Json();
    for (const Field& op : (version_ == 1 ? Field(upgraded, "ops") : record["ops"]).items(1))
      analysis.graph.ops.push_back(op_from(op));
    check(analysis.graph);
    const std::size_t ops = analysis.graph.ops.size();
    for (const Field& kernel : record["kernels"].items()) {
      analysis.kernels.push_back(
          {.ops = kernel["ops"].indices(ops),
           .reads = kernel["reads"].indices(ops),
           .writes = kernel["writes"].indices(ops),
           .copies = kernel["copies"].indices(ops),
           .source = sources_[kernel["source"].index(sources_.size())],
           .schedule = std::make_shared<const Schedule>(
               kernel.has("schedule") ? schedule_from(kernel["schedule"], ops) : Schedule()),
           .bytes = kernel["bytes"].number()});
      const KernelFacts& facts = analysis.kernels.back();
      if (facts.ops.empty() || !std::ranges::is_sorted(facts.ops) ||
          std::ranges::any_of(facts.copies, [&](OpId id) { return analysis[id].arity == 0; })) {
        throw Damage{fmt::format("kernel {} has impossible ops", analysis.kernels.size() - 1)};
      }
    }
    const std::size_t kernels = analysis.kernels.size();
    for (const Field& boundary : record["boundaries"].items()) {
      analysis.boundaries.push_back({.op = boundary["op"].index(ops),
                                     .reason = boundary["reason"].text(),
                                     .writer = boundary["writer"].index(kernels),
                                     .readers = boundary["readers"].indices(kernels),
                                     .parts = boundary["parts"].number()});
    }
    return analysis;
  }

  Run run_from(const Field& record) {
    Run run{.graph = record["graph"].index(history_.graphs.size()),
            .cause = intern(record["cause"].text()),
            .site = site_from(record),
            .recording_start = record["recording_start"].number()};
    run.start = record["start"].number(run.recording_start);
    run.end = record["end"].number(run.start);
    Analysis& analysis = history_.graphs[run.graph];
    read_changes(record["changes"], analysis.graph, run);
    for (const Field& launch : record["launches"].items()) {
      const std::vector<Field> parts = launch.items(5, 6);
      const std::int64_t start = parts[1].number(run.start);
      run.launches.push_back({parts[0].index(analysis.kernels.size()), start, parts[2].number(start),
                              parts[3].number(), parts[4].amount(),
                              parts.size() > 5 ? source_from(parts[5]) : ModuleSource::Memory});
    }
    if (!record.has("plan")) return run;
    run.plan_reason = record["plan"].text();
    for (const Field& preparation : record["preparations"].items(0, analysis.kernels.size())) {
      const std::vector<Field> parts = preparation.items(3, 3);
      const std::int64_t start = parts[1].number(run.start);
      run.preparations.push_back({start, parts[2].number(start), source_from(parts[0])});
    }
    return run;
  }

  /// They are checked in place, which leaves `graph` as it was unless it throws.
  static void read_changes(const Field& changes, Graph& graph, Run& run) {
    for (const Field& change : changes.items()) {
      const OpId id = change["op"].index(graph.ops.size());
      if (!run.changes.empty() && id <= run.changes.back().first)
        throw Damage{"\"changes\" are out of order"};
      read_sizes(change, run.changes.emplace_back(id, graph.ops[id]).second);
    }
    if (run.changes.empty()) return;
    for (auto& [id, op] : run.changes) std::swap(op, graph.ops[id]);
    check(graph);
    for (auto& [id, op] : run.changes) std::swap(op, graph.ops[id]);
  }

  std::int64_t version_;
  History history_;
  Lines lines_;
  std::vector<CallSite> sites_;
  std::vector<Source> sources_;
};

/// Takes the first line off `text`.
std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

Json parse(std::string_view line) { return Json::parse(line, nullptr, /*allow_exceptions=*/false); }

Json header_from(std::string_view line, const FileUse& file) {
  Json header = parse(line.substr(0, kLongestHeader));
  if (header.contains("format") && header["format"] == kTraceFormat) return header;
  if (!line.empty() && trace_opening().starts_with(line.substr(0, trace_opening().size())))
    file.fail("the trace is truncated: it ends inside its header");
  if (line.starts_with("\xFF\xFE") || line.starts_with("\xFE\xFF"))
    file.fail("it is UTF-16, and a trace is UTF-8");
  if (line.starts_with("{\"traceEvents\""))
    file.fail("it is a timeline, for Perfetto, and not a Tarry trace");
  file.fail("it is not a Tarry trace: it starts with {}", quote(line.substr(0, 40)));
}

}  // namespace

History decode_trace(std::string_view text, const FileUse& file) {
  const Json json = header_from(take_line(text), file);
  std::int64_t done = -1;
  try {
    const Field header(json, "the header");
    const std::int64_t version = header["version"].number(1);
    if (version > kTraceVersion)
      file.fail("the trace is of version {}, and this Tarry reads up to version {}", version, kTraceVersion);
    // What follows the counted records is one that its program was killed while writing.
    const std::int64_t count = header["records"].number();
    Decoder decoder(version);
    for (done = 0; done < count; ++done) {
      const Json record = parse(take_line(text));
      if (record.is_discarded() && text.empty())
        file.fail("the trace is truncated: it has {} of its {} records", done, count);
      if (record.is_discarded()) throw Damage{"it is not JSON"};
      decoder.read(Field(record, "the record"));
    }
    return decoder.finish(header.flag("full"));
  } catch (const Damage& damage) {
    file.fail("the trace is damaged at line {}: {}", done + 2, damage.problem);
  }
}

}  // namespace tarry::inspect
