#include "inspect/schedule.h"

#include <algorithm>
#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "graph/printer.h"
#include "graph/vector_access.h"
#include "inspect/wording.h"

namespace tarry::inspect {
namespace {

void add_once(std::vector<std::string>& list, std::string_view item) {
  if (std::ranges::count(list, item) == 0) list.emplace_back(item);
}

std::string_view strategy_of(const Step& step) {
  switch (step.kind) {
    case StepKind::Loops: return "loops";
    case StepKind::Gemm:
      if (step.program.gemm.depthwise) return name_of(Strategy::Depthwise);
      return name_of(step.program.gemm.is_quantized() ? Strategy::QuantizedGemm : Strategy::Gemm);
    case StepKind::TileFused: return name_of(Strategy::TileFusion);
    case StepKind::Attention: return name_of(Strategy::FlashAttention);
    case StepKind::Extern: return "extern call";
  }
  return "";
}

/// Reads the programs of one step in turn.
class ProgramReader {
 public:
  explicit ProgramReader(Schedule& schedule) : schedule_(schedule) {}

  /// `buffer_of(slot)` is the step's buffer for one of the program's, or negative if it has none.
  void read(const Program& program, const auto& buffer_of) {
    for (const Strategy strategy : strategies_of(program)) add_once(schedule_.strategies, name_of(strategy));
    const Gemm& gemm = program.gemm;
    for (const auto* axes : {&gemm.batch, &gemm.rows, &gemm.columns, &gemm.k}) {
      for (const AxisId axis : *axes) add_once(schedule_.loop_order, axis_name(first_axis_ + axis));
    }
    read_loops(program, program.body);
    for (const Block* nest : {&gemm.left.tile, &gemm.right.tile, &program.body}) {
      for (const VectorAccess& access : accesses_in(program, *nest)) {
        add_once(accesses_[buffer_of(access.buffer)],
                 fmt::format("{}{} {}", access.is_masked ? "masked " : "", name_of(access.pattern),
                             access.is_store ? "stores" : "loads"));
      }
    }
    first_axis_ += static_cast<int>(program.axes.size());
  }

  std::string access_to(int buffer) { return fmt::to_string(fmt::join(accesses_[buffer], ", ")); }

 private:
  void read_loops(const Program& program, const Block& block) {
    for (const Statement& statement : block) {
      if (statement.kind != Statement::Kind::Loop) continue;
      const Loop& loop = program.loops[statement.id];
      add_once(schedule_.loop_order, axis_name(first_axis_ + loop.axis));
      if (loop.vectorized) add_once(schedule_.vector_axes, axis_name(first_axis_ + loop.axis));
      read_loops(program, loop.body);
    }
  }

  Schedule& schedule_;
  int first_axis_ = 0;
  std::map<int, std::vector<std::string>> accesses_;
};

std::string arguments_text(const Step& step, const Graph& graph, std::span<const std::int64_t> sizes) {
  std::vector<std::string> parts;
  int argument = static_cast<int>(step.buffers.size());
  for (const SizeId size : step.sizes)
    add_once(parts, fmt::format("{} = {}", argument_name(step, argument++), sizes[size]));
  for (const OpId constant : step.constants)
    parts.push_back(fmt::format("{} = {}", argument_name(step, argument++), expression_of(graph, constant)));
  return fmt::to_string(fmt::join(parts, ", "));
}

/// By buffer, for those that are not row-major.
std::map<OpId, std::string> special_layouts(const Plan& plan, const Graph& graph) {
  std::map<OpId, std::string> layouts;
  for (OpId id = 0; id < std::ssize(graph.ops); ++id) {
    const GraphOp& op = graph.ops[id];
    if (op.strided) layouts[id] = fmt::format("strides {}", std::span(op.map.step).first(op.shape.rank()));
  }
  for (const Step& step : plan.steps) {
    for (const Allocation& allocation : step.allocations) {
      if (allocation.last_dim >= 0) layouts[allocation.op] = fmt::format("axis {} last", allocation.last_dim);
      if (plan.owners[allocation.op] != allocation.op) layouts[allocation.op] = "split-K partials";
    }
  }
  return layouts;
}

}  // namespace

std::vector<Schedule> schedules_of(const Plan& plan, const Graph& graph,
                                   std::span<const std::int64_t> sizes) {
  const std::map<OpId, std::string> layouts = special_layouts(plan, graph);
  std::vector<Schedule> schedules;
  for (const Step& step : plan.steps) {
    Schedule& schedule = schedules.emplace_back();
    schedule.strategies.emplace_back(strategy_of(step));
    for (const auto& [strategy, reason] : step.refusals)
      schedule.refused.push_back({std::string(name_of(strategy)), std::string(reason)});
    schedule.loops = print_loops(step);
    if (!schedule.loops.empty()) schedule.arguments = arguments_text(step, graph, sizes);

    ProgramReader reader(schedule);
    if (step.is_one_program()) reader.read(step.program, [](int slot) { return slot; });
    for (const Stage& stage : step.stages)
      reader.read(stage.program, [&](int slot) { return stage.arguments[slot]; });
    for (int slot = 0; const OpId buffer : step.buffers)
      schedule.buffers.push_back({plan.owners[buffer],
                                  layouts.contains(buffer) ? layouts.at(buffer) : "row-major",
                                  reader.access_to(slot++)});
  }
  return schedules;
}

std::string schedule_text(const Schedule& schedule, const Graph& graph, std::string_view indent) {
  if (schedule.strategies.empty())
    return fmt::format("{}the trace has no loops; give a target to plan it again\n", indent);
  std::string text = fmt::format("strategy: {}", fmt::join(schedule.strategies, ", "));
  if (!schedule.loop_order.empty())
    text += fmt::format("; loop order {}", fmt::join(schedule.loop_order, ", "));
  if (!schedule.vector_axes.empty())
    text += fmt::format("; vectorised along {}", fmt::join(schedule.vector_axes, ", "));
  text = fmt::format("{}{}\n", indent, printable(text));
  for (const auto& [strategy, reason] : schedule.refused)
    text += fmt::format("{}not {}: {}\n", indent, printable(strategy), printable(reason));
  Table rows;
  for (const auto& [op, layout, access] : schedule.buffers)
    rows.push_back({fmt::format("b{} = %{}", rows.size(), op), type_of(graph.ops[op]), printable(layout),
                    printable(access)});
  text += table(rows, "<<<<", indent);
  return text + printable_lines(schedule.arguments, indent) + printable_lines(schedule.loops, indent);
}

}  // namespace tarry::inspect
