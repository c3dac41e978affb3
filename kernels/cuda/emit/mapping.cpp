#include "kernels/cuda/emit/mapping.h"

#include <algorithm>
#include <optional>

#include "graph/op.h"
#include "kernels/cuda/tuning.h"

namespace tarry::cuda {
namespace {

using Kind = Statement::Kind;
using Stride = Program::Stride;

constexpr int kAccessBytes = 16;  ///< The widest load or store of one thread.

class Mapper {
 public:
  Mapper(const Program& program, Mapping& mapping) : program_(program), mapping_(mapping) {}

  void run() {
    mapping_.lanes.resize(program_.loops.size());
    mapping_.columns.resize(program_.loops.size());
    walk(program_.body, nullptr, kNoAxis);
    mapping_.owned_index = scatter_index();
    choose_items();
    choose_transposed();
  }

 private:
  /// The index that owners can divide: it changes with the ordered steps, and is the same for a warp's lanes.
  ValueId scatter_index() const {
    const auto accumulates = [](const Loop& loop) { return !loop.accumulators.empty(); };
    if (program_.stores.size() != 1 || mapping_.has_row_team() ||
        std::ranges::any_of(program_.loops, accumulates))
      return kNoValue;
    const std::vector<Term>& terms = program_.values[program_.stores.front().offset].terms;
    const auto found = std::ranges::find_if(terms, [&](const Term& term) {
      const Value& index = program_.values[term.variable];
      return index.kind == ValueKind::Checked && index.varies.meets(program_.serial) &&
             (mapping_.grid_lane == kNoAxis || !index.varies.has(mapping_.grid_lane));
    });
    return found == terms.end() ? kNoValue : found->variable;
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
        mapping_.scratch_axes.add(lane);
      }
    }
  }

  void enter(int id, const Loop* around, AxisId lane) {
    const Loop& loop = program_.loops[id];
    if (program_.parallel.has(loop.axis)) {
      mapping_.grid.push_back(loop.axis);
      if (loop.vectorized) {
        lane = mapping_.grid_lane = loop.axis;
        around_vector_loop_ = around;
      }
    } else if (loop.vectorized) {
      lane = loop.axis;
      mapping_.lanes[id] = true;
      mapping_.row_axes.add(lane);
      mapping_.vectorizes_scans |= program_.serial.has(lane);
    } else {
      has_plain_loops_ = true;
    }
    const bool is_outermost =
        !program_.parallel.has(loop.axis) && (around == nullptr || program_.parallel.has(around->axis));
    if (const auto divided = is_outermost && program_.serial.empty() ? loop_for_column(id) : std::nullopt) {
      mapping_.columns[*divided] = true;
      mapping_.column_axes.add(program_.loops[*divided].axis);
    }
    walk(loop.body, &loop, lane);
  }

  /// The loop of a nest that the column team divides. Where loops nest only to carry the same reductions, any
  /// one will do, so a vectorised or short one gives way to the one inside it.
  std::optional<int> loop_for_column(int id) const {
    const Loop& loop = program_.loops[id];
    const bool is_short = program_.has_known_extent(loop.axis);
    if ((loop.vectorized || is_short) && std::ranges::count(loop.body, Kind::Loop, &Statement::kind) == 1) {
      const int inner = std::ranges::find(loop.body, Kind::Loop, &Statement::kind)->id;
      const auto further =
          program_.loops[inner].accumulators == loop.accumulators ? loop_for_column(inner) : std::nullopt;
      if (further) return further;
    }
    return loop.vectorized ? std::nullopt : std::optional(id);
  }

  void note_access(int buffer, ValueId offset, AxisId lane) {
    if (lane == kNoAxis || program_.stride(offset, lane) != Stride::Unit) return;
    if (!mapping_.is_contiguous(offset, buffer, lane)) mapping_.contiguous.push_back({buffer, offset, lane});
  }

  void choose_items() {
    int widest = 0;
    for (const Mapping::ContiguousAccess& access : mapping_.contiguous)
      widest = std::max(widest, size_of(program_.buffers[access.buffer]));
    if (widest > 0) mapping_.pack = kAccessBytes / widest;
    mapping_.items = mapping_.pack;
    const bool has_vector_loop = mapping_.grid_lane != kNoAxis || mapping_.has_row_team();
    if (!mapping_.scratch_axes.empty()) {
      mapping_.items = kScratchItems;
    } else if (has_vector_loop && !has_plain_loops_ && cost_ <= kMostCostForTwoPacks &&
               std::ssize(mapping_.contiguous) <= kMostAccessesForTwoPacks &&
               mapping_.pack <= kLongestDoubledPack) {
      mapping_.items *= 2;
    }
  }

  void choose_transposed() {
    if (around_vector_loop_ == nullptr || mapping_.has_row_team() || mapping_.has_column_team()) return;
    int bytes = 0;
    for (const ValueId load : around_vector_loop_->transposed) {
      if (!program_.is_plain_load(load)) continue;
      bytes += kTransposingLanes * mapping_.items * (kWarp + 1) * size_of(program_.values[load].dtype);
      if (bytes > kMostTransposedBytes) break;
      mapping_.transposed.push_back(load);
      mapping_.transpose = around_vector_loop_->axis;
    }
  }

  const Program& program_;
  Mapping& mapping_;
  const Loop* around_vector_loop_ = nullptr;
  bool has_plain_loops_ = false;  ///< In a task, and not vectorised.
  int cost_ = 0;
};

}  // namespace

Mapping::Mapping(const Program& program) { Mapper(program, *this).run(); }

bool Mapping::is_contiguous(ValueId offset, int buffer, AxisId lane) const {
  return std::ranges::any_of(contiguous, [&](const ContiguousAccess& access) {
    return access.offset == offset && access.buffer == buffer && access.along == lane;
  });
}

}  // namespace tarry::cuda
