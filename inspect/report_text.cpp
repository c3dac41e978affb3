#include "inspect/report_text.h"

#include <algorithm>

#include <fmt/format.h>

#include "inspect/wording.h"
#include "tarry/explain.h"

namespace tarry {
namespace {

using namespace inspect;

std::vector<std::string> row_of(const Analysis& analysis, OpId id, std::string role, std::string expression) {
  const CallSite& site = analysis[id].site;
  return {std::move(role),    fmt::format("%{}", id), std::move(expression), type_of(analysis[id]),
          printable(site.op), place_of(site),         scope_of(site)};
}

std::string sources_text(const Analysis& analysis) {
  std::vector<std::pair<Source, std::vector<int>>> users;
  for (int index = 0; const KernelFacts& kernel : analysis.kernels) {
    auto found = std::ranges::find(users, kernel.source, [](const auto& entry) { return entry.first; });
    if (found == users.end()) found = users.insert(found, {kernel.source, {}});
    found->second.push_back(index++);
  }
  std::string text;
  for (const auto& [source, kernels] : users) {
    if (source->empty()) continue;
    text +=
        fmt::format("\nsource of kernel{} {}:\n", kernels.size() == 1 ? "" : "s", fmt::join(kernels, ", "));
    // It may come from a trace, which anyone may have written.
    text += printable_lines(*source);
  }
  return text;
}

std::string graph_text(const Analysis& analysis, const TextOptions& options) {
  std::string text = summary_of(analysis) + '\n';
  if (!analysis.cause.empty()) text += fmt::format("it ran because {}\n", analysis.cause);
  const std::vector<Repeat> repeats = options.fold ? find_repeats(analysis) : std::vector<Repeat>();
  auto repeat = repeats.begin();
  for (int index = 0; index < std::ssize(analysis.kernels);) {
    text += kernel_text(analysis, index);
    if (options.loops) text += '\n' + schedule_text(*analysis.kernels[index].schedule, analysis.graph, "  ");
    ++index;
    if (repeat == repeats.end() || index != repeat->first + repeat->period) continue;
    text += fmt::format("\n{}\n", sentence_of(*repeat));
    index = repeat->first + repeat->period * repeat->count;
    ++repeat;
  }
  return options.sources ? text + sources_text(analysis) : text;
}

}  // namespace

std::string inspect::kernel_text(const Analysis& analysis, int index) {
  const KernelFacts& kernel = analysis.kernels[index];
  Table rows;
  for (const OpId id : kernel.reads) {
    const GraphOp& op = analysis[id];
    rows.push_back(row_of(analysis, id, "read", op.strided ? "strided input" : primitive_of(op)));
  }
  for (const OpId id : kernel.ops) {
    const bool is_written = std::ranges::count(kernel.writes, id) > 0;
    if (!is_written && analysis[id].kind == OpKind::Constant) continue;
    rows.push_back(row_of(analysis, id, is_written ? "write" : "", expression_of(analysis.graph, id)));
  }
  std::string text = fmt::format("\nkernel {}: {} ({})\n{}", index, title_of(analysis.graph, kernel),
                                 figures_of(analysis, kernel), table(rows, "<><<<<<", "  "));
  for (const OpId id : kernel.copies) {
    text += fmt::format("  copy: %{} first copies all {} of %{}, whose old value is still needed\n", id,
                        quantity(static_cast<double>(bytes_of(analysis[id])), "B"), analysis[id].operands[0]);
  }
  for (const BoundaryFacts& boundary : analysis.boundaries) {
    if (boundary.writer == index) text += fmt::format("  boundary: {}\n", sentence_of(analysis, boundary));
  }
  return text;
}

std::string Report::text(const TextOptions& options) const {
  if (graphs_->empty() && preface_.empty()) return "nothing to compute\n";
  std::vector<std::string> parts;
  if (!preface_.empty()) parts.push_back(printable(preface_) + '\n');
  for (const Analysis& analysis : *graphs_) parts.push_back(graph_text(analysis, options));
  return fmt::format("{}", fmt::join(parts, "\n"));
}

}  // namespace tarry
