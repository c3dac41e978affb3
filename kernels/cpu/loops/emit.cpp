#include "kernels/cpu/loops/emit.h"

#include <algorithm>
#include <utility>

#include "kernels/cpu/loops/fold_emitter.h"
#include "kernels/cpu/loops/pieces.h"
#include "kernels/cpu/loops/prefetch.h"
#include "kernels/cpu/loops/side_memory.h"
#include "kernels/cpu/loops/vector_width.h"

namespace tarry::cpu {
namespace {

using Kind = Statement::Kind;
using Stride = Program::Stride;

/// A float sum starts afresh after this many steps, and adds up the blocks, so that it does not stall.
constexpr std::int64_t kSumBlock = 128;
constexpr int kStreamableStores = 64;

// A sweep takes a few rows, or so many that there are at most `kMostSweeps`, whose sums are added up plainly.
constexpr int kSweptRows = 8;
constexpr int kMostUnrolledCost = 12;
constexpr std::int64_t kMostSweeps = 1024;
constexpr std::int64_t kLongestUnsweptRow = 256;

constexpr std::int64_t kBandRows = 32;

/// Emits the loops of one function.
class NestEmitter {
 public:
  NestEmitter(Ir& ir, const Program& program, std::vector<Area>& areas)
      : ir_(ir),
        program_(program),
        values_(ir, program),
        folds_(ir, program, values_),
        side_(ir, program, values_, areas) {}

  void block(Block statements, const Loop* around) {
    const std::map<ValueId, Block> pieces =
        take_costly_pieces(program_, statements, values_.regions.empty() ? values_.lanes.axis : kNoAxis);
    for (const auto& [kind, id, over] : statements) {
      switch (kind) {
        case Kind::Compute: pieces.contains(id) ? select_piece(id, pieces.at(id)) : compute(id); break;
        case Kind::Loop: loop(program_.loops[id], around); break;
        case Kind::Store: write(id); break;
        case Kind::Keep: side_.keep(id, over); break;
        case Kind::Recall: side_.recall(id, over); break;
        case Kind::PutTile: side_.put_tile(id); break;
        case Kind::GetTile: side_.get_tile(id); break;
      }
    }
  }

 private:
  /// The rows that a lane loop's one inner loop is taking in this pass over the lanes.
  struct Sweep {
    const Loop* inner = nullptr;
    Range rows{};
    Reg is_first{};
  };

  struct Band {
    const Loop* inner = nullptr;
    Range rows{};
    Reg only_row{};  ///< Set during the wide steps.
  };

  void compute(ValueId id) {
    if (program_.values[id].kind == ValueKind::Scan) return folds_.scan(id);
    if (!side_.read_turned(id)) values_.compute(id);
  }

  void select_piece(ValueId id, const Block& piece) {
    const auto [condition, inside, outside] = program_.values[id].operands;
    const Variable selected = ir_.variable(spread(values_.get(outside), values_.lanes_of(id)));
    ir_.branch(any_lane(values_.get(condition)), [&] {
      block(piece, nullptr);
      values_.compute(id);
      selected.set(spread(values_.get(id), values_.lanes_of(id)));
    });
    values_.set(id, selected.get());
  }

  void write(int id) {
    const Store& store = program_.stores[id];
    const bool adds_up =
        sweep_.inner != nullptr && std::ranges::count(sweep_.inner->carries, store.value) > 0;
    if (!adds_up) return values_.write(store, may_stream(id));
    Store combining = store;
    combining.combine = program_.values[store.value].op;
    ir_.branch(sweep_.is_first, [&] { values_.write(store, {}); }, [&] { values_.write(combining, {}); });
  }

  Reg may_stream(int store) {
    return store < kStreamableStores ? ((ir_.word(Words(program_).streaming()) >> store) & 1) > 0 : Reg();
  }

  void fetch_ahead(const Prefetch& wanted) {
    const auto fetch = [&] { values_.fetch_ahead(wanted); };
    const Reg streams = wanted.store >= 0 ? may_stream(wanted.store) : Reg();
    streams ? ir_.branch(~streams, fetch) : fetch();
  }

  void loop(const Loop& loop, const Loop* around) {
    if (&loop == band_.inner && band_.only_row) return step(loop, band_.only_row, {});
    const Range range = &loop == sweep_.inner  ? sweep_.rows
                        : &loop == band_.inner ? band_.rows
                                               : range_of(loop.axis);
    if (!loop.lanes) return plain_loop(loop, range, around);
    if (const Loop* const inner = swept_by(loop)) return sweep(loop, range, *inner);
    if (const Loop* const inner = banded_rows(program_, loop)) return in_bands(loop, range, *inner);
    lane_loop(loop, range, around);
  }

  /// Shares are whole numbers of vectors where they are long enough for it to matter.
  Range range_of(AxisId axis) {
    const AxisId part = program_.axes[axis].part;
    if (part == kNoAxis) return values_.ranges[axis];
    const Reg extent = values_.get(program_.axes[axis].extent);
    const Reg parts = values_.get(program_.axes[part].extent);
    const Reg even = (extent + parts - 1) / parts;
    const Reg length = select(even > 16 * kWidestLanes, (even + (kWidestLanes - 1)) & -kWidestLanes, even);
    const Reg from = lesser(values_.counters[part] * length, extent);
    return values_.ranges[axis] = {from, lesser(from + length, extent)};
  }

  void plain_loop(const Loop& loop, const Range& range, const Loop* around) {
    side_.turn(loop);
    const Totals totals = folds_.start(loop, 1);
    if (&loop == sweep_.inner && !values_.lanes.mask && cost_of(program_, loop.body) <= kMostUnrolledCost) {
      swept_steps(loop, range, totals);
    } else {
      steps(loop, range, 1, totals);
    }
    folds_.finish(totals, around);
  }

  /// Wide steps while they fit, and then masked ones of a single register.
  void lane_loop(const Loop& loop, const Range& range, const Loop* around) {
    const VectorWidth width = vector_width(program_, loop, ir_.set());
    const auto wide_steps = [&](const Range& all, const Totals& totals) {
      const Reg end = all.from + ((all.to - all.from) & -width.wide);
      values_.lanes = {loop.axis, width.wide};
      if (around != nullptr) prefetches_ = prefetches(program_, loop, *around);
      for_each_banded_row(all.from < end, [&] { steps(loop, {all.from, end}, width.wide, totals); });
      return end;
    };
    const auto masked_steps = [&](const Range& rest, const Totals& totals) {
      ir_.count(rest.from, rest.to, width.narrow, [&](const Reg& counter) {
        values_.lanes = {loop.axis, width.narrow,
                         lanes_between(counter.like(0), rest.to - counter, width.narrow),
                         values_.regions.empty() ? Reg() : counter + width.narrow <= rest.to};
        step(loop, counter, totals);
      });
    };

    Totals totals = folds_.start(loop, width.wide);
    if (band_.inner != nullptr || std::ranges::count(loop.body, Kind::Loop, &Statement::kind) == 0)
      values_.regions = joined_regions(program_, loop);
    if (streamed_store(loop) >= 0 || !values_.regions.empty()) {
      const Variable from = ir_.variable(range.from);
      ir_.repeat([&] { return from.get() < range.to; },
                 [&] {
                   const Reg first = from.get();
                   const Reg end = end_of_stretch(loop, {first, range.to});
                   masked_steps({wide_steps({first, end}, {}), end}, {});
                   from.set(end);
                 });
    } else {
      const Reg end = wide_steps(range, totals);
      totals = folds_.narrowed(totals, width.narrow);
      masked_steps({end, range.to}, totals);
    }
    values_.lanes = {};
    values_.regions.clear();
    folds_.finish(totals, around);
  }

  /// The loop's first store, if it may stream. Else -1.
  int streamed_store(const Loop& loop) const {
    const auto first = std::ranges::find(loop.body, Kind::Store, &Statement::kind);
    const bool may = first != loop.body.end() && first->id < kStreamableStores && sweep_.inner == nullptr &&
                     loop.carries.empty() &&
                     program_.stride(program_.stores[first->id].offset, loop.axis) == Stride::Unit;
    return may ? first->id : -1;
  }

  /// A stretch of a lane loop ends at the edge of a region, or where a store that streams reaches a cache
  /// line.
  Reg end_of_stretch(const Loop& loop, const Range& rest) {
    values_.counters[loop.axis] = rest.from;
    Reg length = rest.to - rest.from;
    const auto end_after = [&](const Reg& steps) {
      length = select(steps > 0, lesser(steps, length), length);
    };
    for (const ValueId region : values_.regions) {
      const auto [index, bound, unused] = program_.values[region].operands;
      const Reg to_start = -values_.affine(index);
      end_after(to_start);
      end_after(to_start + values_.get(bound));
    }
    if (const int id = streamed_store(loop); id >= 0) {
      const Place place = values_.first_place(program_.stores[id].buffer, program_.stores[id].offset);
      const Reg head = (-place.address() & (kCacheLine - 1)) / size_of(place.dtype);
      end_after(select(may_stream(id), head, head.like(0)));
    }
    return rest.from + length;
  }

  /// The inner loop of a lane loop that only stores that one's partial results for a part of the rows.
  const Loop* swept_by(const Loop& loop) const {
    if (only_inner_loop(program_, loop) == nullptr || !loop.carries.empty()) return nullptr;
    const Loop& inner = *only_inner_loop(program_, loop);
    const auto is_other_store = [&](const Statement& statement) {
      return statement.kind == Kind::Store &&
             std::ranges::count(inner.carries, program_.stores[statement.id].value) == 0;
    };
    const AxisId part = program_.axes[inner.axis].part;
    const bool is_split = part != kNoAxis && program_.parallel.has(loop.axis);
    return is_split && std::ranges::none_of(loop.body, is_other_store) ? &inner : nullptr;
  }

  /// Passes over the lanes again and again, a few rows each time, so that memory is read in its own order.
  void sweep(const Loop& loop, const Range& range, const Loop& inner) {
    const Range all = range_of(inner.axis);
    const Reg count = all.to - all.from;
    const Reg is_long = values_.get(program_.axes[loop.axis].extent) > kLongestUnsweptRow;
    const Reg rows = greater(select(is_long, count / kMostSweeps, count), count.like(kSweptRows));
    const Variable from = ir_.variable(all.from);
    // An empty share has one pass too, which stores the folds' identities.
    ir_.repeat([&] { return from.get() < greater(all.to, all.from + 1); },
               [&] {
                 const Reg first = from.get();
                 sweep_ = {&inner, {first, lesser(first + rows, all.to)}, equal(first, all.from)};
                 lane_loop(loop, range, nullptr);
                 from.set(first + rows);
               });
    sweep_ = {};
  }

  /// Passes over the lanes for each band of rows. Wide steps go along one row after another, in memory's own
  /// order. Masked ones go down the band, which shares their masks.
  void in_bands(const Loop& loop, const Range& range, const Loop& inner) {
    const Range all = range_of(inner.axis);
    ir_.count(all.from, all.to, kBandRows, [&](const Reg& first) {
      band_ = {&inner, {first, lesser(first + kBandRows, all.to)}};
      lane_loop(loop, range, nullptr);
    });
    band_ = {};
  }

  void for_each_banded_row(const Reg& is_needed, const std::function<void()>& body) {
    if (band_.inner == nullptr) return body();
    ir_.branch(is_needed, [&] {
      ir_.count(band_.rows.from, band_.rows.to, 1, [&](const Reg& row) {
        band_.only_row = row;
        body();
      });
    });
    band_.only_row = {};
  }

  /// The processor foresees the addresses of each load instruction, so each row needs one of its own.
  void swept_steps(const Loop& loop, const Range& range, const Totals& totals) {
    const auto unrolled = [&] {
      for (int row = 0; row < kSweptRows; ++row) step(loop, range.from + row, totals);
    };
    ir_.branch(equal(range.to, range.from + kSweptRows), unrolled, [&] { steps(loop, range, 1, totals); });
  }

  void steps(const Loop& loop, const Range& range, int stride, const Totals& totals) {
    const auto run = [&](const Range& part, const Totals& into) {
      ir_.count(part.from, part.to, stride, [&](const Reg& counter) { step(loop, counter, into); });
    };
    const std::int64_t block = kSumBlock * stride;
    if (!folds_.has_float_sum(loop) || (range.to - range.from).known.value_or(block + 1) <= block)
      return run(range, totals);
    ir_.count(range.from, range.to, block, [&](const Reg& from) {
      folds_.in_block(totals,
                      [&](const Totals& partial) { run({from, lesser(from + block, range.to)}, partial); });
    });
  }

  void step(const Loop& loop, const Reg& counter, const Totals& totals) {
    values_.counters[loop.axis] = counter;
    for (const Prefetch& wanted : std::exchange(prefetches_, {})) fetch_ahead(wanted);
    folds_.before_step(totals);
    block(loop.body, &loop);
    folds_.after_step(loop, totals);
  }

  Ir& ir_;
  const Program& program_;
  ValueEmitter values_;
  FoldEmitter folds_;
  SideMemory side_;
  Sweep sweep_;
  Band band_;
  std::vector<Prefetch> prefetches_;  ///< For the next step that is emitted.
};

}  // namespace

Emitted emit(const Program& program, const InstructionSet& set) {
  Ir ir(set);
  Emitted emitted;
  const auto define = [&](std::string_view name, const Block& nest) {
    ir.function(name, [&] { NestEmitter(ir, program, emitted.areas).block(nest, nullptr); });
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
