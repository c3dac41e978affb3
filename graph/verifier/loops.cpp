#include <algorithm>
#include <map>
#include <set>

#include "graph/verifier/subject.h"
#include "graph/verifier/verifier.h"

namespace tarry {
namespace {

/// Walks a nest as a back end would, and keeps what is in scope.
class NestVerifier {
 public:
  explicit NestVerifier(const Program& program)
      : program_(program), stores_run_(program.stores.size()), loops_run_(program.loops.size()) {}

  void verify() {
    for (const Block* nest : {&program_.gemm.left.tile, &program_.gemm.right.tile, &program_.body})
      verify_block(*nest, nullptr, {});
    for (int id = 0; id < std::ssize(stores_run_); ++id)
      Subject{"store", id}.require(stores_run_[id] == 1, "it has one statement");
    for (int id = 0; id < std::ssize(loops_run_); ++id)
      Subject{"loop", id}.require(loops_run_[id] == 1, "it has one statement");
  }

 private:
  struct Scope {
    AxisSet open{};
    bool is_vectorized = false;
    std::set<ValueId> computed{};
  };

  void verify_block(const Block& block, const Loop* loop, Scope scope) {
    for (const auto& [kind, id, over] : block) {
      switch (kind) {
        case Statement::Kind::Compute: verify_compute(id, loop, scope); break;
        case Statement::Kind::Loop: verify_loop(id, scope); break;
        case Statement::Kind::Store: {
          const Store& store = program_.stores[id];
          ++stores_run_[id];
          Subject{"store", id}.require(scope.open == store.axes,
                                       "it is inside the loops over its axes, and no others");
          Subject{"store", id}.require(
              scope.computed.contains(store.offset) && scope.computed.contains(store.value),
              "its offset and its value are computed before it");
          break;
        }
        case Statement::Kind::PutScratch: in_scratch_[id] = over; [[fallthrough]];
        case Statement::Kind::PutTile:
          Subject{"value", id}.require(scope.computed.contains(id), "it is computed before it is put aside");
          break;
        case Statement::Kind::GetScratch:
          Subject{"value", id}.require(
              in_scratch_.contains(id) && in_scratch_[id] == over && over.within(scope.open),
              "it was put in scratch, over the same axes, before it is got");
          scope.computed.insert(id);
          break;
        case Statement::Kind::GetTile:
          Subject{"value", id}.require(id == program_.gemm.value, "only the GEMM comes from a tile");
          scope.computed.insert(id);
          break;
      }
    }
    if (loop != nullptr) verify_accumulators(*loop, scope);
  }

  void verify_compute(ValueId id, const Loop* loop, Scope& scope) const {
    const Subject subject{"value", id};
    const Value& value = program_.values[id];
    subject.require(!value.is_reduction(), "a reduction is computed by its loop");
    subject.require(value.varies.within(scope.open), "it is inside the loops that it varies with");
    subject.require(
        value.kind != ValueKind::Scan || (loop != nullptr && std::ranges::count(loop->accumulators, id) > 0),
        "a scan is an accumulator of its loop");
    require_inputs(id, scope);
    scope.computed.insert(id);
  }

  void require_inputs(ValueId id, const Scope& scope) const {
    Value::for_each_input(program_.values[id], [&](ValueId input) {
      Subject{"value", id}.require(scope.computed.contains(input), "its inputs are computed before it");
    });
  }

  void verify_loop(int id, Scope& outer) {
    const Subject subject{"loop", id};
    const Loop& loop = program_.loops[id];
    subject.require(++loops_run_[id] == 1, "it has one statement");
    subject.require(loop.axis >= 0 && loop.axis < std::ssize(program_.axes) && !outer.open.has(loop.axis),
                    "no loop round it has its axis");
    const AxisId partial = program_.axes[loop.axis].partial;
    subject.require(partial == kNoAxis || outer.open.has(partial),
                    "a split axis is inside the loop over its parts");
    subject.require(!loop.vectorized || !outer.is_vectorized, "vector loops do not nest");
    subject.require(
        loop.tiling == Loop::Tiling::None || (loop.vectorized && program_.parallel.has(loop.axis) &&
                                              only_inner_loop(program_, loop) != nullptr),
        "a tiled loop is a parallel vector loop round one other");
    for (const ValueId load : loop.transposed)
      subject.require(
          program_.values[load].kind == ValueKind::Load &&
              program_.stride(program_.values[load].operands[0], loop.axis) == Program::Stride::Unit,
          "it transposes only loads that are contiguous along it");
    for (const ShortRow& row : loop.short_rows) {
      const ValueId offset = program_.offset_of(row.access);
      subject.require(loop.vectorized && loop.tiling == Loop::Tiling::None,
                      "only an untiled vector loop has short rows");
      subject.require(
          program_.is_plain(offset) && program_.stride(offset, row.along) == Program::Stride::Unit,
          "a short row is contiguous");
    }
    verify_block(
        loop.body, &loop,
        {outer.open | AxisSet::of(loop.axis), outer.is_vectorized || loop.vectorized, outer.computed});
    for (const ValueId accumulator : loop.accumulators) {
      const Value& value = program_.values[accumulator];
      if (value.is_reduction() && !value.reduced.meets(outer.open)) outer.computed.insert(accumulator);
    }
  }

  /// A reduction takes in its term at the end of the innermost loop that accumulates it.
  void verify_accumulators(const Loop& loop, const Scope& scope) const {
    for (const ValueId id : loop.accumulators) {
      const Value& value = program_.values[id];
      Subject{"value", id}.require(value.reduced.has(loop.axis), "only loops over its axes accumulate it");
      if (!value.is_reduction() || inner_loop_accumulating(program_, loop, id) != nullptr) continue;
      Subject{"value", id}.require((value.reduced | value.varies).within(scope.open),
                                   "it takes in a term for each point of its axes");
      require_inputs(id, scope);
    }
  }

  const Program& program_;
  std::vector<int> stores_run_;
  std::vector<int> loops_run_;
  std::map<ValueId, AxisSet> in_scratch_;
};

}  // namespace

void verify_loops(const Program& program) { NestVerifier(program).verify(); }

}  // namespace tarry
