#include "fusion/gemm/panel_operand.h"

#include <algorithm>
#include <optional>

#include "fusion/gemm/gemm_axes.h"
#include "fusion/lowering/value_builder.h"

namespace tarry::fusion {
namespace {

/// Some axes that count like the digits of a number, the fastest last.
struct Digits {
  std::vector<AxisId> axes;
  Size span;  ///< The step that one more digit would have.
};

class PanelMatcher {
 public:
  PanelMatcher(Step& step, SizeTable& sizes, std::int64_t width)
      : step_(step), program_(step.program), sizes_(sizes), width_(width) {}

  /// The offset must be `column / width * k_size * width + k * width + column % width`.
  bool match(bool is_left) {
    Gemm& gemm = program_.gemm;
    const Value& load = program_.values[(is_left ? gemm.left : gemm.right).value];
    if (load.kind != ValueKind::Load || load.operands[1] != kNoValue) return false;
    const ValueId offset = load.operands[0];
    const Term* const panel = term_of(offset, ScalarOp::Divide);
    const Term* const lane = term_of(offset, ScalarOp::Fmod);
    if (panel == nullptr || lane == nullptr || !program_.is_literal(lane->factor, 1)) return false;
    const auto [column, divisor, unused] = program_.values[panel->variable].operands;
    if (program_.values[lane->variable].operands != program_.values[panel->variable].operands ||
        size(divisor) != width_)
      return false;

    const AxisSet other = program_.values[(is_left ? gemm.right : gemm.left).value].varies;
    const std::optional<Digits> k = digits_of(offset, program_.values[gemm.value].reduced, width_, 2);
    const std::optional<Digits> columns = digits_of(column, program_.parallel - other, 1, 0);
    if (!k || !columns || k->span != size(panel->factor)) return false;

    if (is_left) std::swap(gemm.left, gemm.right);
    sort_gemm_axes(program_);
    gemm.right.panels = load.slot;
    gemm.columns = columns->axes;
    gemm.k = k->axes;
    return true;
  }

 private:
  Size size(ValueId id) const { return size_in(step_, id, sizes_); }

  const Term* term_of(ValueId index, ScalarOp op) const {
    for (const Term& term : program_.values[index].terms) {
      const Value& variable = program_.values[term.variable];
      if (variable.kind == ValueKind::Apply && variable.op == op) return &term;
    }
    return nullptr;
  }

  /// If `index` counts from 0 through `axes` in steps of `unit`, and has just `other_terms` besides.
  std::optional<Digits> digits_of(ValueId index, AxisSet axes, std::int64_t unit, int other_terms) const {
    const Value& sum = program_.values[index];
    if (std::ssize(sum.terms) != axes.size() + other_terms || size(sum.operands[0]) != 0) return {};
    Digits digits{{}, sizes_.constant(unit)};
    while (!axes.empty()) {
      AxisId next = kNoAxis;
      for (const AxisId axis : axes) {
        const ValueId factor = program_.factor(index, axis);
        if (next == kNoAxis && factor != kNoValue && size(factor) == digits.span) next = axis;
      }
      if (next == kNoAxis) return {};
      digits.axes.insert(digits.axes.begin(), next);
      digits.span = digits.span * size(program_.axes[next].extent);
      axes.remove(next);
    }
    return digits;
  }

  Step& step_;
  Program& program_;
  SizeTable& sizes_;
  const std::int64_t width_;
};

}  // namespace

bool match_panels(Step& step, SizeTable& sizes, const Target& target) {
  if (target.panel_columns == 0 || step.program.values[step.program.gemm.value].dtype != DType::Float32)
    return false;
  PanelMatcher matcher(step, sizes, target.panel_columns);
  return matcher.match(/*is_left=*/false) || matcher.match(/*is_left=*/true);
}

}  // namespace tarry::fusion
