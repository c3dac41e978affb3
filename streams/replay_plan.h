#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "streams/executable.h"

namespace tarry {

/// A plan that the recordings of one structure share, with a runner for each thread that is replaying it.
class ReplayPlan {
 public:
  struct Runner {
    Executable executable;
    Frame frame{};
    std::unique_ptr<ReplayMemo> memo{};
    std::int64_t fitted_to = -1;  ///< The recording whose sizes and constants it has.
  };

  ReplayPlan(Device device, std::vector<std::uint32_t> key, Plan plan)
      : device(device), key(std::move(key)), plan(std::move(plan)) {}

  /// An idle runner, or a new one, whose kernels it compiles.
  std::unique_ptr<Runner> take_runner(std::span<const std::int64_t> parameters);
  void return_runner(std::unique_ptr<Runner> runner);

  const Device device;
  const std::vector<std::uint32_t> key;
  const Plan plan;

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<Runner>> idle_runners_;
};

/// The plans that one captured function's recordings hold.
class ReplayPlans {
 public:
  /// One whose guards hold for the graph. It sets `is_new` if that took the optimizer.
  std::shared_ptr<ReplayPlan> plan_for(const Graph& graph, std::vector<std::uint32_t> key, Device device,
                                       bool& is_new);

 private:
  std::mutex mutex_;
  std::vector<std::weak_ptr<ReplayPlan>> plans_;
};

}  // namespace tarry
