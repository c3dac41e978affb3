#include "inspect/recorder.h"

#include <algorithm>
#include <bit>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "inspect/names.h"
#include "inspect/plan_reason.h"
#include "kernels/backend.h"
#include "runtime/counters.h"
#include "tarry/settings.h"

namespace tarry::inspect {
namespace {

const char* describe(FlushCause cause) {
  switch (cause) {
    case FlushCause::Read: return "a result was read";
    case FlushCause::Eval: return "eval was called";
    case FlushCause::Synchronize: return "the stream was synchronised";
    case FlushCause::OtherStream: return "another stream used a result";
    case FlushCause::OpBound: return "the queue reached its bound on ops";
    case FlushCause::ByteBound: return "the queue reached its bound on bytes";
    case FlushCause::Replay: return "a captured function was called";
    case FlushCause::Step: return "a recurrence took a step";
  }
  return "";
}

/// Inputs are left out: where a loop's first value was made says nothing about the loop.
std::uint64_t hash_of_sites(const Graph& graph) {
  std::uint64_t hash = 0;
  for (const GraphOp& op : graph.ops) {
    if (op.kind == OpKind::Input) continue;
    const std::uint64_t words[] = {std::bit_cast<std::uint64_t>(op.site.file),
                                   std::bit_cast<std::uint64_t>(op.site.op), op.site.line, op.site.scope};
    hash = XXH3_64bits_withSeed(words, sizeof(words), hash);
  }
  return hash;
}

/// `graph` has the structure of `known`.
std::vector<std::pair<OpId, GraphOp>> changes_between(const Graph& known, const Graph& graph) {
  std::vector<std::pair<OpId, GraphOp>> changes;
  for (OpId id = 0; id < std::ssize(graph.ops); ++id) {
    const GraphOp& before = known.ops[id];
    const GraphOp& op = graph.ops[id];
    if (op.shape == before.shape && op.map.step == before.map.step && op.map.start == before.map.start &&
        (op.kind != OpKind::Constant || op.immediate == before.immediate)) {
      continue;
    }
    changes.emplace_back(id, op).second.site = before.site;
  }
  return changes;
}

/// Where the launch that began at `start` got its code. Only the first recorder to ask could take that.
ModuleSource source_of_launch(std::int64_t start) {
  static thread_local std::pair<std::int64_t, ModuleSource> last;
  if (last.first != start) last = {start, take_module_source()};
  return last.second;
}

template <class T>
std::int64_t bytes_in(const std::vector<T>& items) {
  return items.capacity() * sizeof(T);
}

std::int64_t bytes_in(const Schedule& schedule) {
  return sizeof(Schedule) + std::ssize(schedule.loops) + std::ssize(schedule.arguments) +
         bytes_in(schedule.strategies) + bytes_in(schedule.refused) + bytes_in(schedule.loop_order) +
         bytes_in(schedule.vector_axes) + bytes_in(schedule.buffers);
}

}  // namespace

Recorder::Recorder(History history)
    : origin_(now()), history_(std::make_shared<History>(std::move(history))) {}

std::shared_ptr<const History> Recorder::history() const {
  const std::lock_guard lock(mutex_);
  return history_;
}

void Recorder::flush_started(const Flush& flush) {
  take_module_source();
  const std::lock_guard lock(mutex_);
  Run& run = open_[flush.stream];
  // The stream may have seen its first op while only another observer was watching.
  const std::int64_t start = std::max(flush.start - origin_, run.end);
  const std::int64_t recording_start =
      flush.recording_start == 0 ? start : std::clamp(flush.recording_start - origin_, run.end, start);
  run = {.recording_start = recording_start, .start = start};
  run.launches.reserve(flush.plan.steps.size());
}

void Recorder::step_ran(const Flush& flush, int step, std::int64_t start, std::int64_t end) {
  const std::lock_guard lock(mutex_);
  open_[flush.stream].launches.push_back({.kernel = step,
                                          .start = start - origin_,
                                          .end = end - origin_,
                                          .bytes = flush.sizes[flush.plan.steps[step].bytes_moved],
                                          .source = source_of_launch(start)});
}

void Recorder::flush_finished(const Flush& flush) {
  const std::int64_t end = now() - origin_;
  const std::lock_guard lock(mutex_);
  Run run = std::exchange(open_[flush.stream], {.end = end});
  // A captured function that only hands its arguments back has no ops.
  if (history_->is_full || flush.graph.ops.empty()) return;
  run.end = end;
  try {
    if (history_.use_count() > 1) history_ = std::make_shared<History>(*history_);
    keep(finished(std::move(run), flush, *history_), *history_);
  } catch (const std::bad_alloc&) {
    history_->is_full = true;  // The flush itself went well.
  }
}

Run Recorder::finished(Run run, const Flush& flush, History& history) {
  run.cause = describe(flush.cause);
  run.site = lasting(flush.site);
  run.graph = graph_of(flush, history);
  const Analysis& known = history.graphs[run.graph];
  run.changes = changes_between(known.graph, flush.graph);
  for (LaunchFacts& launch : run.launches)
    launch.operations = work_of(flush.graph, known.kernels[launch.kernel]).operations;
  if (!flush.plan_is_new) return run;

  run.plan_reason = plan_reason(flush, known, std::span(history.graphs).first(run.graph));
  for (const auto& [start, end, source] : flush.origin.steps) {
    const auto relative = [&](std::int64_t time) { return std::max(time - origin_, run.start); };
    run.preparations.push_back({relative(start), relative(end), source});
  }
  return run;
}

int Recorder::graph_of(const Flush& flush, History& history) {
  const std::pair key{flush.origin.id, hash_of_sites(flush.graph)};
  if (const auto known = graphs_.find(key); known != graphs_.end()) return known->second;
  Analysis analysis{.stream = flush.stream,
                    .target = to_string(flush.device),
                    .fused = fusion_enabled(),
                    .graph = lasting(flush.graph)};
  read_plan(analysis, flush.plan, flush.sizes, backend_for(flush.device), sources_);
  bytes_ += bytes_in(analysis.graph.ops) + bytes_in(analysis.graph.parameters) + bytes_in(analysis.kernels);
  for (const KernelFacts& kernel : analysis.kernels) bytes_ += bytes_in(*kernel.schedule);
  history.graphs.push_back(std::move(analysis));
  history.is_full = is_past_bound();
  return graphs_[key] = static_cast<int>(history.graphs.size()) - 1;
}

void Recorder::keep(Run run, History& history) {
  bytes_ += sizeof(Run) + bytes_in(run.changes) + bytes_in(run.launches) + bytes_in(run.preparations);
  history.runs.push_back(std::move(run));
  history.is_full = is_past_bound();
}

}  // namespace tarry::inspect
