#include "graph/vector_access.h"

#include <algorithm>

namespace tarry {
namespace {

/// `vector` is the vector loop that the block is in, if any.
void list_accesses(const Program& program, const Block& block, const Loop* vector,
                   std::vector<VectorAccess>& all) {
  const AxisId vector_axis = vector == nullptr ? kNoAxis : vector->axis;
  const auto pattern_of = [&](const Statement& access) {
    const auto transposes_it = [&](const Loop& loop) {
      return std::ranges::count(loop.transposed, access.id) > 0;
    };
    const bool is_transposed =
        (vector != nullptr && std::ranges::count(vector->short_rows, access, &ShortRow::access) > 0) ||
        (access.kind == Statement::Kind::Compute && std::ranges::any_of(program.loops, transposes_it));
    return is_transposed ? AccessPattern::Transposed
                         : pattern_along(program, program.offset_of(access), vector_axis);
  };
  for (const auto& [kind, id, over] : block) {
    if (kind == Statement::Kind::Loop) {
      const Loop& loop = program.loops[id];
      list_accesses(program, loop.body, loop.vectorized ? &loop : vector, all);
    } else if (kind == Statement::Kind::Store) {
      all.push_back({program.stores[id].buffer, true, pattern_of({kind, id}), false});
    } else if (kind == Statement::Kind::Compute && program.values[id].kind == ValueKind::Load) {
      const ValueId condition = program.values[id].operands[1];
      const bool is_masked = condition != kNoValue && vector_axis != kNoAxis &&
                             program.values[condition].varies.has(vector_axis);
      all.push_back({program.values[id].slot, false, pattern_of({kind, id}), is_masked});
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
  list_accesses(program, nest, nullptr, all);
  return all;
}

}  // namespace tarry
