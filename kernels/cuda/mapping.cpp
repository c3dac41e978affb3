#include "kernels/cuda/mapping.h"

#include <algorithm>
#include <bit>

#include "graph/op.h"

namespace tarry::cuda {
namespace {

using Kind = Statement::Kind;
using Stride = Program::Stride;

constexpr int kAccessBytes = 16;
constexpr int kUsualBlock = 256;
/// Half of what a multiprocessor holds, which is enough to cover the latency of memory.
constexpr int kBusyThreads = 1024;
/// A thread of a kernel that costs no more additions than this mostly waits for memory, so it takes two
/// packs.
constexpr int kLightWork = 64;
constexpr int kTurnedBytes = 40 << 10;

class Mapper {
 public:
  Mapper(const Program& program, Mapping& mapping) : program_(program), mapping_(mapping) {}

  void run() {
    mapping_.lanes.resize(program_.loops.size());
    scan_axis_ = scan_for_lanes();
    walk(program_.body, nullptr, kNoAxis);
    if (mapping_.team == Mapping::Team::None && program_.serial.empty() && !task_axes_.empty()) {
      mapping_.team = Mapping::Team::Column;
      mapping_.team_axes = task_axes_;
    }
    choose_items();
    choose_turned();
  }

 private:
  /// The optimizer never puts a scan in lanes. Here a team can run one, and should if it runs along memory.
  AxisId scan_for_lanes() const {
    if (program_.serial.size() != 1) return kNoAxis;
    const AxisId axis = program_.serial.first();
    bool possible = true;
    bool along_memory = program_.parallel.empty();
    const auto note = [&](ValueId offset) {
      const Stride stride = program_.stride(offset, axis);
      along_memory |= stride == Stride::Unit || stride == Stride::Reversed;
    };
    for (const Loop& loop : program_.loops) {
      const auto is_scan = [&](ValueId id) { return program_.values[id].kind == ValueKind::Scan; };
      if (loop.axis == axis) possible &= !has_loops(loop.body) && std::ranges::any_of(loop.carries, is_scan);
    }
    for (const Store& store : program_.stores) {
      possible &= store.combine == kAssign && program_.stride(store.offset, axis) != Stride::Irregular &&
                  (!store.axes.has(axis) || program_.stride(store.offset, axis) != Stride::None);
      note(store.offset);
    }
    for (const Value& value : program_.values) {
      if (value.kind == ValueKind::Load) note(value.operands[0]);
    }
    return possible && along_memory ? axis : kNoAxis;
  }

  void walk(const Block& block, const Loop* around, AxisId lane) {
    for (const Statement& statement : block) {
      if (statement.kind == Kind::Loop) {
        enter(statement.id, around, lane);
      } else if (statement.kind == Kind::Store) {
        const Store& store = program_.stores[statement.id];
        if (store.combine == kAssign) note_access(store.buffer, store.offset, lane);
      } else if (statement.kind == Kind::Compute) {
        const Value& value = program_.values[statement.id];
        cost_ += cost_of(value);
        if (value.kind == ValueKind::Load && value.operands[1] == kNoValue)
          note_access(value.slot, value.operands[0], lane);
      } else {
        mapping_.kept.add(lane);
      }
    }
  }

  void enter(int id, const Loop* around, AxisId lane) {
    const Loop& loop = program_.loops[id];
    if (program_.parallel.has(loop.axis)) {
      mapping_.grid.push_back(loop.axis);
      if (loop.lanes && scan_axis_ == kNoAxis) {
        lane = mapping_.grid_lane = loop.axis;
        around_lanes_ = around;
      }
    } else if (lane == kNoAxis && (loop.lanes || loop.axis == scan_axis_)) {
      lane = loop.axis;
      mapping_.lanes[id] = true;
      mapping_.team = Mapping::Team::Row;
      mapping_.team_axes.add(lane);
      mapping_.scans_in_lanes |= lane == scan_axis_;
    } else if (around == nullptr || program_.parallel.has(around->axis)) {
      task_axes_.add(loop.axis);
    }
    walk(loop.body, &loop, lane);
  }

  void note_access(int buffer, ValueId offset, AxisId lane) {
    if (lane == kNoAxis || program_.stride(offset, lane) != Stride::Unit) return;
    if (!mapping_.is_stream(offset, buffer, lane)) mapping_.streams.push_back({buffer, offset, lane});
  }

  void choose_items() {
    int widest = 0;
    for (const Mapping::Stream& stream : mapping_.streams)
      widest = std::max(widest, size_of(program_.buffers[stream.buffer]));
    if (widest > 0) mapping_.pack = kAccessBytes / widest;
    mapping_.items = mapping_.pack;
    const bool has_lanes = mapping_.grid_lane != kNoAxis || mapping_.team == Mapping::Team::Row;
    if (!mapping_.kept.empty()) {
      mapping_.items = kKeptItems;
    } else if (has_lanes && task_axes_.empty() && cost_ <= kLightWork && mapping_.pack <= 4) {
      mapping_.items *= 2;
    }
  }

  void choose_turned() {
    if (around_lanes_ == nullptr || mapping_.team != Mapping::Team::None) return;
    int bytes = 0;
    for (const ValueId load : around_lanes_->turned) {
      bytes += kTurningLanes * mapping_.items * (kWarp + 1) * size_of(program_.values[load].dtype);
      if (bytes > kTurnedBytes) break;
      mapping_.turned.push_back(load);
      mapping_.turn = around_lanes_->axis;
    }
  }

  const Program& program_;
  Mapping& mapping_;
  AxisId scan_axis_ = kNoAxis;
  const Loop* around_lanes_ = nullptr;
  AxisSet task_axes_;  ///< Of the outermost loops in a task, if they do not run in lanes.
  int cost_ = 0;
};

std::int64_t power_of_two_from(std::int64_t count) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(count)));
}

class Spreader {
 public:
  Spreader(const Program& program, const Mapping& mapping, const std::int64_t* arguments, int multiprocessors)
      : program_(program),
        mapping_(mapping),
        arguments_(arguments),
        busy_threads_(multiprocessors * kBusyThreads) {}

  Spread run() {
    if (mapping_.grid_lane != kNoAxis) {
      lanes_ = mapping_.turn != kNoAxis
                   ? kTurningLanes
                   : power_of_two_from(std::min<std::int64_t>(threads_for(mapping_.grid_lane), kWarp));
    }
    count_tasks();
    if (mapping_.team == Mapping::Team::Row) size_row_team();
    if (mapping_.team == Mapping::Team::Column) size_column_team();

    if (mapping_.turn != kNoAxis) {
      spread_.geometry = {{spread_.tasks}, {lanes_, kWarp}};
    } else {
      const std::int64_t span = lanes_ * spread_.column_team;
      // Few tasks are better spread over many multiprocessors than packed into one.
      const std::int64_t block =
          std::clamp<std::int64_t>(spread_.tasks * span * kBusyThreads / busy_threads_, kWarp, kUsualBlock);
      const std::int64_t together =
          span > kWarp ? 1 : std::min(power_of_two_from(block) / span, spread_.tasks);
      spread_.geometry = {{divide_up(spread_.tasks, together)}, {lanes_, together * spread_.column_team}};
    }
    spread_.strides_aligned =
        std::ranges::all_of(mapping_.streams, [&](const auto& stream) { return is_aligned(stream); });
    return spread_;
  }

 private:
  std::int64_t extent(AxisId axis) const { return program_.integer(program_.axes[axis].extent, arguments_); }

  /// The most steps that one loop over the axis takes.
  std::int64_t steps(AxisId axis) const {
    const AxisId part = program_.axes[axis].part;
    if (part == kNoAxis) return extent(axis);
    return divide_up(divide_up(extent(axis), extent(part)), mapping_.pack) * mapping_.pack;
  }

  std::int64_t threads_for(AxisId lane) const { return divide_up(steps(lane), mapping_.items); }

  void count_tasks() {
    if (mapping_.grid_lane != kNoAxis) spread_.stretches = divide_up(threads_for(mapping_.grid_lane), lanes_);
    spread_.tasks = spread_.stretches;
    for (const AxisId axis : mapping_.grid) {
      if (axis != mapping_.grid_lane)
        spread_.tasks *= divide_up(extent(axis), axis == mapping_.turn ? kWarp : 1);
    }
  }

  /// One warp needs no barrier, so a team is larger only to keep its row, to fill the device, or to finish a
  /// long row while it is still in the cache.
  void size_row_team() {
    constexpr std::int64_t kFewSteps = 8;
    for (const AxisId axis : mapping_.team_axes) {
      const std::int64_t most = threads_for(axis);
      const std::int64_t wanted =
          std::max({std::int64_t{kWarp}, busy_threads_ / spread_.tasks, most / kFewSteps});
      lanes_ = std::max(
          lanes_, mapping_.kept.has(axis) ? most : std::min({most, wanted, std::int64_t{kLargestBlock}}));
    }
    lanes_ = lanes_ > kWarp ? divide_up(lanes_, kWarp) * kWarp : power_of_two_from(lanes_);
  }

  /// Threads are added until the device is busy. Fewer lanes make room for more of them, down to a cache
  /// line.
  void size_column_team() {
    constexpr std::int64_t kFewestLanes = 8;
    std::int64_t longest = 1;
    for (const AxisId axis : mapping_.team_axes) longest = std::max(longest, steps(axis));
    std::int64_t& team = spread_.column_team;
    while (spread_.tasks * lanes_ * team < busy_threads_ && 4 * team <= longest) {
      if (2 * lanes_ * team > kLargestBlock) {
        if (lanes_ <= kFewestLanes) break;
        lanes_ /= 2;
        count_tasks();
      }
      team *= 2;
    }
  }

  bool is_aligned(const Mapping::Stream& stream) const {
    return std::ranges::all_of(program_.values[stream.offset].terms, [&](const Term& term) {
      const Value& variable = program_.values[term.variable];
      const bool is_lane = variable.kind == ValueKind::Axis && variable.slot == stream.along;
      return is_lane || program_.integer(term.factor, arguments_) % mapping_.pack == 0;
    });
  }

  const Program& program_;
  const Mapping& mapping_;
  const std::int64_t* arguments_;
  const std::int64_t busy_threads_;
  std::int64_t lanes_ = 1;
  Spread spread_;
};

}  // namespace

Mapping::Mapping(const Program& program) { Mapper(program, *this).run(); }

bool Mapping::is_stream(ValueId offset, int buffer, AxisId lane) const {
  return std::ranges::any_of(streams, [&](const Stream& stream) {
    return stream.offset == offset && stream.buffer == buffer && stream.along == lane;
  });
}

Spread spread(const Program& program, const Mapping& mapping, const std::int64_t* arguments,
              int multiprocessors) {
  return Spreader(program, mapping, arguments, multiprocessors).run();
}

bool starts_aligned(const Program& program, const Mapping& mapping, const std::int64_t* arguments) {
  return std::ranges::all_of(mapping.streams, [&](const Mapping::Stream& stream) {
    const std::int64_t element_bytes = size_of(program.buffers[stream.buffer]);
    const std::int64_t start = program.integer(program.values[stream.offset].operands[0], arguments);
    return ((arguments[stream.buffer] + start * element_bytes) & (mapping.pack * element_bytes - 1)) == 0;
  });
}

bool has_loops(const Block& block) { return std::ranges::count(block, Kind::Loop, &Statement::kind) > 0; }

std::int64_t points_of(const Program& program, const std::vector<AxisId>& axes,
                       const std::int64_t* arguments) {
  std::int64_t points = 1;
  for (const AxisId axis : axes) points *= program.integer(program.axes[axis].extent, arguments);
  return points;
}

}  // namespace tarry::cuda
