#include "kernels/cuda/emit/index_width.h"

#include <algorithm>
#include <cstdlib>

namespace tarry::cuda {
namespace {

bool is_index(const Program& program, const Value& value, const std::vector<bool>& indices) {
  const auto is_size = [&](ValueId id) {
    return program.values[id].kind == ValueKind::Size ||
           (program.values[id].kind == ValueKind::Literal &&
            static_cast<std::int64_t>(program.values[id].bits) > 0);
  };
  switch (value.kind) {
    case ValueKind::Literal: return value.dtype == DType::Int64;
    case ValueKind::Size:
    case ValueKind::Axis:
    case ValueKind::Checked: return true;
    case ValueKind::Affine:
      return std::ranges::all_of(value.terms, [&](const Term& term) { return indices[term.variable]; });
    case ValueKind::Apply:
      return (value.op == ScalarOp::Divide || value.op == ScalarOp::Fmod) && indices[value.operands[0]] &&
             is_size(value.operands[1]);
    default: return false;
  }
}

/// A bound on an index's magnitude. Its inputs' bounds all fit in 32 bits, so nothing here overflows.
std::int64_t bound_of(const Program& program, ValueId id, const std::vector<std::int64_t>& bounds,
                      const std::int64_t* arguments) {
  const Value& value = program.values[id];
  switch (value.kind) {
    case ValueKind::Axis: return program.integer(program.axes[value.slot].extent, arguments) - 1;
    case ValueKind::Checked: return bounds[value.operands[1]] - 1;
    case ValueKind::Apply: {
      const std::int64_t divisor = std::max<std::int64_t>(bounds[value.operands[1]], 1);
      const std::int64_t dividend = bounds[value.operands[0]];
      return value.op == ScalarOp::Divide ? dividend / divisor : std::min(dividend, divisor - 1);
    }
    case ValueKind::Affine: {
      std::int64_t sum = bounds[value.operands[0]];
      for (const Term& term : value.terms) {
        sum += std::min(bounds[term.factor] * bounds[term.variable], kLargestNarrowIndex + 1);
      }
      return sum;
    }
    default: return std::abs(program.integer(id, arguments));
  }
}

}  // namespace

std::vector<bool> find_indices(const Program& program) {
  std::vector<bool> indices(program.values.size());
  for (std::size_t id = 0; id < indices.size(); ++id)
    indices[id] = is_index(program, program.values[id], indices);
  return indices;
}

IndexWidth width_needed(const Program& program, const std::vector<bool>& indices,
                        const std::int64_t* arguments) {
  std::vector<std::int64_t> bounds(indices.size());
  for (ValueId id = 0; id < std::ssize(indices); ++id) {
    if (!indices[id]) continue;
    bounds[id] = bound_of(program, id, bounds, arguments);
    if (bounds[id] > kLargestNarrowIndex) return IndexWidth::Wide;
  }
  return IndexWidth::Narrow;
}

}  // namespace tarry::cuda
