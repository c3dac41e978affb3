#pragma once

#include <span>
#include <vector>

#include "graph/plan.h"

namespace tarry {

/// What each launch needs of its step, copied into contiguous arrays in launch order. A model's weights evict
/// the plan from the caches between two runs, and its own lists are scattered over the heap, so each would be
/// a miss.
class LaunchTable {
 public:
  struct Row {
    std::span<const Allocation> allocations;
    std::span<const OpId> buffers;
    std::span<const SizeId> sizes;
    std::span<const OpId> constants;
    std::span<const OpId> releases;
    SizeId bytes_moved;
    int fault_count;
  };

  explicit LaunchTable(const Plan& plan) {
    std::size_t allocations = 0;
    std::size_t ids = 0;
    for (const Step& step : plan.steps) {
      allocations += step.allocations.size();
      ids += step.buffers.size() + step.sizes.size() + step.constants.size() + step.releases.size();
    }
    allocations_.reserve(allocations);
    ids_.reserve(ids);
    const auto add = []<class T>(std::vector<T>& all, const std::vector<T>& list) {
      return std::span<const T>(all.insert(all.end(), list.begin(), list.end()), list.size());
    };
    for (const Step& step : plan.steps) {
      rows_.push_back({add(allocations_, step.allocations), add(ids_, step.buffers), add(ids_, step.sizes),
                       add(ids_, step.constants), add(ids_, step.releases), step.bytes_moved,
                       step.program.fault_count});
    }
  }
  LaunchTable(const LaunchTable&) = delete;
  LaunchTable& operator=(const LaunchTable&) = delete;

  int size() const { return static_cast<int>(rows_.size()); }
  const Row& operator[](int step) const { return rows_[step]; }

 private:
  std::vector<Row> rows_;
  std::vector<Allocation> allocations_;
  std::vector<std::int32_t> ids_;
};

}  // namespace tarry
