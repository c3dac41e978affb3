#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/plan.h"

namespace tarry::inspect {

/// How a kernel runs, in words, so that a trace can store it. Axes and arguments have their printed names.
struct Schedule {
  struct Buffer {
    OpId op;
    std::string layout;  ///< "row-major", or "axis 1 last".
    std::string access;  ///< "contiguous loads", or "masked strided loads, contiguous stores".
  };
  struct Refused {
    std::string strategy;
    std::string reason;
  };

  /// The step's kind, and then each strategy that it uses. Empty in a trace that has no schedules.
  std::vector<std::string> strategies;
  std::vector<Refused> refused;
  std::vector<std::string> loop_order;  ///< Outermost first.
  std::vector<std::string> vector_axes;
  std::vector<Buffer> buffers;
  std::string arguments;  ///< "n0 = 256, c0 = 0.5".
  std::string loops;      ///< The printed loop program.
};

/// One for each step. `sizes` are the plan's, at the graph's parameters.
std::vector<Schedule> schedules_of(const Plan& plan, const Graph& graph, std::span<const std::int64_t> sizes);

/// Lines, each after `indent`.
std::string schedule_text(const Schedule& schedule, const Graph& graph, std::string_view indent);

}  // namespace tarry::inspect
