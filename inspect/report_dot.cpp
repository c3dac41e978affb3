// A report for Graphviz.

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "inspect/wording.h"
#include "tarry/explain.h"

namespace tarry {
namespace {

using namespace inspect;

constexpr std::size_t kLabelWidth = 32;

/// A quoted label of these lines, in which nothing has a meaning to Graphviz.
std::string label(std::initializer_list<std::string> lines) {
  std::string text;
  for (const std::string& line : lines) {
    if (!text.empty() && !line.empty()) text += "\\n";
    for (const char letter : line) {
      if (letter == '"' || letter == '\\') text += '\\';
      text += letter == '&' ? "&amp;" : letter == '\n' ? "\\n" : std::string(1, letter);
    }
  }
  return '"' + text + '"';
}

std::string wrapped(std::string text) {
  for (std::size_t at = text.find(' ', kLabelWidth); at != std::string::npos;
       at = text.find(' ', at + kLabelWidth))
    text[at] = '\n';
  return text;
}

class GraphWriter {
 public:
  GraphWriter(const Analysis& analysis, std::size_t number) : analysis_(analysis), number_(number) {
    for (const BoundaryFacts& boundary : analysis.boundaries)
      boundaries_[{boundary.op, boundary.writer}] = &boundary;
  }

  std::string write() {
    text_ = fmt::format("subgraph cluster_g{} {{\nlabel={}; color=none;\n", number_,
                        label({summary_of(analysis_)}));
    for (int index = 0; index < std::ssize(analysis_.kernels); ++index) write_kernel(index);
    return text_ + "}\n";
  }

 private:
  static constexpr int kInMemory = -1;

  std::string node(int kernel, OpId id) const { return fmt::format("g{}k{}op{}", number_, kernel + 1, id); }

  void write_op(int kernel, OpId id, std::string_view style) {
    const GraphOp& op = analysis_[id];
    text_ += fmt::format(
        "{} [label={}{}];\n", node(kernel, id),
        label({fmt::format("%{} {}", id, expression_of(analysis_.graph, id)), type_of(op), call_of(op.site)}),
        style);
  }

  void write_kernel(int index) {
    const KernelFacts& kernel = analysis_.kernels[index];
    text_ += fmt::format(
        "subgraph cluster_g{}k{} {{\nlabel={}; style=\"rounded,filled\"; color=\"#7a9cd6\"; "
        "fillcolor=\"#eef3fc\";\n",
        number_, index,
        label({fmt::format("kernel {}: {}", index, title_of(analysis_.graph, kernel)),
               figures_of(analysis_, kernel)}));
    for (const OpId id : kernel.ops) {
      const bool is_written = std::ranges::count(kernel.writes, id) > 0;
      if (is_written || analysis_[id].kind != OpKind::Constant)
        write_op(index, id, is_written ? ", penwidth=2" : "");
    }
    text_ += "}\n";
    for (const Edge& edge : edges_of(analysis_.graph, kernel)) write_edge(index, edge);
    for (const OpId id : kernel.writes) writers_[id] = index;
  }

  void write_edge(int kernel, const Edge& edge) {
    int from = kernel;
    std::string style;
    if (edge.is_read) {
      const auto [writer, is_new] = writers_.try_emplace(edge.from, kInMemory);
      if (is_new) write_op(kInMemory, edge.from, ", style=dashed");
      from = writer->second;
    }
    if (const auto found = boundaries_.find({edge.from, from}); edge.is_read && found != boundaries_.end()) {
      const BoundaryFacts& boundary = *found->second;
      style = fmt::format(R"( [color="#b45309", fontcolor="#b45309", label={}])",
                          label({quantity(static_cast<double>(cost_of(analysis_, boundary)), "B"),
                                 wrapped(printable(boundary.reason))}));
    }
    text_ += fmt::format("{} -> {}{};\n", node(from, edge.from), node(kernel, edge.to), style);
  }

  const Analysis& analysis_;
  std::size_t number_;
  std::string text_;
  std::map<std::pair<OpId, int>, const BoundaryFacts*> boundaries_;
  std::map<OpId, int> writers_;
};

}  // namespace

std::string Report::dot() const {
  std::string text =
      "digraph tarry {\n"
      "graph [fontname=Helvetica, fontsize=11, ranksep=0.25];\n"
      "node [fontname=Helvetica, fontsize=10, shape=box, style=filled, fillcolor=white];\n"
      "edge [fontname=Helvetica, fontsize=9, arrowsize=0.7];\n";
  for (std::size_t number = 0; number < graphs_->size(); ++number)
    text += GraphWriter((*graphs_)[number], number).write();
  return text + "}\n";
}

}  // namespace tarry
