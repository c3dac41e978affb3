#include "kernels/cpu/loops/pieces.h"

#include <algorithm>

#include "kernels/cpu/tuning.h"

namespace tarry::cpu {
namespace {

bool is_apply(const Value& value, ScalarOp op) { return value.kind == ValueKind::Apply && value.op == op; }

/// Whether a condition tests only bounds on indices. A branch on it predicts well, where one on data may not.
bool is_region(const Program& program, ValueId id) {
  const Value& value = program.values[id];
  return value.kind == ValueKind::Within ||
         (is_apply(value, ScalarOp::And) && is_region(program, value.operands[0]) &&
          is_region(program, value.operands[1]));
}

std::vector<int> count_uses(const Program& program, const Block& block) {
  std::vector<int> uses(program.values.size());
  for (const Value& value : program.values)
    Value::for_each_input(value, [&](ValueId input) { ++uses[input]; });
  for (const Store& store : program.stores) {
    ++uses[store.offset];
    ++uses[store.value];
  }
  for (const auto& [kind, id, over] : block) {
    if (kind == Statement::Kind::PutScratch) ++uses[id];
  }
  return uses;
}

}  // namespace

std::map<ValueId, Block> take_costly_pieces(const Program& program, Block& block, AxisId divergent) {
  std::map<ValueId, Block> pieces;
  for (auto place = std::ssize(block); place-- > 0;) {
    if (block[place].kind != Statement::Kind::Compute) continue;
    const ValueId selection = block[place].id;
    const auto [condition, inside, outside] = program.values[selection].operands;
    if (!is_apply(program.values[selection], ScalarOp::Where) || !is_region(program, condition)) continue;

    std::vector<int> other_uses = count_uses(program, block);
    --other_uses[inside];
    Block piece;
    Block rest;
    int cost = 0;
    for (auto earlier = place; earlier-- > 0;) {
      const Statement& statement = block[earlier];
      const bool is_own = statement.kind == Statement::Kind::Compute && other_uses[statement.id] == 0 &&
                          program.values[statement.id].kind != ValueKind::Scan;
      (is_own ? piece : rest).push_back(statement);
      if (!is_own) continue;
      cost += cost_of(program.values[statement.id]);
      Value::for_each_input(program.values[statement.id], [&](ValueId input) { --other_uses[input]; });
    }
    if (cost < (divergent != kNoAxis && program.values[condition].varies.has(divergent)
                    ? kLeastBranchedPieceCost
                    : 1))
      continue;
    pieces[selection].assign(piece.rbegin(), piece.rend());
    block.erase(block.begin(), block.begin() + place);
    block.insert(block.begin(), rest.rbegin(), rest.rend());
    place = std::ssize(rest);
  }
  return pieces;
}

std::vector<ValueId> joined_regions(const Program& program, const Loop& loop) {
  std::vector<ValueId> regions;
  if (!loop.accumulators.empty()) return regions;
  for (const auto& [kind, id, over] : loop.body) {
    if (kind != Statement::Kind::Compute || program.values[id].kind != ValueKind::Within) continue;
    const ValueId index = program.values[id].operands[0];
    if (program.is_plain(index) && program.stride(index, loop.axis) == Program::Stride::Unit)
      regions.push_back(id);
  }
  // A single region, as in a pad, costs one mask. Three partitions would cost a short row more.
  return regions.size() > 1 ? regions : std::vector<ValueId>();
}

}  // namespace tarry::cpu
