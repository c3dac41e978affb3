#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/plan.h"
#include "inspect/schedule.h"

namespace tarry {
class Backend;
}

namespace tarry::inspect {

/// Equal sources from one pool are one object.
using Source = std::shared_ptr<const std::string>;

class SourcePool {
 public:
  Source share(std::string text);
  std::int64_t bytes() const { return bytes_; }

 private:
  std::unordered_map<std::string_view, Source> sources_;
  std::int64_t bytes_ = 0;
};

/// One launch. A reduction that is split in two is written by its first kernel and read by its second.
struct KernelFacts {
  std::vector<OpId> ops;  ///< In order. An op that is recomputed is in several kernels.
  std::vector<OpId> reads;
  std::vector<OpId> writes;
  /// Writes that first copy their whole target, since its old value is still needed.
  std::vector<OpId> copies;
  Source source;                             ///< Empty text for a sort or a custom op.
  std::shared_ptr<const Schedule> schedule;  ///< Never null.
  std::int64_t bytes = 0;
  std::int64_t nanoseconds = -1;  ///< If it was run.
};

/// A value that goes through memory from one kernel to others.
struct BoundaryFacts {
  OpId op;
  std::string reason;
  int writer;
  std::vector<int> readers;
  std::int64_t parts = 1;  ///< The partial results of a split reduction.
};

/// A graph and what its plan made of it, in terms that do not depend on the optimizer's own. Every report is
/// made from these, and a trace stores them.
struct Analysis {
  int stream = 0;
  // If it was run.
  int flush = -1;
  std::string cause;

  std::string target;
  bool fused = true;
  Graph graph;  ///< Its sites are lasting.
  std::vector<KernelFacts> kernels;
  std::vector<BoundaryFacts> boundaries;

  const GraphOp& operator[](OpId id) const { return graph.ops[id]; }
};

/// Fills in the kernels and the boundaries. `sizes` are the plan's, at the graph's parameters.
void read_plan(Analysis& analysis, const Plan& plan, std::span<const std::int64_t> sizes,
               const Backend& backend, SourcePool& sources);

/// The same, by planning the graph for the target as a flush would.
void plan_kernels(Analysis& analysis, SourcePool& sources);

std::int64_t bytes_of(const GraphOp& op);
/// The written and read bytes that fusing across the boundary would save.
std::int64_t cost_of(const Analysis& analysis, const BoundaryFacts& boundary);

/// An op's use of another in a kernel. Constants are left out.
struct Edge {
  OpId from;
  OpId to;
  bool is_read;  ///< `from` comes out of memory.
};
/// In the order of `to`.
std::vector<Edge> edges_of(const Graph& graph, const KernelFacts& kernel);

struct Work {
  double operations = 0;  ///< Scalar ops that the graph asks of the kernel. A multiply-add is two.
  OpId main = kNoOp;      ///< The op that takes most of them, by their cost.
};
Work work_of(const Graph& graph, const KernelFacts& kernel);

/// Numbers kernels from 0, with one number for those that have the same ops, lines and shapes.
class Signatures {
 public:
  /// A model's layers share their lines, but each has nodes with names of their own.
  enum class NamedPlaces : std::uint8_t { Apart, Alike };

  explicit Signatures(NamedPlaces named_places) : named_places_(named_places) {}
  int of(const Analysis& analysis, const KernelFacts& kernel);

 private:
  NamedPlaces named_places_;
  std::map<std::vector<std::int64_t>, int> known_;
};

/// Kernels whose signatures come again and again, as a model's layers do.
struct Repeat {
  int first;
  int period;
  int count;  ///< The first time included.
};
std::vector<Repeat> find_repeats(const Analysis& analysis);

}  // namespace tarry::inspect
