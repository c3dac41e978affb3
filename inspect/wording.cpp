#include "inspect/wording.h"

#include <algorithm>
#include <array>
#include <climits>

#include <fmt/format.h>
#include <unistd.h>

#include "graph/fail.h"
#include "inspect/names.h"

namespace tarry::inspect {
namespace {

constexpr std::size_t kCallsInTitle = 5;

std::string scaled(double amount, std::span<const std::string_view> units) {
  std::size_t unit = 0;
  for (; amount >= 999.5 && unit + 1 < units.size(); ++unit) amount /= 1000;
  return amount >= 999.5 ? fmt::format("{:.0f} {}", amount, units[unit])
                         : fmt::format("{:.3g} {}", amount, units[unit]);
}

std::string kernel_range(int first, int count) {
  return count == 1 ? fmt::format("kernel {}", first)
                    : fmt::format("kernels {} to {}", first, first + count - 1);
}

}  // namespace

std::string printable(std::string_view text) {
  // fmt knows what is printable. Its quotes, and the escapes that only they need, are taken out again.
  const std::string quoted = fmt::format("{:?}", text);
  std::string plain;
  for (std::size_t at = 1; at + 1 < quoted.size(); ++at) {
    if (quoted[at] == '\\' && (quoted[at + 1] == '\\' || quoted[at + 1] == '"')) ++at;
    plain += quoted[at];
  }
  return plain;
}

std::string printable_lines(std::string_view text, std::string_view indent) {
  std::string lines;
  for (std::size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find('\n', start), text.size());
    lines += fmt::format("{}{}\n", indent, printable(text.substr(start, end - start)));
  }
  return lines;
}

std::string counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun,
                     count == 1                                     ? ""
                     : noun.ends_with('h') && !noun.ends_with("ph") ? "es"
                                                                    : "s");
}

std::string quantity(double amount, std::string_view unit) {
  constexpr std::array<std::string_view, 5> kPrefixes{"", "k", "M", "G", "T"};
  return scaled(amount, kPrefixes).append(unit);
}

std::string duration(double nanoseconds) {
  constexpr std::array<std::string_view, 4> kUnits{"ns", "us", "ms", "s"};
  return scaled(nanoseconds, kUnits);
}

std::string rate(double amount, double seconds) {
  return amount > 0 && seconds > 0 ? fmt::format("{:.1f}", 1e-9 * amount / seconds) : "-";
}

std::string file_of(const CallSite& site) {
  if (site.line == CallSite::kNamedPlace) return site.file;
  // A compiler that ran in a build folder names files from there.
  std::string_view file = site.file;
  while (file.starts_with("../")) file.remove_prefix(3);
  if (std::array<char, PATH_MAX> buffer; getcwd(buffer.data(), buffer.size()) != nullptr) {
    const std::string folder = std::string(buffer.data()) + '/';
    if (file.starts_with(folder)) file.remove_prefix(folder.size());
  }
  return std::string(file);
}

int line_number(const CallSite& site) { return static_cast<int>(site.line); }

std::string place_of(const CallSite& site) {
  if (site.line == 0) return "";
  const auto own_place = [](const CallSite& each) {
    const std::string file = printable(file_of(each));
    return each.line == CallSite::kNamedPlace ? file : fmt::format("{}:{}", file, each.line);
  };
  std::string place = own_place(site);
  for (const CallSite& caller : callers_of(site)) place += " < " + own_place(caller);
  return place;
}

std::string scope_of(const CallSite& site) { return printable(scope_path(site.scope)); }

std::string common_scope(std::string_view first, std::string_view second) {
  if (std::ranges::count(first, '/') != std::ranges::count(second, '/')) return "";
  const std::size_t first_end = first.find('/');
  const std::size_t second_end = second.find('/');
  const std::string_view part = first.substr(0, first_end);
  std::string common(part == second.substr(0, second_end) ? part : "*");
  if (first_end == std::string_view::npos) return common;
  return common + '/' + common_scope(first.substr(first_end + 1), second.substr(second_end + 1));
}

std::string call_of(const CallSite& site) {
  std::string call = *site.op != '\0' ? printable(site.op) : "a call";
  if (site.line != 0) call += " at " + place_of(site);
  if (site.scope != 0) call += " in " + scope_of(site);
  return call;
}

std::string_view name_of(OpKind kind) {
  switch (kind) {
    case OpKind::Input: return "input";
    case OpKind::Constant: return "constant";
    case OpKind::Iota: return "iota";
    case OpKind::Map: return "map";
    case OpKind::View: return "view";
    case OpKind::Reshape: return "reshape";
    case OpKind::Update: return "update";
    case OpKind::Gather: return "gather";
    case OpKind::Scatter: return "scatter";
    case OpKind::Reduce: return "reduce";
    case OpKind::Contract: return "contract";
    case OpKind::Scan: return "scan";
    case OpKind::Call: return "call";
    case OpKind::Result: return "result";
  }
  return "";
}

std::string primitive_of(const GraphOp& op) {
  if (op.kind == OpKind::Map) return info(op.scalar).name;
  if (op.kind == OpKind::Call) return printable(op.call->name);
  const bool combines = op.kind == OpKind::Reduce || op.kind == OpKind::Scan ||
                        (op.kind == OpKind::Scatter && op.scalar != kAssign);
  return combines ? fmt::format("{} {}", name_of(op.kind), info(op.scalar).name)
                  : std::string(name_of(op.kind));
}

std::string type_of(const GraphOp& op) { return fmt::format("{}{}", op.dtype, op.shape); }

std::string number_text(std::uint64_t bits, DType dtype) {
  const Scalar value = Scalar::from_bits(bits, dtype);
  if (dtype == DType::Bool) return fmt::to_string(bits != 0);
  if (dtype == DType::Float64) return fmt::to_string(value.to_double());
  if (is_float(dtype)) return fmt::to_string(static_cast<float>(value.to_double()));
  return is_signed(dtype) ? fmt::to_string(value.to_int64()) : fmt::to_string(bits);
}

std::string expression_of(const Graph& graph, OpId id) {
  const GraphOp& op = graph.ops[id];
  if (op.kind == OpKind::Constant) return number_text(op.immediate, op.dtype);
  if (is_token(graph, id) && op.kind == OpKind::Result) return fmt::format("token(%{})", op.operands[0]);
  if (op.arity == 0 && op.kind != OpKind::Call) return primitive_of(op);
  std::vector<std::string> arguments;
  for (const OpId operand : std::span(op.operands).first(op.arity)) {
    const GraphOp& given = graph.ops[operand];
    arguments.push_back(given.kind == OpKind::Constant ? number_text(given.immediate, given.dtype)
                                                       : fmt::format("%{}", operand));
  }
  if (op.kind == OpKind::Call) {
    for (const std::string& text : describe_attributes(*op.call)) arguments.push_back(printable(text));
  }
  std::vector<int> dims;
  for (const int dim : op.dims) dims.push_back(dim);
  if (!dims.empty()) arguments.push_back(fmt::format("axes [{}]", fmt::join(dims, ", ")));
  return fmt::format("{}({})", primitive_of(op), fmt::join(arguments, ", "));
}

std::string mention(const Graph& graph, OpId id) {
  return fmt::format("%{} ({})", id, call_of(graph.ops[id].site));
}

std::string title_of(const Graph& graph, const KernelFacts& kernel) {
  const auto is_work = [&](OpId id) { return graph.ops[id].arity > 0 && !is_view(graph.ops[id].kind); };
  const bool has_work = std::ranges::any_of(kernel.ops, is_work);
  std::vector<std::string> calls;
  for (const OpId id : kernel.ops) {
    if (has_work && !is_work(id)) continue;
    const GraphOp& op = graph.ops[id];
    std::string call = *op.site.op != '\0' ? printable(op.site.op) : primitive_of(op);
    if (std::ranges::find(calls, call) == calls.end()) calls.push_back(std::move(call));
  }
  if (calls.size() > kCallsInTitle) {
    calls.resize(kCallsInTitle);
    calls.back() = "...";
  }
  return fmt::format("{}", fmt::join(calls, ", "));
}

std::string summary_of(const Analysis& analysis) {
  const auto is_op = [](const GraphOp& op) {
    return op.kind != OpKind::Input && op.kind != OpKind::Constant;
  };
  double bytes = 0;
  double operations = 0;
  double nanoseconds = 0;
  for (const KernelFacts& kernel : analysis.kernels) {
    bytes += static_cast<double>(kernel.bytes);
    operations += work_of(analysis.graph, kernel).operations;
    nanoseconds += static_cast<double>(kernel.nanoseconds);
  }
  return fmt::format("{}stream {} on {}{}: {} in {}, {} moved, {}{}",
                     analysis.flush >= 0 ? fmt::format("flush {}, ", analysis.flush) : "", analysis.stream,
                     printable(analysis.target), analysis.fused ? "" : " with fusion off",
                     counted(std::ranges::count_if(analysis.graph.ops, is_op), "op"),
                     counted(std::ssize(analysis.kernels), "kernel"), quantity(bytes, "B"),
                     quantity(operations, "op"), nanoseconds > 0 ? ", " + duration(nanoseconds) : "");
}

std::string figures_of(const Analysis& analysis, const KernelFacts& kernel) {
  return fmt::format("{}, {}{}", quantity(static_cast<double>(kernel.bytes), "B"),
                     quantity(work_of(analysis.graph, kernel).operations, "op"),
                     kernel.nanoseconds >= 0 ? ", " + duration(static_cast<double>(kernel.nanoseconds)) : "");
}

std::string sentence_of(const Analysis& analysis, const BoundaryFacts& boundary) {
  return fmt::format("%{} goes through memory to kernel{} {} ({}): {}", boundary.op,
                     boundary.readers.size() == 1 ? "" : "s", fmt::join(boundary.readers, ", "),
                     quantity(static_cast<double>(cost_of(analysis, boundary)), "B"),
                     printable(boundary.reason));
}

std::string sentence_of(const Repeat& repeat) {
  return fmt::format("{}: {} again, {}",
                     kernel_range(repeat.first + repeat.period, repeat.period * (repeat.count - 1)),
                     kernel_range(repeat.first, repeat.period), counted(repeat.count - 1, "time"));
}

std::string table(const Table& rows, std::string_view alignments, std::string_view indent) {
  std::vector<std::size_t> widths(alignments.size());
  for (const auto& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line(indent);
    for (std::size_t column = 0; column < row.size(); ++column) {
      if (widths[column] == 0) continue;
      line += alignments[column] == '>' ? fmt::format("{:>{}}  ", row[column], widths[column])
                                        : fmt::format("{:<{}}  ", row[column], widths[column]);
    }
    text += line.erase(line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

}  // namespace tarry::inspect
