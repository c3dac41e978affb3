#include "kernels/cuda/launch/launch_config.h"

#include <algorithm>
#include <bit>

#include "kernels/cuda/thresholds.h"
#include "kernels/cuda/tuning.h"

namespace tarry::cuda {
namespace {

std::int64_t power_of_two_from(std::int64_t count) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(count)));
}

class LaunchConfigurer {
 public:
  LaunchConfigurer(const Program& program, const Mapping& mapping, const std::int64_t* arguments,
                   int multiprocessors)
      : program_(program),
        mapping_(mapping),
        arguments_(arguments),
        multiprocessors_(multiprocessors_to_fill(multiprocessors)),
        busy_threads_(multiprocessors_ * thresholds().busy_threads) {}

  LaunchConfig run() {
    if (mapping_.grid_lane != kNoAxis) {
      lanes_ = mapping_.transpose != kNoAxis
                   ? kTransposingLanes
                   : power_of_two_from(std::min<std::int64_t>(threads_for(mapping_.grid_lane), kWarp));
    }
    count_tasks();
    if (mapping_.has_row_team()) size_row_team();
    if (mapping_.has_column_team() && lanes_ <= kWarp) size_column_team();

    if (mapping_.transpose != kNoAxis) {
      config_.geometry = {{config_.tasks}, {lanes_, kWarp}};
    } else {
      const std::int64_t span = lanes_ * config_.column_team;
      // Few tasks are better spread over many multiprocessors than packed into one.
      const std::int64_t block =
          std::clamp<std::int64_t>(config_.tasks * span / multiprocessors_, kWarp, kUsualBlock);
      const std::int64_t together =
          span > kWarp ? 1 : std::min(power_of_two_from(block) / span, config_.tasks);
      config_.geometry = {{divide_up(config_.tasks, together)}, {lanes_, together * config_.column_team}};
    }
    if (mapping_.owned_index != kNoValue) config_.geometry.blocks.y = owners();
    config_.strides_aligned =
        std::ranges::all_of(mapping_.contiguous, [&](const auto& access) { return is_aligned(access); });
    return config_;
  }

 private:
  std::int64_t extent(AxisId axis) const { return program_.integer(program_.axes[axis].extent, arguments_); }

  /// The most steps that one loop over the axis takes.
  std::int64_t steps(AxisId axis) const {
    const AxisId partial = program_.axes[axis].partial;
    if (partial == kNoAxis) return extent(axis);
    return divide_up(divide_up(extent(axis), extent(partial)), mapping_.pack) * mapping_.pack;
  }

  std::int64_t threads_for(AxisId lane) const { return divide_up(steps(lane), mapping_.items); }

  void count_tasks() {
    if (mapping_.grid_lane != kNoAxis)
      config_.partitions = divide_up(threads_for(mapping_.grid_lane), lanes_);
    config_.tasks = config_.partitions;
    for (const AxisId axis : mapping_.grid) {
      if (axis != mapping_.grid_lane)
        config_.tasks *= divide_up(extent(axis), axis == mapping_.transpose ? kWarp : 1);
    }
  }

  /// One warp needs no barrier, so a team is larger only to hold its row in scratch, to fill the device, or
  /// to finish a long row while it is still in the cache.
  void size_row_team() {
    for (const AxisId axis : mapping_.row_axes) {
      const std::int64_t most = threads_for(axis);
      const std::int64_t wanted =
          std::max({std::int64_t{kWarp}, busy_threads_ / config_.tasks, most / kMostStepsInRow});
      lanes_ = std::max(lanes_, mapping_.scratch_axes.has(axis)
                                    ? most
                                    : std::min({most, wanted, std::int64_t{kLargestBlock}}));
    }
    lanes_ = lanes_ > kWarp ? divide_up(lanes_, kWarp) * kWarp : power_of_two_from(lanes_);
  }

  /// The team doubles until it makes a warp together with a short row team, and then until the device is
  /// busy. When the block is full, halving the threads along x makes room, down to a cache line's worth.
  void size_column_team() {
    std::int64_t longest = 1;
    for (const AxisId axis : mapping_.column_axes) longest = std::max(longest, steps(axis));
    std::int64_t& team = config_.column_team;
    while (mapping_.has_row_team() && lanes_ * team < kWarp && 2 * team <= longest) team *= 2;
    while (config_.tasks * lanes_ * team < busy_threads_ && 4 * team <= longest) {
      if (2 * lanes_ * team > kLargestBlock) {
        if (lanes_ <= kFewestLanes || mapping_.has_row_team()) break;
        lanes_ /= 2;
        count_tasks();
      }
      team *= 2;
    }
  }

  /// Each owner reads all the indices, so more of them help only while warps are idle and have steps to take.
  std::int64_t owners() const {
    std::int64_t serial_steps = 1;
    for (const AxisId axis : program_.serial) serial_steps *= extent(axis);
    const std::int64_t warps = divide_up(config_.tasks * lanes_, kWarp);
    const std::int64_t wanted =
        std::min(serial_steps / kFewestStepsPerOwner, busy_threads_ / kWarp / warps / 2);
    return power_of_two_from(std::max<std::int64_t>(wanted, 1));
  }

  bool is_aligned(const Mapping::ContiguousAccess& access) const {
    return std::ranges::all_of(program_.values[access.offset].terms, [&](const Term& term) {
      const Value& variable = program_.values[term.variable];
      const bool is_lane = variable.kind == ValueKind::Axis && variable.slot == access.along;
      return is_lane || program_.integer(term.factor, arguments_) % mapping_.pack == 0;
    });
  }

  const Program& program_;
  const Mapping& mapping_;
  const std::int64_t* arguments_;
  const std::int64_t multiprocessors_;
  const std::int64_t busy_threads_;
  std::int64_t lanes_ = 1;
  LaunchConfig config_;
};

}  // namespace

LaunchConfig launch_config(const Program& program, const Mapping& mapping, const std::int64_t* arguments,
                           int multiprocessors) {
  return LaunchConfigurer(program, mapping, arguments, multiprocessors).run();
}

bool starts_aligned(const Program& program, const Mapping& mapping, const std::int64_t* arguments) {
  return std::ranges::all_of(mapping.contiguous, [&](const Mapping::ContiguousAccess& access) {
    const std::int64_t element_bytes = size_of(program.buffers[access.buffer]);
    const std::int64_t start = program.integer(program.values[access.offset].operands[0], arguments);
    return ((arguments[access.buffer] + start * element_bytes) & (mapping.pack * element_bytes - 1)) == 0;
  });
}

std::int64_t points_of(const Program& program, const std::vector<AxisId>& axes,
                       const std::int64_t* arguments) {
  std::int64_t points = 1;
  for (const AxisId axis : axes) points *= program.integer(program.axes[axis].extent, arguments);
  return points;
}

}  // namespace tarry::cuda
