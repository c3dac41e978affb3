#include "kernels/cpu/loops/emit.h"

#include <algorithm>
#include <utility>

#include "kernels/cpu/loops/gemm_access.h"
#include "kernels/cpu/loops/partitions.h"
#include "kernels/cpu/loops/pieces.h"
#include "kernels/cpu/loops/prefetch.h"
#include "kernels/cpu/loops/reduction_emitter.h"
#include "kernels/cpu/loops/scratch.h"
#include "kernels/cpu/loops/short_rows.h"
#include "kernels/cpu/loops/vector_width.h"
#include "kernels/cpu/tuning.h"

namespace tarry::cpu {
namespace {

using Kind = Statement::Kind;

/// Emits the loops of one function, and hands their statements to the other emitters.
class NestEmitter {
 public:
  NestEmitter(Ir& ir, const Program& program, std::vector<Area>& areas)
      : ir_(ir),
        program_(program),
        values_(ir, program),
        reductions_(ir, program, values_),
        scratch_(ir, program, values_, areas),
        short_rows_(ir, program, values_, areas) {}

  /// `around` is the loop whose body this is, if any.
  void block(Block statements, const Loop* around) {
    const std::map<ValueId, Block> pieces =
        take_costly_pieces(program_, statements, values_.regions.empty() ? values_.lanes.axis : kNoAxis);
    for (const auto& [kind, id, over] : statements) {
      if (short_rows_.emit({kind, id})) continue;
      switch (kind) {
        case Kind::Compute: pieces.contains(id) ? select_piece(id, pieces.at(id)) : compute(id); break;
        case Kind::Loop: loop(program_.loops[id], around); break;
        case Kind::Store: write(id); break;
        case Kind::PutScratch: scratch_.put(id, over); break;
        case Kind::GetScratch: scratch_.get(id, over); break;
        case Kind::PutTile: scratch_.put_tile(id); break;
        case Kind::GetTile: scratch_.get_tile(id); break;
      }
    }
  }

 private:
  /// Set during unroll-and-jam: the rows that `inner` covers in this pass of the vector loop.
  struct Jam {
    const Loop* inner = nullptr;
    Range rows{};
    Reg is_first{};
  };

  /// Set during row tiling: the rows of this tile.
  struct RowTile {
    const Loop* inner = nullptr;
    Range rows{};
    Reg only_row{};  ///< During the wide steps, the one row that `inner` covers.
  };

  void compute(ValueId id) {
    if (program_.values[id].kind == ValueKind::Scan) return reductions_.scan(id);
    if (!scratch_.read_transposed(id)) values_.compute(id);
  }

  /// A select whose first choice, `piece`, is computed only if some lane takes it.
  void select_piece(ValueId id, const Block& piece) {
    const auto [condition, inside, outside] = program_.values[id].operands;
    const Variable selected = ir_.variable(splat(values_.get(outside), values_.lanes_of(id)));
    ir_.branch(any_lane(values_.get(condition)), [&] {
      block(piece, nullptr);
      values_.compute(id);
      selected.set(splat(values_.get(id), values_.lanes_of(id)));
    });
    values_.set(id, selected.get());
  }

  /// In a jammed loop the first pass stores its sums, and later ones add to them.
  void write(int id) {
    const Store& store = program_.stores[id];
    const bool adds_up =
        jam_.inner != nullptr && std::ranges::count(jam_.inner->accumulators, store.value) > 0;
    if (!adds_up) return values_.write(store, may_be_non_temporal(ir_, program_, id));
    Store combining = store;
    combining.combine = program_.values[store.value].op;
    ir_.branch(jam_.is_first, [&] { values_.write(store, {}); }, [&] { values_.write(combining, {}); });
  }

  /// A non-temporal store does not need its line, so it is not prefetched.
  void emit_prefetch(const Prefetch& wanted) {
    const auto emit = [&] { values_.emit_prefetch(wanted); };
    const Reg non_temporal = wanted.store >= 0 ? may_be_non_temporal(ir_, program_, wanted.store) : Reg();
    non_temporal ? ir_.branch(~non_temporal, emit) : emit();
  }

  void loop(const Loop& loop, const Loop* around) {
    if (&loop == row_tile_.inner && row_tile_.only_row) return step(loop, row_tile_.only_row, {});
    const Range range = &loop == jam_.inner        ? jam_.rows
                        : &loop == row_tile_.inner ? row_tile_.rows
                                                   : range_of(loop.axis);
    if (!loop.vectorized) return plain_loop(loop, range, around);
    switch (loop.tiling) {
      case Loop::Tiling::None: return vector_loop(loop, range, around);
      case Loop::Tiling::RowTiles: return in_row_tiles(loop, range, *only_inner_loop(program_, loop));
      case Loop::Tiling::UnrollAndJam: return jam(loop, range, *only_inner_loop(program_, loop));
    }
  }

  /// The whole axis, or one partial of a split reduction. A long partial is rounded up to whole vectors, so
  /// that only the last has a masked tail.
  Range range_of(AxisId axis) {
    const AxisId part = program_.axes[axis].partial;
    if (part == kNoAxis) return values_.ranges[axis];
    const Reg extent = values_.get(program_.axes[axis].extent);
    const Reg parts = values_.get(program_.axes[part].extent);
    const Reg even = (extent + parts - 1) / parts;
    const Reg length =
        select(even > kLeastRoundedPartial * kWidestLanes, (even + (kWidestLanes - 1)) & -kWidestLanes, even);
    const Reg from = lesser(values_.counters[part] * length, extent);
    return values_.ranges[axis] = {from, lesser(from + length, extent)};
  }

  void plain_loop(const Loop& loop, const Range& range, const Loop* around) {
    scratch_.transpose(loop);
    const Accumulators accumulators = reductions_.start(loop, 1);
    if (&loop == jam_.inner && !values_.lanes.mask && cost_of(program_, loop.body) <= kMostJammedCost) {
      jammed_steps(loop, range, accumulators);
    } else {
      steps(loop, range, 1, accumulators);
    }
    reductions_.finish(accumulators, around);
  }

  /// Wide steps while they fit, and then masked ones of a single register.
  void vector_loop(const Loop& loop, const Range& range, const Loop* around) {
    const VectorWidth width = vector_width(program_, loop, ir_.set());
    const auto wide_steps = [&](const Range& all, const Accumulators& accumulators) {
      const Reg end = all.from + ((all.to - all.from) & -width.wide);
      values_.lanes = {loop.axis, width.wide};
      if (around != nullptr) prefetches_ = prefetches(program_, loop, *around);
      for_each_row_of_tile(all.from < end, [&] { steps(loop, {all.from, end}, width.wide, accumulators); });
      return end;
    };
    const auto masked_steps = [&](const Range& rest, const Accumulators& accumulators) {
      ir_.count(rest.from, rest.to, width.narrow, [&](const Reg& counter) {
        values_.lanes = {loop.axis, width.narrow,
                         lanes_between(counter.like(0), rest.to - counter, width.narrow),
                         lesser(rest.to - counter, counter.like(width.narrow)),
                         values_.regions.empty() ? Reg() : counter + width.narrow <= rest.to};
        step(loop, counter, accumulators);
      });
    };

    Accumulators accumulators = reductions_.start(loop, width.wide);
    if (row_tile_.inner != nullptr || std::ranges::count(loop.body, Kind::Loop, &Statement::kind) == 0)
      values_.regions = joined_regions(program_, loop);
    if (aligned_store(program_, loop) >= 0 || !values_.regions.empty()) {
      const Variable from = ir_.variable(range.from);
      ir_.repeat([&] { return from.get() < range.to; },
                 [&] {
                   const Reg first = from.get();
                   const Reg end = end_of_partition(program_, loop, {first, range.to}, values_);
                   masked_steps({wide_steps({first, end}, {}), end}, {});
                   from.set(end);
                 });
    } else {
      const Reg end = wide_steps(range, accumulators);
      accumulators = reductions_.narrowed(accumulators, width.narrow);
      masked_steps({end, range.to}, accumulators);
    }
    values_.lanes = {};
    values_.regions.clear();
    reductions_.finish(accumulators, around);
  }

  /// Unroll-and-jam, for a column reduction. The vector loop runs once for each few rows, and adds their sums
  /// to the stored ones, so that memory is read in its own order.
  void jam(const Loop& loop, const Range& range, const Loop& inner) {
    const Range all = range_of(inner.axis);
    const Reg count = all.to - all.from;
    const Reg is_long = values_.get(program_.axes[loop.axis].extent) > kLongestUnjammedRow;
    const Reg rows = greater(select(is_long, count / kMostJammedPasses, count), count.like(kJammedRows));
    const Variable from = ir_.variable(all.from);
    // An empty partial has one pass too, which stores the reductions' identities.
    ir_.repeat([&] { return from.get() < greater(all.to, all.from + 1); },
               [&] {
                 const Reg first = from.get();
                 jam_ = {&inner, {first, lesser(first + rows, all.to)}, equal(first, all.from)};
                 vector_loop(loop, range, nullptr);
                 from.set(first + rows);
               });
    jam_ = {};
  }

  /// The vector loop runs once for each tile of rows. Its wide steps go along one row after another, in
  /// memory's own order. Its masked steps go down the tile, so that the rows share one mask.
  void in_row_tiles(const Loop& loop, const Range& range, const Loop& inner) {
    const Range all = range_of(inner.axis);
    ir_.count(all.from, all.to, kTileRows, [&](const Reg& first) {
      row_tile_ = {&inner, {first, lesser(first + kTileRows, all.to)}};
      vector_loop(loop, range, nullptr);
    });
    row_tile_ = {};
  }

  void for_each_row_of_tile(const Reg& is_needed, const std::function<void()>& body) {
    if (row_tile_.inner == nullptr) return body();
    ir_.branch(is_needed, [&] {
      ir_.count(row_tile_.rows.from, row_tile_.rows.to, 1, [&](const Reg& row) {
        row_tile_.only_row = row;
        body();
      });
    });
    row_tile_.only_row = {};
  }

  /// The hardware's stride prefetcher follows each load instruction, so each row is given its own.
  void jammed_steps(const Loop& loop, const Range& range, const Accumulators& accumulators) {
    const auto unrolled = [&] {
      for (int row = 0; row < kJammedRows; ++row) step(loop, range.from + row, accumulators);
    };
    ir_.branch(equal(range.to, range.from + kJammedRows), unrolled,
               [&] { steps(loop, range, 1, accumulators); });
  }

  /// Takes `stride` steps at a time. Sums that are accumulated in blocks get an outer loop over those, and so
  /// do `all` and `any`, which stop once they have their answer.
  void steps(const Loop& loop, const Range& range, int stride, const Accumulators& accumulators) {
    const auto run = [&](const Range& part, const Accumulators& into) {
      ir_.count(part.from, part.to, stride, [&](const Reg& counter) { step(loop, counter, into); });
    };
    if (may_exit_early(program_, loop)) {
      const Variable from = ir_.variable(range.from);
      return ir_.repeat([&] { return (from.get() < range.to) & reductions_.is_undecided(accumulators); },
                        [&] {
                          const Reg end = lesser(from.get() + kStepsBetweenExits * stride, range.to);
                          run({from.get(), end}, accumulators);
                          from.set(end);
                        });
    }
    const std::int64_t block = std::int64_t{sum_block(program_, loop)} * stride;
    if (block == 0 || (range.to - range.from).known.value_or(block + 1) <= block)
      return run(range, accumulators);
    ir_.count(range.from, range.to, block, [&](const Reg& from) {
      reductions_.in_block(accumulators, [&](const Accumulators& partial) {
        run({from, lesser(from + block, range.to)}, partial);
      });
    });
  }

  void step(const Loop& loop, const Reg& counter, const Accumulators& accumulators) {
    values_.counters[loop.axis] = counter;
    for (const Prefetch& wanted : std::exchange(prefetches_, {})) emit_prefetch(wanted);
    reductions_.before_step(accumulators);
    short_rows_.before_step(loop);
    block(loop.body, &loop);
    short_rows_.after_step(loop);
    reductions_.after_step(loop, accumulators);
  }

  Ir& ir_;
  const Program& program_;
  ValueEmitter values_;
  ReductionEmitter reductions_;
  Scratch scratch_;
  ShortRows short_rows_;
  Jam jam_;
  RowTile row_tile_;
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
  if (program.gemm) {
    const GemmAccess access(program);
    if (!access.left_in_place) define("left", program.gemm.left.tile);
    if (access.right_is_computed) define("right", program.gemm.right.tile);
  }
  emitted.ir = ir.module();
  return emitted;
}

}  // namespace tarry::cpu
