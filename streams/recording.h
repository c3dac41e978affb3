#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "streams/recorded_effects.h"
#include "streams/replay_plan.h"
#include "streams/surroundings.h"
#include "tarry/capture_caller.h"

namespace tarry {

/// The ops that a function recorded, to be run again on inputs of the same layouts.
class Recording {
 public:
  /// New bits for some constants.
  using Redraw = std::function<std::vector<std::uint64_t>()>;

  /// The outcome of a first call. If the function did something that a replay would skip, `obstacle` says
  /// what, and there is no recording.
  struct Attempt {
    std::vector<Tensor> results;
    std::shared_ptr<Recording> recording;
    std::string obstacle;
  };
  /// Calls the function on placeholders for the arguments, which are computed.
  static Attempt make(Caller& caller, ReplayPlans& plans);

  // For what happens inside such a function. Outside one, these do nothing.
  /// 0 outside. Otherwise it is unique to this run of the function.
  static std::int64_t in_progress();
  /// Gives these constants new values at each replay, as a random op's counter needs.
  static void redraw_at_replay(std::vector<Tensor> constants, Redraw redraw);
  /// Says that the function does something that a replay would not, as in "it seeds a generator".
  static void note_obstacle(const char* obstacle);
  static void note_read_back(const Node& node);
  /// The token that the function's next call with this effect takes, and then replaces. It is null unless the
  /// call will be part of the recording.
  static Token* token_of(const std::shared_ptr<EffectState>& effect, Device device, const CallSite& site);

  const Surroundings& surroundings() const { return surroundings_; }

  /// Runs at once on the current stream. The caller has all the inputs. Any number of threads may call it.
  std::vector<Tensor> replay(Caller& caller, ReplayPlans& plans) {
    return run(caller, plans, /*is_first=*/false);
  }

 private:
  struct Session;
  /// One of the graph's inputs, and which of the caller's it is.
  struct Input {
    OpId op;
    std::size_t place;
    bool can_be_donated = true;
    /// A result could be its next version, so it must survive a call that fails.
    bool is_state = false;
  };
  /// A result is an op of the graph, one of the caller's inputs, or the same tensor every time.
  struct Result {
    OpId op = kNoOp;
    std::ptrdiff_t input = -1;
    Tensor fixed{};
  };
  struct Draw {
    std::vector<OpId> constants;
    Redraw redraw;
  };
  /// The plan for one set of donated inputs.
  struct Variant {
    std::vector<bool> donated;
    std::shared_ptr<ReplayPlan> plan;
    std::unique_ptr<Variant> older;
  };

  Recording(Device device, std::int64_t id) : device_(device), id_(id) {}

  // recording.cpp
  std::string adopt(Session& session, Trace& trace, Caller& caller);
  std::string adopt_graph(Session& session, std::span<const Tensor> results, Caller& caller);
  void find_state();

  // replay.cpp
  std::vector<Tensor> run(Caller& caller, ReplayPlans& plans, bool is_first);
  bool can_write_in_place(Caller& caller) const;
  const Variant& variant_for(Caller& caller, bool in_place, ReplayPlans& plans, bool& plan_is_new);
  Graph graph_of(const std::vector<bool>& donated) const;
  void prepare(ReplayPlan::Runner& runner, bool is_first) const;
  void bind(Frame& frame, const Variant& variant, Caller& caller, Executor& executor) const;
  std::vector<Tensor> take_results(Frame& frame, Caller& caller) const;
  void rescue_state(const Frame& frame, const Variant& variant, Caller& caller,
                    std::span<Tensor> results) const;

  const Device device_;
  const std::int64_t id_;
  Graph graph_;
  std::vector<std::uint32_t> key_;
  Surroundings surroundings_;
  std::vector<Input> inputs_;
  std::vector<std::pair<OpId, Tensor>> fixed_inputs_;  ///< Data that the function made itself.
  std::vector<OpId> constants_;
  std::vector<OpId> outputs_;
  std::vector<Draw> draws_;
  std::vector<RecordedChain> chains_;
  std::vector<Result> results_;
  std::vector<std::size_t> written_;  ///< The last results are the next versions of these inputs.
  std::vector<OpId> state_lookups_;   ///< Those that the next versions of state depend on.

  /// Its kernels take only microseconds, so a replay keeps Python's GIL.
  bool is_brief_ = false;

  std::mutex mutex_;  ///< For adding a variant. None is ever removed.
  std::unique_ptr<Variant> variants_;
  std::atomic<const Variant*> newest_variant_ = nullptr;
};

/// Gives the caller's written inputs their next versions. A leaf stays one.
void store_writes(Caller& caller, std::span<const std::size_t> written, std::span<Tensor> versions);

}  // namespace tarry
