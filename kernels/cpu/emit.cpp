#include "kernels/cpu/emit.h"

#include <algorithm>
#include <map>

#include "kernels/cpu/scalar_ops.h"
#include "kernels/cpu/value_emitter.h"
#include "kernels/cpu/vector_width.h"

namespace tarry::cpu {
namespace {

using Kind = Statement::Kind;

/// A float sum starts afresh after this many steps, and adds up the blocks, so that it does not stall.
constexpr std::int64_t kSumBlock = 128;
constexpr std::int64_t kCacheLine = 64;
constexpr int kStreamableStores = 64;

/// Emits one function: the loops of a nest, and what they carry and keep.
class NestEmitter {
 public:
  NestEmitter(Ir& ir, const Program& program, std::vector<Area>& areas)
      : ir_(ir),
        program_(program),
        words_(program),
        areas_(areas),
        values_(ir, program),
        ranges_(program.axes.size()) {
    for (AxisId axis = 0; axis < std::ssize(program.axes); ++axis) {
      const bool is_cut = program.parallel.has(axis) || program.product;
      ranges_[axis] = is_cut ? Range{ir.word(words_.from(axis)), ir.word(words_.to(axis))}
                             : Range{ir.literal(0), values_.get(program.axes[axis].extent)};
      if (program.product) tile_steps_.push_back(ir.word(words_.tile_step(axis)));
    }
    if (program.product) tile_ = ir.pointer_word(words_.tile());
    streaming_ = ir.word(words_.streaming());
  }

  void block(const Block& statements) {
    for (const Statement& statement : statements) emit(statement);
  }

 private:
  struct Range {
    Reg from;
    Reg to;
  };
  /// The running results of a loop's folds.
  using Totals = std::map<ValueId, Variable>;

  void emit(const Statement& statement) {
    const auto [kind, id, over] = statement;
    const Lanes& lanes = values_.lanes;
    switch (kind) {
      case Kind::Loop: return loop(program_.loops[id]);
      case Kind::Store: return values_.write(program_.stores[id], may_stream(id));
      case Kind::Keep: return store(kept_place(id, over), spread(values_.get(id), lanes.count), lanes.mask);
      case Kind::Recall: return values_.set(id, load(kept_place(id, over), lanes.count, lanes.mask));
      case Kind::PutTile: return store(tile_place(id), spread(values_.get(id), lanes.count), lanes.mask);
      case Kind::GetTile: return values_.set(id, load(tile_place(id), lanes.count, lanes.mask));
      case Kind::Compute: break;
    }
    if (program_.values[id].kind == ValueKind::Scan) return scan(id);
    if (!turned_.contains(id)) return values_.compute(id);
    values_.set(id, load(turned_.at(id) + values_.counters[lanes.axis], lanes.count, lanes.mask));
  }

  Reg may_stream(int store) { return store < kStreamableStores ? ((streaming_ >> store) & 1) > 0 : Reg(); }

  void loop(const Loop& loop) {
    if (const AxisId part = program_.axes[loop.axis].part; part != kNoAxis)
      ranges_[loop.axis] = share(loop.axis, part);
    const std::map<ValueId, Reg> results = loop.lanes ? lane_loop(loop) : plain_loop(loop);
    for (const auto& [id, result] : results) values_.set(id, result);
  }

  /// Shares are whole numbers of vectors where they are long enough for it to matter.
  Range share(AxisId axis, AxisId part) {
    const Reg extent = values_.get(program_.axes[axis].extent);
    const Reg parts = values_.get(program_.axes[part].extent);
    const Reg even = (extent + parts - 1) / parts;
    const Reg length = select(even > 16 * kWidestLanes, (even + (kWidestLanes - 1)) & -kWidestLanes, even);
    const Reg from = lesser(values_.counters[part] * length, extent);
    return {from, lesser(from + length, extent)};
  }

  std::map<ValueId, Reg> plain_loop(const Loop& loop) {
    const Range range = ranges_[loop.axis];
    const std::map<ValueId, Turned> turned = turn(loop);
    const Totals totals = start_totals(loop, values_.lanes.count);
    steps(loop, range, 1, totals, [&](const Reg& counter) {
      for (const auto& [id, area] : turned)
        turned_.insert_or_assign(id, area.first_row + (counter - range.from) * area.pitch);
    });
    for (const auto& [id, area] : turned) turned_.erase(id);
    std::map<ValueId, Reg> results;
    for (const auto& [id, total] : totals) {
      if (program_.values[id].is_fold()) results[id] = total.get();
    }
    return results;
  }

  /// Wide steps while they fit, and then masked ones of a single register.
  std::map<ValueId, Reg> lane_loop(const Loop& loop) {
    const auto [wide, narrow] = vector_width(program_, loop, ir_.set());
    const Range range = ranges_[loop.axis];
    const auto wide_steps = [&, wide = wide](const Reg& from, const Totals& totals) {
      const Reg end = from + ((range.to - from) & -wide);
      steps(loop, {from, end}, wide, totals, [&](const Reg&) { values_.lanes = {loop.axis, wide}; });
      return end;
    };
    const auto masked_steps = [&, narrow = narrow](const Range& rest, const Totals& totals) {
      ir_.count(rest.from, rest.to, narrow, [&](const Reg& counter) {
        values_.lanes = {loop.axis, narrow, lanes_between(counter.like(0), rest.to - counter, narrow)};
        step(loop, counter, totals);
      });
    };

    std::map<ValueId, Reg> results;
    if (const Reg head = unaligned_head(loop, range)) {
      // The masked code serves the head and then the tail.
      const Variable from = ir_.variable(range.from);
      const Variable to = ir_.variable(lesser(range.from + head, range.to));
      ir_.repeat([&] { return from.get() < range.to; },
                 [&] {
                   masked_steps({from.get(), to.get()}, {});
                   from.set(wide_steps(to.get(), {}));
                   to.set(range.to);
                 });
    } else {
      const Totals wide_totals = start_totals(loop, wide);
      const Reg end = wide_steps(range.from, wide_totals);
      Totals totals;
      for (const auto& [id, total] : wide_totals)
        totals.emplace(id, ir_.variable(fold_lanes(op_of(id), total.get(), narrow)));
      masked_steps({end, range.to}, totals);
      for (const auto& [id, total] : totals) results[id] = fold_lanes(op_of(id), total.get(), 1);
    }
    values_.lanes = {};
    return results;
  }

  /// The steps before the loop's first store reaches a cache line, if it is to stream from there.
  Reg unaligned_head(const Loop& loop, const Range& range) {
    const auto first = std::ranges::find(loop.body, Kind::Store, &Statement::kind);
    if (first == loop.body.end() || first->id >= kStreamableStores) return {};
    const Store& target = program_.stores[first->id];
    if (program_.stride(target.offset, loop.axis) != Program::Stride::Unit) return {};
    values_.counters[loop.axis] = range.from;
    const Place place = values_.first_place(target.buffer, target.offset);
    const Reg head = (-place.address() & (kCacheLine - 1)) / size_of(place.dtype);
    return select(may_stream(first->id), head, head.like(0));
  }

  void steps(const Loop& loop, const Range& range, int stride, const Totals& totals,
             const std::function<void(const Reg&)>& enter) {
    const auto run = [&](const Range& part, const Totals& into) {
      ir_.count(part.from, part.to, stride, [&](const Reg& counter) {
        enter(counter);
        step(loop, counter, into);
      });
    };
    if (std::ranges::none_of(loop.carries, [&](ValueId id) { return is_float_sum(id); }))
      return run(range, totals);
    ir_.count(range.from, range.to, kSumBlock * stride, [&](const Reg& from) {
      Totals partial = totals;
      for (auto& [id, total] : partial) {
        if (is_float_sum(id)) total = ir_.variable(spread(total.slot.like(0), total.slot.lanes));
      }
      run({from, lesser(from + kSumBlock * stride, range.to)}, partial);
      for (const auto& [id, total] : totals) {
        if (is_float_sum(id)) total.set(total.get() + partial.at(id).get());
      }
    });
  }

  void step(const Loop& loop, const Reg& counter, const Totals& totals) {
    values_.counters[loop.axis] = counter;
    for (const auto& [id, total] : totals) {
      if (!program_.values[id].is_fold()) scans_.insert_or_assign(id, total);
    }
    block(loop.body);
    for (const auto& [id, total] : totals) {
      if (!program_.values[id].is_fold()) continue;
      const Reg before = total.get();
      const Reg after = accumulate(id, before, loop);
      total.set(loop.lanes && values_.lanes.mask ? select(values_.lanes.mask, after, before) : after);
    }
  }

  Reg accumulate(ValueId id, const Reg& total, const Loop& loop) {
    const Value& fold = program_.values[id];
    const auto carries_it = [&](const Statement& inner) {
      return inner.kind == Kind::Loop && std::ranges::count(program_.loops[inner.id].carries, id) > 0;
    };
    if (std::ranges::any_of(loop.body, carries_it))
      return apply(fold.op, fold.dtype, {total, values_.get(id)});
    const Reg first = values_.get(fold.operands[0]);
    if (fold.kind == ValueKind::Reduce) return apply(fold.op, fold.dtype, {total, first});
    const Reg second = values_.get(fold.operands[1]);
    return is_float(fold.dtype) ? intrinsic("fmuladd", {first, second, total}) : total + first * second;
  }

  void scan(ValueId id) {
    const Value& value = program_.values[id];
    const Variable& total = scans_.at(id);
    const Reg next = apply(value.op, total.slot.dtype,
                           {total.get(), convert(values_.get(value.operands[0]), total.slot.dtype)});
    total.set(next);
    values_.set(id, convert(next, value.dtype));
  }

  Totals start_totals(const Loop& loop, int lanes) {
    Totals totals;
    for (const ValueId id : loop.carries) {
      const Value& value = program_.values[id];
      // A running sum has no blocks, and gets more bits instead.
      const bool widens = value.kind == ValueKind::Scan && value.op == ScalarOp::Add && is_float(value.dtype);
      const DType dtype = widens ? DType::Float64 : value.dtype;
      const Scalar start = value.op == ScalarOp::And ? Scalar(-1) : identity_of(value.op, dtype);
      totals.emplace(
          id, ir_.variable(spread(ir_.literal(start, dtype), loop.lanes ? lanes : values_.lanes_of(id))));
    }
    return totals;
  }

  ScalarOp op_of(ValueId id) const { return program_.values[id].op; }
  bool is_float_sum(ValueId id) const {
    const Value& value = program_.values[id];
    return value.is_fold() && value.op == ScalarOp::Add && is_float(value.dtype);
  }

  /// The area of a value, made on first use.
  int area_of(ValueId id, Area area) {
    const auto [entry, is_new] = area_numbers_.try_emplace({id, area.over}, static_cast<int>(areas_.size()));
    if (is_new) areas_.push_back(area);
    return words_.area(entry->second);
  }

  /// The lanes' axis is the innermost. If the value is not kept over it, each point has a whole vector.
  Place kept_place(ValueId id, AxisSet over) {
    const AxisId lane_axis = values_.lanes.axis;
    const bool holds_vectors = lane_axis != kNoAxis && !over.has(lane_axis);
    const DType dtype = program_.values[id].dtype;
    const int word =
        area_of(id, {over, static_cast<int>(size_of(dtype) * (holds_vectors ? kWidestLanes : 1))});
    Reg offset = ir_.literal(0);
    const auto add = [&](AxisId axis) {
      offset =
          offset * (ranges_[axis].to - ranges_[axis].from) + (values_.counters[axis] - ranges_[axis].from);
    };
    for (const AxisId axis : over) {
      if (axis != lane_axis) add(axis);
    }
    if (lane_axis != kNoAxis && !holds_vectors) add(lane_axis);
    return {ir_.pointer_word(word), dtype, holds_vectors ? offset * values_.lanes.count : offset};
  }

  Place tile_place(ValueId id) {
    Reg offset = ir_.literal(0);
    for (AxisId axis = 0; axis < std::ssize(program_.axes); ++axis) {
      const Reg& counter = values_.counters[axis];
      if (counter) offset = offset + (axis == values_.lanes.axis ? counter : counter * tile_steps_[axis]);
    }
    return {tile_, program_.values[id].dtype, offset};
  }

  struct Turned {
    Place first_row;  ///< Where the lanes' counter would be 0.
    Reg pitch;
  };

  /// Transposes the whole box of each turned load, so that the loop can then read it row by row.
  std::map<ValueId, Turned> turn(const Loop& loop) {
    std::map<ValueId, Turned> turned;
    for (const ValueId id : loop.turned) {
      const Value& value = program_.values[id];
      const AxisId inner =
          program_.loops[std::ranges::find(loop.body, Kind::Loop, &Statement::kind)->id].axis;
      const Range rows = ranges_[loop.axis];
      const Range columns = ranges_[inner];
      values_.counters[loop.axis] = rows.from;
      values_.counters[inner] = columns.from;
      const int word = area_of(id, {AxisSet::of(loop.axis) | AxisSet::of(inner), size_of(value.dtype), true});
      const Place area{ir_.pointer_word(word), value.dtype, ir_.literal(0)};
      const Reg pitch = columns.to - columns.from + kTurnedPadding;
      ir_.call_entry(ir_.pointer_word(word + 1),
                     {area.address(), pitch, values_.first_place(value.slot, value.operands[0]).address(),
                      values_.get(program_.factor(value.operands[0], inner)), rows.to - rows.from,
                      columns.to - columns.from});
      turned.emplace(id, Turned{area + -columns.from, pitch});
    }
    return turned;
  }

  Ir& ir_;
  const Program& program_;
  const Words words_;
  std::vector<Area>& areas_;
  ValueEmitter values_;
  std::vector<Range> ranges_;
  Reg streaming_;
  Pointer tile_;
  std::vector<Reg> tile_steps_;
  std::map<std::pair<ValueId, AxisSet>, int> area_numbers_;
  std::map<ValueId, Place> turned_;
  Totals scans_;
};

}  // namespace

Emitted emit(const Program& program, const InstructionSet& set) {
  Ir ir(set);
  Emitted emitted;
  const auto define = [&](std::string_view name, const Block& nest) {
    ir.function(name, [&] { NestEmitter(ir, program, emitted.areas).block(nest); });
  };
  define("body", program.body);
  if (program.product) {
    define("left", program.product.left_tile);
    define("right", program.product.right_tile);
  }
  emitted.ir = ir.module();
  return emitted;
}

}  // namespace tarry::cpu
