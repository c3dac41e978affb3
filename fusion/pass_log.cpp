#include "fusion/pass_log.h"

#include <cstdio>
#include <ranges>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "graph/printer.h"
#include "graph/verifier/verifier.h"
#include "runtime/environment.h"

namespace tarry::fusion {
namespace {

std::string_view name_of(Form form) {
  switch (form) {
    case Form::Free: return "free";
    case Form::Memory: return "memory";
    case Form::Element: return "element";
    case Form::Reduction: return "reduction";
    case Form::Gemm: return "GEMM";
    case Form::InPlace: return "in place";
  }
  return "";
}

std::string ops_text(const auto& ops) { return fmt::format("%{}", fmt::join(ops, " %")); }

std::string group_text(const Group& group) {
  if (group.call != kNoOp) return fmt::format("calls %{}\n", group.call);
  std::set<OpId> computed;
  std::set<OpId> written;
  for (const auto& [element, computation] : group.computations) computed.insert(element.op);
  for (const Write& write : group.writes) written.insert(write.target.op);
  return fmt::format("{}writes {}\n",
                     computed.empty() ? "" : fmt::format("computes {}, ", ops_text(computed)),
                     ops_text(written));
}

std::string memory_text(const Step& step) {
  std::vector<std::string> parts;
  for (const auto& [kind, op, bytes, source, last_dim, is_temporary] : step.allocations) {
    parts.push_back(kind == Allocation::Kind::Fresh
                        ? fmt::format("%{} is new", op)
                        : fmt::format("%{} {} %{}", op,
                                      kind == Allocation::Kind::Reuse ? "overwrites" : "copies", source));
  }
  if (!step.releases.empty()) parts.push_back("then releases " + ops_text(step.releases));
  return fmt::format("{}\n", fmt::join(parts, ", "));
}

}  // namespace

PassLog::PassLog(const Graph& graph, const Dataflow& flow, const Target& target)
    : graph_(graph), flow_(flow), target_(target) {
  static const bool verifies = environment_flag("TARRY_VERIFY").value_or(false);
  static const bool prints = environment_flag("TARRY_PRINT_PASSES").value_or(false);
  verifies_ = verifies;
  prints_ = prints;
}

void PassLog::print(std::string_view pass, const auto& make_text) const {
  if (prints_) std::fputs(fmt::format("after {}:\n{}\n", pass, make_text()).c_str(), stderr);
}

void PassLog::after_forms(const std::vector<OpForm>& forms) const {
  print("forms", [&] {
    std::string text;
    for (const OpId id : flow_.order()) {
      const OpForm& form = forms[id];
      text += fmt::format("%{}: {}{}\n", id, name_of(form.form),
                          form.is_reordered ? fmt::format(", axis {} last", form.inner_dim) : "");
    }
    return text;
  });
}

void PassLog::after_grouping(const Grouping& grouping) const {
  print("grouping", [&] {
    std::string text;
    for (int number = 0; const Group& group : grouping.groups | std::views::reverse)
      text += fmt::format("kernel {} {}", number++, group_text(group));
    for (const auto& [op, reason] : grouping.boundaries)
      text += fmt::format("%{} is stored: {}\n", op, describe(reason));
    return text;
  });
}

void PassLog::after_lowering(const Step& step) const {
  if (verifies_) verify_values(step.program);
  print("lowering", [&] { return print_loops(step); });
}

void PassLog::after_legalization(const Step& step) const {
  if (verifies_) {
    verify_values(step.program);
    verify_numerics(step.program);
  }
  print("legalisation", [&] { return print_loops(step); });
}

void PassLog::after(std::string_view pass, const Step& step) const {
  if (verifies_) verify_step(step, target_);
  print(pass, [&] { return print_loops(step); });
}

void PassLog::after_memory_plan(const Plan& plan) const {
  if (verifies_) {
    for (const Step& step : plan.steps) verify_step(step, target_);
    verify_memory(plan, graph_);
  }
  print("memory planning", [&] {
    std::string text;
    for (int number = 0; const Step& step : plan.steps)
      text += fmt::format("kernel {}: {}", number++, memory_text(step));
    return text;
  });
}

}  // namespace tarry::fusion
