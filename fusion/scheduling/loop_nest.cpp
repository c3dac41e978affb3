#include "fusion/scheduling/loop_nest.h"

#include <algorithm>
#include <set>

#include "fusion/tuning.h"

namespace tarry::fusion {
namespace {

class NestBuilder {
 public:
  NestBuilder(Program& program, std::span<const AxisId> order, const ScratchPolicy& scratch)
      : program_(program), order_(order), scratch_(scratch), scopes_(1), homes_(program.values.size()) {}

  Block build(std::vector<Goal> goals) {
    fill(0, std::move(goals), {});
    for (Scope& scope : scopes_) {
      if (scope.loop >= 0) program_.loops[scope.loop].body = std::move(scope.body);
    }
    return std::move(scopes_.front().body);
  }

 private:
  using ScopeId = int;
  static constexpr ScopeId kNowhere = -1;

  /// The body of one loop, or of the whole nest. `open` are the axes of the loops round it.
  struct Scope {
    ScopeId parent = kNowhere;
    int loop = -1;
    AxisSet open{};
    Block body{};
  };

  /// Where a value was last available, and where it was computed.
  struct Home {
    ScopeId available = kNowhere;
    ScopeId computed = kNowhere;
    AxisSet scratch_over;
  };

  /// Writes a scope's body: the reductions that its goals wait for, the values that do not change further in,
  /// the inner loops, and then its own statements. Every loop made here accumulates `accumulators`.
  void fill(ScopeId scope, std::vector<Goal> goals, const std::vector<ValueId>& accumulators) {
    for (std::vector<ValueId> ready; !(ready = ready_reductions(scope, goals)).empty();)
      run_reductions(scope, ready, take_stores_to_share(scope, ready, goals));
    hoist(scope, goals);
    const std::vector<Goal> here =
        take(goals, [&](const Goal& goal) { return goal.axes.within(scopes_[scope].open); });
    for (const AxisId axis : order_) {
      if (scopes_[scope].open.has(axis)) continue;
      auto inside = take(goals, [&](const Goal& goal) { return goal.axes.has(axis); });
      if (!inside.empty()) open_loop(scope, axis, std::move(inside), accumulators);
    }
    for (const Goal& goal : here) {
      if (goal.statement) scopes_[scope].body.push_back(*goal.statement);
    }
  }

  static std::vector<Goal> take(std::vector<Goal>& goals, auto chosen) {
    std::vector<Goal> taken;
    std::ranges::copy_if(goals, std::back_inserter(taken), chosen);
    std::erase_if(goals, chosen);
    return taken;
  }

  void open_loop(ScopeId outer, AxisId axis, std::vector<Goal> goals,
                 const std::vector<ValueId>& accumulators) {
    if (scratch_.preloads && outer != 0) preload(outer, axis, goals);
    const int loop = static_cast<int>(program_.loops.size());
    program_.loops.push_back({.axis = axis, .accumulators = accumulators});
    scopes_.push_back({outer, loop, scopes_[outer].open | AxisSet::of(axis)});
    fill(static_cast<ScopeId>(scopes_.size()) - 1, std::move(goals), accumulators);
    scopes_[outer].body.push_back({Statement::Kind::Loop, loop});
  }

  void preload(ScopeId scope, AxisId before, const std::vector<Goal>& goals) {
    const std::vector<bool> wanted = missing(scope, goals);
    const AxisSet open = scopes_[scope].open;
    for (ValueId id = 0; id < std::ssize(wanted); ++id) {
      const Value& value = program_.values[id];
      const AxisSet row = value.varies - open;
      if (!wanted[id] || value.kind != ValueKind::Load || row.size() != 1 || row.has(before) ||
          !open.within(value.varies) || row.meets(program_.parallel) || homes_[id].computed != kNowhere ||
          !program_.is_plain(value.operands[0]) || value.operands[1] != kNoValue) {
        continue;
      }
      fill(scope, {{{id}, value.varies, Statement{Statement::Kind::PutScratch, id, row}}}, {});
      homes_[id].scratch_over = row;
    }
  }

  /// By value, whether the goals need it and the scope does not have it yet. Values follow their inputs, so
  /// one pass from the last does it.
  std::vector<bool> missing(ScopeId scope, const std::vector<Goal>& goals) const {
    std::vector<bool> wanted(homes_.size());
    for (const Goal& goal : goals) {
      for (const ValueId id : goal.needs) wanted[id] = true;
    }
    for (auto id = static_cast<ValueId>(wanted.size()); id-- > 0;) {
      if (wanted[id] && is_available(id, scope)) wanted[id] = false;
      if (!wanted[id] || id == program_.gemm.value || !scratch_axes_for(id, scope).empty()) continue;
      Value::for_each_input(program_.values[id], [&](ValueId input) { wanted[input] = true; });
    }
    return wanted;
  }

  bool belongs(ValueId id, ScopeId scope) const {
    return program_.values[id].varies.within(scopes_[scope].open);
  }

  /// The reductions over one set of axes that belong in this scope, and wait for no other that does.
  std::vector<ValueId> ready_reductions(ScopeId scope, const std::vector<Goal>& goals) const {
    const std::vector<bool> wanted = missing(scope, goals);
    std::vector<bool> waits(wanted.size());
    std::vector<ValueId> ready;
    for (ValueId id = 0; id < std::ssize(wanted); ++id) {
      if (!wanted[id] || id == program_.gemm.value || !scratch_axes_for(id, scope).empty()) continue;
      const Value& value = program_.values[id];
      Value::for_each_input(value, [&](ValueId input) { waits[id] = waits[id] || waits[input]; });
      if (!value.is_reduction() || !belongs(id, scope)) continue;
      if (!waits[id] && (ready.empty() || program_.values[ready.front()].reduced == value.reduced))
        ready.push_back(id);
      waits[id] = true;
    }
    return ready;
  }

  /// The stores of what these reductions reduce, as in `y = gelu(x); max(y)`, if that is too large for
  /// scratch. They join the reductions' loop, or a later one would compute it all again. A store may
  /// overwrite an input, so this must be the last loop of its scope.
  std::vector<Goal> take_stores_to_share(ScopeId scope, const std::vector<ValueId>& reductions,
                                         std::vector<Goal>& goals) const {
    const AxisSet open = scopes_[scope].open;
    const AxisSet reduced = program_.values[reductions.front()].reduced;
    const auto stores_operand = [&](const Goal& goal) {
      if (!goal.statement || goal.statement->kind != Statement::Kind::Store || goal.axes != (open | reduced))
        return false;
      const ValueId stored = program_.stores[goal.statement->id].value;
      return std::ranges::any_of(reductions,
                                 [&](ValueId id) { return program_.values[id].operands[0] == stored; });
    };
    const auto needs_no_loop = [&](const Goal& goal) {
      return goal.axes.within(open) || stores_operand(goal);
    };
    // With a price of 0, scratch is registers, and threads share the reductions' loop.
    if (scratch_.price == 0 || !program_.serial.empty() || std::ranges::none_of(goals, stores_operand) ||
        !std::ranges::all_of(goals, needs_no_loop))
      return {};
    const std::vector<bool> wanted = missing(scope, goals);
    for (ValueId id = 0; id < std::ssize(wanted); ++id) {
      if (wanted[id] && program_.values[id].accumulates() && std::ranges::count(reductions, id) == 0)
        return {};
    }
    return scratch_.fits(reduced) ? std::vector<Goal>() : take(goals, stores_operand);
  }

  void run_reductions(ScopeId scope, const std::vector<ValueId>& reductions, std::vector<Goal> stores) {
    Goal goal{{}, scopes_[scope].open | program_.values[reductions.front()].reduced, std::nullopt};
    for (const ValueId id : reductions) {
      Value::for_each_input(program_.values[id], [&](ValueId input) { goal.needs.push_back(input); });
    }
    stores.push_back(std::move(goal));
    fill(scope, std::move(stores), reductions);
    for (const ValueId id : reductions) homes_[id] = {scope, scope, {}};
  }

  /// Computes all that the goals need and that does not change in the loops further in.
  void hoist(ScopeId scope, const std::vector<Goal>& goals) {
    const std::vector<bool> wanted = missing(scope, goals);
    std::vector<AxisSet> scratch_axes(wanted.size());
    for (ValueId id = 0; id < std::ssize(wanted); ++id) {
      if (wanted[id]) scratch_axes[id] = scratch_axes_for(id, scope);
    }
    for (ValueId id = 0; id < std::ssize(wanted); ++id) {
      if (!wanted[id] || !belongs(id, scope)) continue;
      if (scratch_axes[id].empty()) {
        compute(id, scope);
      } else {
        load_from_scratch(id, scope, scratch_axes[id]);
      }
    }
  }

  void compute(ValueId id, ScopeId scope) {
    const bool is_gemm = id == program_.gemm.value;
    scopes_[scope].body.push_back({is_gemm ? Statement::Kind::GetTile : Statement::Kind::Compute, id});
    if (program_.values[id].kind == ValueKind::Scan)
      program_.loops[scopes_[scope].loop].accumulators.push_back(id);
    homes_[id] = {scope, scope, {}};
  }

  void load_from_scratch(ValueId id, ScopeId scope, AxisSet over) {
    Home& home = homes_[id];
    if (home.scratch_over.empty())
      scopes_[home.computed].body.push_back({Statement::Kind::PutScratch, id, over});
    scopes_[scope].body.push_back({Statement::Kind::GetScratch, id, over});
    home.available = scope;
    home.scratch_over = over;
  }

  bool encloses(ScopeId outer, ScopeId scope) const {
    while (scope != kNowhere && scope != outer) scope = scopes_[scope].parent;
    return scope != kNowhere;
  }

  bool is_available(ValueId id, ScopeId scope) const { return encloses(homes_[id].available, scope); }

  /// The axes that a value would wait in scratch over, if an earlier loop computed it and that pays. Else
  /// none.
  AxisSet scratch_axes_for(ValueId id, ScopeId scope) const {
    const Home& home = homes_[id];
    // An index is computed again from its terms, since a load must see them to know its stride.
    if (home.computed == kNowhere || program_.values[id].kind == ValueKind::Affine) return {};
    ScopeId shared = scope;
    while (!encloses(shared, home.computed)) shared = scopes_[shared].parent;
    const AxisSet over = scopes_[home.computed].open - scopes_[shared].open;
    if (over == home.scratch_over && scratch_.preloads) return over;
    if (scopes_[home.computed].open != scopes_[scope].open) return {};
    if (!home.scratch_over.empty()) return over == home.scratch_over ? over : AxisSet();
    std::set<ValueId> counted;
    return recompute_cost(id, scope, counted) > scratch_.price && scratch_.fits(over) ? over : AxisSet();
  }

  /// In additions. It stops counting once it is past the price of scratch.
  int recompute_cost(ValueId id, ScopeId scope, std::set<ValueId>& counted) const {
    if (is_available(id, scope) || !counted.insert(id).second) return 0;
    if (!homes_[id].scratch_over.empty()) return 1;
    const Value& value = program_.values[id];
    int cost = value.reduced.empty() ? cost_of(value) : scratch_.price + 1;
    if (counted.size() > kMostValuesRecomputed) return scratch_.price + 1;
    Value::for_each_input(value, [&](ValueId input) {
      if (cost <= scratch_.price) cost += recompute_cost(input, scope, counted);
    });
    return cost;
  }

  Program& program_;
  std::span<const AxisId> order_;
  const ScratchPolicy& scratch_;
  std::vector<Scope> scopes_;
  std::vector<Home> homes_;
};

}  // namespace

Block build_loop_nest(Program& program, std::vector<Goal> goals, std::span<const AxisId> order,
                      const ScratchPolicy& scratch) {
  return NestBuilder(program, order, scratch).build(std::move(goals));
}

}  // namespace tarry::fusion
