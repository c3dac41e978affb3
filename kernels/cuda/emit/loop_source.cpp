#include "kernels/cuda/emit/loop_source.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "graph/fail.h"
#include "graph/op.h"
#include "kernels/cuda/device/library.h"
#include "kernels/cuda/emit/arithmetic.h"
#include "kernels/cuda/emit/task_source.h"
#include "kernels/cuda/tuning.h"

namespace tarry::cuda {
namespace {

using Kind = Statement::Kind;

/// The steps of a loop: from `begin` to `end`, `stride` at a time.
struct Range {
  std::string begin;
  std::string end;
  std::string stride;
};

/// One of the mapping's teams, at the place that is being written.
struct Team {
  const char* name;
  bool exists;
  bool is_dividing = false;  ///< Inside one of its loops.
  /// The reductions of which each member has only a partial result so far.
  std::set<ValueId> partial{};
};

class LoopWriter {
 public:
  LoopWriter(const Program& program, const Mapping& mapping)
      : program_(program), mapping_(mapping), printer_(program) {}

  std::string write() {
    out_.early(kernel_opening(
        fmt::to_string(kLargestBlock),
        printer_.parameters() + ", Index tasks, Index partitions, int team_size, bool aligned"));
    std::set<ValueId> declared;
    for_each_statement(program_, program_.body, [&](const Statement& statement) {
      if (statement.kind == Kind::PutScratch && declared.insert(statement.id).second)
        out_.line("{} scratch{}[kItems];", printer_.type(statement.id), statement.id);
    });
    open_task(out_, mapping_, printer_);
    block(program_.body);
    close_task(out_, mapping_);
    out_.line("}}");
    return out_.text();
  }

 private:
  // Blocks.

  void block(const Block& statements) {
    const bool is_owned = mapping_.owned_index != kNoValue;
    for (const Statement& next :
         is_owned ? with_owned_index_first(statements) : with_loads_first(statements)) {
      switch (next.kind) {
        case Kind::Compute: compute(next.id); break;
        case Kind::Loop: loop(next.id); break;
        case Kind::Store: store(program_.stores[next.id]); break;
        case Kind::PutScratch:
          out_.statement(true, fmt::format("scratch{}[k] = {};", next.id, printer_(next.id)));
          break;
        case Kind::GetScratch: define(next.id, fmt::format("scratch{}[k]", next.id)); break;
        default: internal_error("a tile outside a GEMM");
      }
    }
  }

  /// Hoists loads, so that they are in flight together. The compiler would not: a division branches, and it
  /// moves no load across a branch. First come indices, then the loads that need only those, then the rest.
  Block with_loads_first(const Block& statements) const {
    enum Rank : std::uint8_t { Index, Load, Rest };
    std::array<Block, 3> ranked;
    std::set<ValueId> late;
    bool open = true;
    for (const Statement& next : statements) {
      open &= next.kind != Kind::Loop && next.kind != Kind::Store;
      Rank rank = Rest;
      if (open && next.kind == Kind::Compute) {
        const Value& value = program_.values[next.id];
        bool ready = std::ssize(ranked[Load]) < kMostHoistedLoads;
        Value::for_each_input(value, [&](ValueId input) { ready &= !late.contains(input); });
        if (ready && value.kind == ValueKind::Load) rank = Load;
        if (ready && (printer_.is_given(next.id) || printer_.type(next.id) == "Index")) rank = Index;
      }
      if (rank != Index) late.insert(next.id);
      ranked[rank].push_back(next);
    }
    for (const Rank rank : {Load, Rest})
      ranked[Index].insert(ranked[Index].end(), ranked[rank].begin(), ranked[rank].end());
    return ranked[Index];
  }

  /// Computes a scatter's index first, so that a step which another block owns is skipped early.
  Block with_owned_index_first(Block statements) const {
    std::set<ValueId> needed{mapping_.owned_index};
    for (ValueId id = mapping_.owned_index; id >= 0; --id) {
      if (needed.contains(id))
        Value::for_each_input(program_.values[id], [&](ValueId input) { needed.insert(input); });
    }
    std::ranges::stable_partition(statements, [&](const Statement& next) {
      return next.kind == Kind::Compute && needed.contains(next.id);
    });
    return statements;
  }

  void define(ValueId id, const std::string& expression) {
    // A value that is the same for all items reads no item, so it can go before the statements held back.
    if (!printer_.is_array(id))
      return out_.early(fmt::format("const {} v{} = {};", printer_.type(id), id, expression));
    out_.declare_array(printer_.type(id), fmt::format("v{}", id));
    out_.statement(true, fmt::format("{} = {};", printer_(id), expression));
  }

  void compute(ValueId id) {
    const Value& value = program_.values[id];
    if (printer_.is_given(id)) return;
    if (value.kind == ValueKind::Scan) return scan(id);
    if (value.kind == ValueKind::Load && !column_.is_dividing)
      read_by_whole_column_.insert(value.operands[0]);
    if (value.kind == ValueKind::Load && value.operands[1] == kNoValue) {
      if (std::ranges::count(mapping_.transposed, id) > 0) return transposed_load(id);
      if (mapping_.is_contiguous(value.operands[0], value.slot, printer_.lane)) {
        out_.declare_array(printer_.type(id), fmt::format("v{}", id));
        return out_.line("load(v{}, b{}, v{}, at);", id, value.slot, value.operands[0]);
      }
    }
    define(id, printer_.expression(id));
    if (id == mapping_.owned_index) out_.line("if (!owns(v{})) continue;", id);
  }

  void transposed_load(ValueId id) {
    const Value& load = program_.values[id];
    const Value& offset = program_.values[load.operands[0]];
    std::string corner = printer_(offset.operands[0]);
    for (const auto& [factor, counter] : offset.terms) {
      const AxisId axis = program_.values[counter].slot;
      corner += fmt::format(" + {} * {}",
                            axis == mapping_.transpose ? "top"
                            : axis == printer_.lane    ? "start"
                                                       : printer_(counter),
                            printer_(factor));
    }
    out_.declare_array(printer_.type(id), fmt::format("v{}", id));
    out_.line("load_transposed(v{0}, tile{0}, b{1} + ({2}), {3}, rows, at);", id, load.slot, corner,
              printer_(program_.factor(load.operands[0], printer_.lane)));
  }

  void store(const Store& store) {
    // Outside a team's loops every member has the value, and only the leader stores it.
    int guards = 0;
    for (const Team* team : {&column_, &row_}) {
      if (!team->exists || team->is_dividing) continue;
      out_.line("if ({}.leads()) {{", team->name);
      ++guards;
    }
    if (store.combine == kAssign && mapping_.is_contiguous(store.offset, store.buffer, printer_.lane)) {
      std::string items = fmt::format("v{}", store.value);
      if (printer_.is_given(store.value) || !printer_.is_array(store.value) ||
          printer_.type(store.value) == "Index") {
        items = fmt::format("stored{}", &store - program_.stores.data());
        out_.declare_array(type_name(program_.buffers[store.buffer]), items);
        out_.statement(true, fmt::format("{}[k] = {};", items, printer_(store.value)));
      }
      out_.line("store(b{}, v{}, {}, at);", store.buffer, store.offset, items);
    } else {
      out_.flush();  // Every item is read before any is overwritten.
      out_.statement(printer_.lane != kNoAxis,
                     (printer_.lane != kNoAxis ? "if (at.has(k)) " : "") + printer_.store(store));
    }
    while (guards-- > 0) out_.line("}}");
  }

  // Reductions and scans.

  DType total_dtype(ValueId id) const { return program_.values[id].accumulation.dtype; }

  std::string combiner(ValueId id) const { return combiner_text(program_.values[id].op, total_dtype(id)); }

  /// Makes `name` the place where the reduction's steps now go.
  void start_total(ValueId id, const std::string& name) {
    const bool each = printer_.is_array(id);
    const std::string_view type = type_name(total_dtype(id));
    const std::string identity = identity_text(program_.values[id].op, total_dtype(id));
    if (each) out_.declare_array(type, name);
    accumulators_[id].push_back(each ? name + "[k]" : name);
    out_.statement(each, each ? fmt::format("{}[k] = {};", name, identity)
                              : fmt::format("{} {} = {};", type, name, identity));
  }

  std::string added_to_total(ValueId id, const std::string& step) {
    const Value& reduction = program_.values[id];
    const std::string& total = accumulators_[id].back();
    return fmt::format("{} = {};", total, combine(reduction.op, total_dtype(id), total, step));
  }

  void accumulate(ValueId id) {
    const Value& reduction = program_.values[id];
    const std::string first = printer_.as_data(reduction.operands[0]);
    const std::string& total = accumulators_[id].back();
    const std::string text =
        reduction.kind == ValueKind::Reduce
            ? added_to_total(id, first)
            : fmt::format("{} = {};", total,
                          apply(ScalarOp::Fma, reduction.dtype, reduction.dtype,
                                std::array{first, printer_.as_data(reduction.operands[1]), total}));
    const bool across_items = printer_.lane != kNoAxis && reduction.reduced.has(printer_.lane);
    out_.statement(across_items || printer_.is_array(id), across_items ? "if (at.has(k)) " + text : text);
  }

  void scan(ValueId id) {
    const Value& value = program_.values[id];
    const std::string step = printer_.as_data(value.operands[0]);
    if (printer_.lane != kNoAxis && value.reduced.has(printer_.lane)) {
      define(id, fmt::format("at.has(k) ? {} : {}", step, identity_text(value.op, value.dtype)));
      return out_.line("scan(v{}, {}, row, {}, {});", id, accumulators_[id].back(),
                       combiner_text(value.op, value.dtype), combiner(id));
    }
    out_.statement(printer_.is_array(id), added_to_total(id, step));
    define(id, accumulators_[id].back());
  }

  // Loops.

  void loop(int id) {
    const Loop& loop = program_.loops[id];
    if (program_.parallel.has(loop.axis)) {
      if (loop.axis == mapping_.grid_lane) printer_.lane = loop.axis;
      return block(loop.body);
    }
    std::vector<ValueId> started;
    for (const ValueId carried : loop.accumulators) {
      if (!accumulators_[carried].empty()) continue;
      start_total(carried,
                  fmt::format("{}{}", program_.values[carried].is_reduction() ? "v" : "running", carried) +
                      (program_.values[carried].is_reduction() ? "" : fmt::format("_{}", id)));
      started.push_back(carried);
    }

    Team* const team = mapping_.lanes[id] ? &row_ : mapping_.columns[id] ? &column_ : nullptr;
    if (team == &column_ && may_overwrite_shared_reads(loop)) out_.line("column.sync();");
    if (team != nullptr) {
      team->partial.insert(loop.accumulators.begin(), loop.accumulators.end());
      team->is_dividing = true;
    }
    steps_in_blocks(id, range_of(id, team != nullptr), team != nullptr);
    if (team != nullptr) team->is_dividing = false;

    for (const ValueId carried : started) {
      accumulators_[carried].clear();
      for (Team* const holder : {&row_, &column_}) {
        if (holder->partial.erase(carried) == 0 || !program_.values[carried].is_reduction()) continue;
        out_.statement(
            printer_.is_array(carried),
            fmt::format("{0} = reduce({0}, {1}, {2});", printer_(carried), holder->name, combiner(carried)));
      }
    }
  }

  /// A result may take over an input's buffer if it is stored at the offset that is loaded. Here an earlier
  /// loop had every member of the column team load each element, and in this one a single member stores it.
  bool may_overwrite_shared_reads(const Loop& loop) const {
    bool may = false;
    for_each_statement(program_, loop.body, [&](const Statement& statement) {
      may |= statement.kind == Kind::Store &&
             read_by_whole_column_.contains(program_.stores[statement.id].offset);
    });
    return may;
  }

  Range range_of(int id, bool divides) {
    const AxisId axis = program_.loops[id].axis;
    const AxisId part = program_.axes[axis].partial;
    const char* const stride = mapping_.lanes[id] ? "Index(blockDim.x * kItems)"
                               : divides          ? "column.size"
                                                  : "1";
    if (part == kNoAxis) return {"0", printer_.extent(axis), stride};
    out_.line(
        "const Index begin{0} = partial_start(i{1}, {2}, {3}), end{0} = partial_start(i{1} + 1, {2}, {3});",
        id, part, printer_.extent(part), printer_.extent(axis));
    return {fmt::format("begin{}", id), fmt::format("end{}", id), stride};
  }

  bool is_one_step(int id) const {
    return mapping_.lanes[id] && mapping_.scratch_axes.has(program_.loops[id].axis);
  }

  void steps_in_blocks(int id, const Range& range, bool divides) {
    const Loop& loop = program_.loops[id];
    std::vector<ValueId> sums = loop.accumulators;
    std::erase_if(sums, [&](ValueId sum) { return program_.values[sum].accumulation.block == 0; });
    const int steps_in_block = sum_block(program_, loop);
    const Value& extent = program_.values[program_.axes[loop.axis].extent];
    const bool is_short = is_one_step(id) || (extent.kind == ValueKind::Literal &&
                                              std::cmp_less_equal(extent.bits, steps_in_block));
    if (sums.empty() || is_short) return steps(id, range, divides);

    const std::string length = fmt::format("{} * {}", steps_in_block, range.stride);
    out_.line("for (Index from{0} = {1}; from{0} < {2}; from{0} += {3}) {{", id, range.begin, range.end,
              length);
    out_.line("const Index to{0} = least({1}, from{0} + {2});", id, range.end, length);
    for (const ValueId sum : sums) start_total(sum, fmt::format("block{}_{}", sum, id));
    steps(id, {fmt::format("from{}", id), fmt::format("to{}", id), range.stride}, divides);
    for (const ValueId sum : sums) {
      const std::string block_total = accumulators_[sum].back();
      accumulators_[sum].pop_back();
      out_.statement(printer_.is_array(sum), added_to_total(sum, block_total));
    }
    out_.line("}}");
  }

  void steps(int id, const Range& range, bool divides) {
    const Loop& loop = program_.loops[id];
    if (!mapping_.lanes[id]) {
      out_.line("#pragma unroll {}", only_waits_for_memory(loop) ? kUnrolledSteps : 1);
      out_.line("for (Index i{0} = {1}{2}; i{0} < {3}; i{0} += {4}) {{", loop.axis, range.begin,
                divides ? " + column.member" : "", range.end, range.stride);
      body(loop);
      return out_.line("}}");
    }
    if (!is_one_step(id)) {
      out_.line("#pragma unroll 1");
      out_.line("for (Index start = {}; start < {}; start += {}) {{", range.begin, range.end, range.stride);
    }
    out_.line("in_lanes({}, {}, aligned, [&](auto at) {{", is_one_step(id) ? range.begin : "start",
              range.end);
    printer_.lane = loop.axis;
    body(loop);
    printer_.lane = kNoAxis;
    out_.line("}});");
    if (!is_one_step(id)) out_.line("}}");
  }

  /// The statements, and then the reductions' steps.
  void body(const Loop& loop) {
    block(loop.body);
    for (const ValueId carried : loop.accumulators) {
      const auto accumulates_too = [&](const Statement& inner) {
        return inner.kind == Kind::Loop &&
               std::ranges::count(program_.loops[inner.id].accumulators, carried) > 0;
      };
      if (program_.values[carried].is_reduction() && std::ranges::none_of(loop.body, accumulates_too))
        accumulate(carried);
    }
  }

  bool only_waits_for_memory(const Loop& loop) const {
    int cost = 0;
    for (const Statement& inner : loop.body) {
      if (inner.kind != Kind::Compute) return false;
      cost += cost_of(program_.values[inner.id]);
    }
    return cost * mapping_.items <= kMostCostToUnroll;
  }

  const Program& program_;
  const Mapping& mapping_;
  ExpressionPrinter printer_;
  ItemText out_;

  /// For each reduction that is under way, its accumulator and then those of the blocks inside.
  std::map<ValueId, std::vector<std::string>> accumulators_;
  Team row_{"row", mapping_.has_row_team()};
  Team column_{"column", mapping_.has_column_team()};
  std::set<ValueId> read_by_whole_column_;  ///< The offsets of loads outside the column team's loops.
};

}  // namespace

std::string loop_source(const Program& program, const Mapping& mapping, IndexWidth width) {
  const std::string settings =
      fmt::format("{}constexpr int kItems = {}, kPack = {};\nconstexpr bool kBlocked = {};\n",
                  index_types(width), mapping.items, mapping.pack, mapping.vectorizes_scans);
  return link_with_library(settings, LoopWriter(program, mapping).write());
}

}  // namespace tarry::cuda
