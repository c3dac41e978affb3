#include "fusion/gemm/gemm_axes.h"

#include <utility>

#include "fusion/lowering/value_builder.h"

namespace tarry::fusion {
namespace {

/// Of these axes, the one along which an access is contiguous: a set of one, or none.
AxisSet unit_axis(const Program& program, ValueId offset, AxisSet axes) {
  for (const AxisId axis : axes) {
    if (program.stride(offset, axis) == Program::Stride::Unit) return AxisSet::of(axis);
  }
  return {};
}

AxisSet stored_along(const Program& program) {
  return unit_axis(program, program.stores.front().offset, program.parallel);
}

AxisSet own_axes(const Program& program, const GemmOperand& operand, const GemmOperand& other) {
  return (program.values[operand.value].varies - program.values[other.value].varies) & program.parallel;
}

AxisSet rows_of(const Program& program) { return own_axes(program, program.gemm.left, program.gemm.right); }
AxisSet columns_of(const Program& program) {
  return own_axes(program, program.gemm.right, program.gemm.left);
}

/// In their own order, but with those of `last` at the end.
std::vector<AxisId> listed(AxisSet axes, AxisSet last) {
  std::vector<AxisId> list;
  for (const AxisId axis : axes - last) list.push_back(axis);
  for (const AxisId axis : axes& last) list.push_back(axis);
  return list;
}

}  // namespace

void choose_right_operand(Step& step, SizeTable& sizes, const Target& target) {
  const Program& program = step.program;
  Gemm& gemm = step.program.gemm;
  if (columns_of(program).empty() || rows_of(program).meets(stored_along(program)))
    std::swap(gemm.left, gemm.right);

  const AxisSet rows = rows_of(program);
  const bool right_is_windows = program.values[gemm.value].reduced.size() > 1 && rows.size() == 1 &&
                                columns_of(program).size() > 1 && gemm.right.in_place;
  if (!right_is_windows || target.costs.least_channels == 0) return;
  // Packing windows whose pixels are not contiguous costs more than the lanes that few channels leave empty.
  if (unit_axis(program, gemm.right.in_place->offset, columns_of(program)).empty() ||
      size_in(step, program.axes[rows.first()].extent, sizes) >= target.costs.least_channels)
    std::swap(gemm.left, gemm.right);
}

void sort_gemm_axes(Program& program) {
  Gemm& gemm = program.gemm;
  const AxisSet rows = rows_of(program);
  const AxisSet columns = columns_of(program);
  gemm.batch = listed(program.parallel - rows - columns, {});
  gemm.rows = listed(rows, stored_along(program));
  gemm.columns = listed(columns, stored_along(program));
  const AxisSet k = program.values[gemm.value].reduced;
  gemm.k = listed(k, gemm.left.in_place ? unit_axis(program, gemm.left.in_place->offset, k) : AxisSet());
}

}  // namespace tarry::fusion
