// Why two ops are in different kernels.

#include <algorithm>
#include <optional>
#include <sstream>

#include "graph/fail.h"
#include "inspect/names.h"
#include "inspect/wording.h"
#include "tarry/explain.h"

namespace tarry {
namespace {

using namespace inspect;
using Marks = std::vector<bool>;

constexpr std::size_t kBoundariesShown = 8;

bool matches(const GraphOp& op, OpId id, const std::string& word) {
  if (word.starts_with('%')) return word == fmt::format("%{}", id);
  if (op.kind == OpKind::Input || op.kind == OpKind::Constant) return false;
  const auto is_named = [&](const CallSite& site) {
    if (site.line == CallSite::kNamedPlace) return word == site.file;
    return fmt::format("/{}:{}", site.file, site.line).ends_with('/' + word);
  };
  // A whole chain may be pasted from a report, with its "<".
  return word == op.site.op || word == primitive_of(op) || is_named(op.site) ||
         std::ranges::any_of(callers_of(op.site),
                             [&](const CallSite& caller) { return word == "<" || is_named(caller); });
}

/// The name of a scope or a place may have spaces, so all the words that match nothing else are taken
/// together as one.
Marks ops_named(const Graph& graph, std::string_view name) {
  std::vector<std::string> words;
  std::istringstream stream{std::string(name)};
  for (std::string word; stream >> word;) words.push_back(word);
  Marks marks;
  for (const GraphOp& op : graph.ops) {
    std::vector<std::string> rest = words;
    std::erase_if(
        rest, [&](const std::string& word) { return matches(op, static_cast<OpId>(marks.size()), word); });
    const std::string scope = fmt::format("/{}/", scope_path(op.site.scope));
    const bool is_in_scope =
        op.arity > 0 && scope.find(fmt::format("/{}/", fmt::join(rest, " "))) != scope.npos;
    const bool is_at_place = op.arity > 0 && op.site.line == CallSite::kNamedPlace && name == op.site.file;
    marks.push_back(!words.empty() && (rest.empty() || is_in_scope || is_at_place));
  }
  return marks;
}

OpId first_of(const Marks& marks) {
  const auto found = std::find(marks.begin(), marks.end(), true);
  return found == marks.end() ? kNoOp : static_cast<OpId>(found - marks.begin());
}

/// Follows the data from some ops to others, through the kernels that hold them.
class Routes {
 public:
  /// An op in a kernel. Inputs are in kernel -1.
  using Place = std::pair<int, OpId>;

  /// With `must_cross`, only routes that go through memory count.
  Routes(const Analysis& analysis, const Marks& from, const Marks& to, bool must_cross) {
    std::map<OpId, int> writers;
    for (int kernel = 0; kernel < std::ssize(analysis.kernels); ++kernel) {
      for (const Edge& edge : edges_of(analysis.graph, analysis.kernels[kernel])) {
        const Place source{edge.is_read ? writers.try_emplace(edge.from, -1).first->second : kernel,
                           edge.from};
        if (from[edge.from]) arrivals_[{source, false}] = {0, {}};
        const bool is_end = to[edge.to];
        for (const bool crossed : {false, true}) {
          const auto before = arrivals_.find({source, crossed});
          if (before == arrivals_.end()) continue;
          const State state{{kernel, edge.to}, crossed || edge.is_read};
          const Arrival arrival{before->second.steps + 1, before->first};
          if (is_end && (state.second || !must_cross) && (!best_ || arrival.steps < best_->second.steps))
            best_ = {state, arrival};
          if (const auto [known, is_new] = arrivals_.try_emplace(state, arrival);
              arrival.steps < known->second.steps)
            known->second = arrival;
        }
      }
      for (const OpId id : analysis.kernels[kernel].writes) writers[id] = kernel;
    }
  }

  /// Empty if there is none.
  std::vector<Place> shortest() const {
    if (!best_) return {};
    std::vector<Place> route{best_->first.first};
    for (auto state = best_->second.from; state; state = arrivals_.at(*state).from)
      route.push_back(state->first);
    std::ranges::reverse(route);
    return route;
  }

 private:
  /// A place, and whether the way to it went through memory.
  using State = std::pair<Place, bool>;
  struct Arrival {
    int steps;
    std::optional<State> from;
  };

  std::map<State, Arrival> arrivals_;
  std::optional<std::pair<State, Arrival>> best_;
};

std::string whereabouts(const Analysis& analysis, int kernel, OpId id) {
  const std::string home = kernel < 0 ? "in memory already"
                                      : fmt::format("in kernel {} ({})", kernel,
                                                    title_of(analysis.graph, analysis.kernels[kernel]));
  return fmt::format("{} is {}\n", mention(analysis.graph, id), home);
}

int kernel_with(const Analysis& analysis, OpId id) {
  const auto found = std::ranges::find_if(analysis.kernels, [&](const KernelFacts& kernel) {
    return std::ranges::binary_search(kernel.ops, id);
  });
  return found == analysis.kernels.end() ? -1 : static_cast<int>(found - analysis.kernels.begin());
}

std::string boundaries_on(const Analysis& analysis, const std::vector<Routes::Place>& route) {
  std::vector<std::string> lines;
  for (std::size_t at = 0; at + 1 < route.size(); ++at) {
    const auto [kernel, id] = route[at];
    if (kernel == route[at + 1].first || kernel < 0) continue;
    const auto boundary = std::ranges::find(analysis.boundaries, route[at], [](const BoundaryFacts& each) {
      return Routes::Place{each.writer, each.op};
    });
    lines.push_back(fmt::format("  after {}, {}\n", call_of(analysis[id].site),
                                boundary != analysis.boundaries.end()
                                    ? sentence_of(analysis, *boundary)
                                    : fmt::format("%{} is stored, since the program holds or reads it", id)));
  }
  if (lines.size() > kBoundariesShown) {
    lines[kBoundariesShown] = fmt::format("  and {} more\n", lines.size() - kBoundariesShown);
    lines.resize(kBoundariesShown + 1);
  }
  return fmt::format("{}", fmt::join(lines, ""));
}

std::string answer_within(const Analysis& analysis, const Marks& first, const Marks& second) {
  // Where both names fit one op, as one line named twice does, the question is why that line was cut.
  bool overlap = false;
  for (std::size_t id = 0; id < first.size(); ++id) overlap |= first[id] && second[id];
  std::vector<Routes::Place> route = Routes(analysis, first, second, overlap).shortest();
  if (route.empty()) route = Routes(analysis, second, first, overlap).shortest();
  const bool is_connected = !route.empty();
  if (!is_connected) {
    for (const OpId id : {first_of(first), first_of(second)})
      route.emplace_back(kernel_with(analysis, id), id);
  }
  const auto [first_kernel, first_op] = route.front();
  const auto [second_kernel, second_op] = route.back();
  const std::string heading =
      fmt::format("{}\n{}{}", summary_of(analysis), whereabouts(analysis, first_kernel, first_op),
                  whereabouts(analysis, second_kernel, second_op));
  if (first_kernel < 0 || second_kernel < 0) return heading + "an earlier flush computed what is in memory\n";
  if (first_kernel == second_kernel) return heading + "they are fused\n";
  if (!is_connected)
    return heading + "neither needs the other's result, so no value goes through memory between them\n";
  return heading + "between them:\n" + boundaries_on(analysis, route);
}

}  // namespace

std::string Report::why_split(std::string_view first, std::string_view second) const {
  // The last graph is the likeliest to be a program's steady state.
  std::array<std::pair<const Analysis*, OpId>, 2> seen{};
  for (auto analysis = graphs_->rbegin(); analysis != graphs_->rend(); ++analysis) {
    const std::array marks{ops_named(analysis->graph, first), ops_named(analysis->graph, second)};
    const std::array ids{first_of(marks[0]), first_of(marks[1])};
    if (ids[0] != kNoOp && ids[1] != kNoOp) return answer_within(*analysis, marks[0], marks[1]);
    for (const int side : {0, 1}) {
      if (ids[side] != kNoOp && seen[side].first == nullptr) seen[side] = {&*analysis, ids[side]};
    }
  }
  std::string text;
  for (const int side : {0, 1}) {
    const auto [analysis, id] = seen[side];
    if (analysis == nullptr) {
      throw Error(ErrorKind::Value,
                  fmt::format("why_split: no op is named '{}'; give a number (%12), a call (softmax), a line "
                              "(model.py:12) or a scope",
                              printable(side == 0 ? first : second)));
    }
    text += fmt::format("{} is in {}\n", mention(analysis->graph, id),
                        analysis->flush < 0 ? fmt::format("stream {}", analysis->stream)
                                            : fmt::format("flush {}, which ran because {}", analysis->flush,
                                                          analysis->cause));
  }
  return text + "no kernel spans two flushes or two streams\n";
}

}  // namespace tarry
