#pragma once

#include <string>
#include <utility>
#include <vector>

#include "inspect/analysis.h"
#include "streams/observer.h"

// What a profile holds and a trace stores. Times are nanoseconds from its start.

namespace tarry::inspect {

class Lines;

/// A history stops growing at about this size, in memory or in a file.
inline constexpr std::int64_t kMostHistoryBytes = 256 << 20;

struct LaunchFacts {
  int kernel;
  std::int64_t start;
  std::int64_t end;
  std::int64_t bytes;
  double operations;
  /// On a GPU, a kernel gets the variant for its sizes as it is launched. That is then part of its time.
  ModuleSource source = ModuleSource::Memory;
};

/// One flush.
struct Run {
  int graph = 0;
  /// The ops whose sizes or constants differ from that graph's.
  std::vector<std::pair<OpId, GraphOp>> changes;
  const char* cause = "";  ///< Interned.
  CallSite site{"", 0};    ///< Lasting.

  std::int64_t recording_start = 0;
  std::int64_t start = 0;
  std::int64_t end = 0;
  std::vector<LaunchFacts> launches;

  // Only if it made a new plan.
  std::string plan_reason;
  std::vector<Preparation> preparations;  ///< By kernel.

  std::int64_t planning_end() const;
  std::int64_t preparing_end() const;
  std::int64_t kernels_from(ModuleSource source) const;
  /// Why it planned, compiled or loaded anything. Empty if it did not.
  std::string reason() const;
};

struct History {
  /// One for each plan and the lines that led to it, at the sizes that it first ran with.
  std::vector<Analysis> graphs;
  std::vector<Run> runs;
  /// It reached its bound, and the later flushes are missing.
  bool is_full = false;
  /// Set if it came from a trace, whose paths need not mean anything here.
  std::shared_ptr<const Lines> lines;

  /// A flush's number, which may count from the end. Throws if there is none.
  int checked(int flush) const;
  /// A flush's graph, with its own sizes and times.
  Analysis analysis_of(int flush) const;
};

/// "compiled", "loaded", or "ready" for a kernel that was in memory.
std::string_view name_of(ModuleSource source);

/// "a result was read, by item at model.py:12". `graph` is the run's.
std::string cause_of(const Run& run, const Graph& graph);

}  // namespace tarry::inspect
