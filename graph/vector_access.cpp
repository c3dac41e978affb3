#include "graph/vector_access.h"

#include <algorithm>

namespace tarry {
namespace {

void list_accesses(const Program& program, const Block& block, AxisId vector_axis,
                   std::vector<VectorAccess>& all) {
  for (const auto& [kind, id, over] : block) {
    if (kind == Statement::Kind::Loop) {
      const Loop& loop = program.loops[id];
      list_accesses(program, loop.body, loop.vectorized ? loop.axis : vector_axis, all);
    } else if (kind == Statement::Kind::Store) {
      const Store& store = program.stores[id];
      all.push_back({store.buffer, true, pattern_along(program, store.offset, vector_axis), false});
    } else if (kind == Statement::Kind::Compute && program.values[id].kind == ValueKind::Load) {
      const auto [offset, condition, unused] = program.values[id].operands;
      const bool is_transposed = std::ranges::any_of(program.loops, [load = id](const Loop& loop) {
        return std::ranges::count(loop.transposed, load) > 0;
      });
      const bool is_masked = condition != kNoValue && vector_axis != kNoAxis &&
                             program.values[condition].varies.has(vector_axis);
      all.push_back({program.values[id].slot, false,
                     is_transposed ? AccessPattern::Transposed : pattern_along(program, offset, vector_axis),
                     is_masked});
    }
  }
}

}  // namespace

std::string_view name_of(AccessPattern pattern) {
  switch (pattern) {
    case AccessPattern::Scalar: return "scalar";
    case AccessPattern::Contiguous: return "contiguous";
    case AccessPattern::Reversed: return "reversed";
    case AccessPattern::Shuffled: return "shuffled";
    case AccessPattern::Transposed: return "transposed";
    case AccessPattern::Strided: return "strided";
    case AccessPattern::Indexed: return "indexed";
  }
  return "";
}

AccessPattern pattern_along(const Program& program, ValueId offset, AxisId axis) {
  if (axis == kNoAxis) return AccessPattern::Scalar;
  switch (program.stride(offset, axis)) {
    case Program::Stride::None: return AccessPattern::Scalar;
    case Program::Stride::Unit: return AccessPattern::Contiguous;
    case Program::Stride::Reversed: return AccessPattern::Reversed;
    case Program::Stride::Constant:
      return program.small_step(offset, axis) != 0 ? AccessPattern::Shuffled : AccessPattern::Strided;
    case Program::Stride::Irregular: break;
  }
  return AccessPattern::Indexed;
}

std::vector<VectorAccess> accesses_in(const Program& program, const Block& nest) {
  std::vector<VectorAccess> all;
  list_accesses(program, nest, kNoAxis, all);
  return all;
}

}  // namespace tarry
