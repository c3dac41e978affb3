#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "streams/executable.h"
#include "streams/node.h"

namespace tarry {

/// The ops that a function recorded, planned and compiled, to be run again on arguments of the same layouts.
class Recording {
 public:
  using Function = std::function<std::vector<Tensor>(std::span<const Tensor>)>;
  /// New bits for some constants.
  using Redraw = std::function<std::vector<std::uint64_t>()>;

  /// Calls the function on stand-ins for the arguments, which are computed, and gives its results. It also
  /// gives a recording, unless the function does more than compute those: a replay would skip the rest.
  /// It may overwrite the `spent` arguments, and shares the plan of an `earlier` recording if that holds.
  static std::pair<std::vector<Tensor>, std::shared_ptr<Recording>> make(
      const Function& function, std::span<Tensor> arguments, const std::vector<bool>& spent,
      std::span<const std::shared_ptr<Recording>> earlier);

  /// Whether this thread is inside such a function.
  static bool in_progress();
  /// If it is, has these constants take new values at each replay.
  static void redraw_at_replay(std::vector<Tensor> constants, Redraw redraw);

  /// Runs at once on the current stream. Any number of threads may call it.
  std::vector<Tensor> replay(std::span<Tensor> arguments);

 private:
  struct Session;
  struct Runner {
    Executable executable;
    Frame frame{};
    std::unique_ptr<ReplayMemo> memo{};
    std::int64_t fitted_to = -1;  ///< The recording whose sizes and constants it has.
  };
  /// What the recordings of one structure share.
  struct Compiled {
    std::vector<std::uint32_t> key;
    Plan plan;
    std::mutex mutex{};
    std::vector<std::unique_ptr<Runner>> idle_runners{};
  };
  struct Argument {
    OpId op;
    int place;
    bool donated = false;
  };
  /// A result is an op of the graph, one of the arguments, or the same tensor every time.
  struct Result {
    OpId op = kNoOp;
    int argument = -1;
    Tensor fixed{};
  };
  struct Draw {
    std::vector<OpId> constants;
    Redraw redraw;
  };

  explicit Recording(Device device);
  bool adopt(Session& session, const std::vector<Tensor>& results, std::vector<std::uint32_t>& key);
  void donate(const std::vector<bool>& spent);
  bool plan(std::vector<std::uint32_t> key, std::span<const std::shared_ptr<Recording>> earlier);
  std::vector<Tensor> run(std::span<Tensor> arguments, bool is_first, bool plan_is_new);
  std::unique_ptr<Runner> take_runner();
  void bind(Frame& frame, std::span<Tensor> arguments, Executor& executor) const;
  std::vector<Tensor> take_results(Frame& frame, std::span<const Tensor> arguments) const;

  const Device device_;
  const std::int64_t id_;
  Graph graph_;
  std::shared_ptr<Compiled> compiled_;
  std::vector<Argument> arguments_;
  std::vector<std::pair<OpId, Tensor>> closed_over_;
  std::vector<OpId> constants_;
  std::vector<OpId> outputs_;
  std::vector<Draw> draws_;
  std::vector<Result> results_;
};

}  // namespace tarry
