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

/// A number that an index has both the quotient and the remainder of.
struct Division {
  Digits digits;
  Size quotient_step;
};

class PanelMatcher {
 public:
  PanelMatcher(Step& step, SizeTable& sizes, const Target& target)
      : step_(step), program_(step.program), sizes_(sizes), target_(target) {}

  /// The offset must be `column / width * k_size * width + k * width + column % width`. In groups, the last
  /// two terms are `k / group * width * group + column % width * group + k % group`.
  bool match(bool is_left) {
    Gemm& gemm = program_.gemm;
    const GemmOperand& weight = is_left ? gemm.left : gemm.right;
    const GemmOperand& other = is_left ? gemm.right : gemm.left;
    const bool is_plain = weight.encoding == GemmOperand::Encoding::Plain;
    const int group = target_.panel_group(is_plain ? weight.dtype : other.dtype, weight.dtype);
    const Value& load = program_.values[weight.encoded];
    if (group == 0 || load.kind != ValueKind::Load || load.operands[1] != kNoValue) return false;
    const ValueId offset = load.operands[0];
    const AxisSet own = program_.parallel - program_.values[other.value].varies;
    const std::optional<Division> columns = division_in(offset, own, target_.panel_columns, group);
    if (!columns || columns->digits.axes.size() != static_cast<std::size_t>(own.size())) return false;
    const std::optional<Digits> k = k_digits(offset, group);
    if (!k || k->span != columns->quotient_step) return false;

    if (is_left) std::swap(gemm.left, gemm.right);
    sort_gemm_axes(program_);
    gemm.right.panels = load.slot;
    gemm.columns = columns->digits.axes;
    gemm.k = k->axes;
    return true;
  }

 private:
  Size size(ValueId id) const { return size_in(step_, id, sizes_); }

  const Term* term_of(ValueId index, ScalarOp op, AxisSet axes) const {
    for (const Term& term : program_.values[index].terms) {
      const Value& variable = program_.values[term.variable];
      if (variable.kind == ValueKind::Apply && variable.op == op && variable.varies.within(axes))
        return &term;
    }
    return nullptr;
  }

  /// The number that counts through some of `axes`, if `index` has `remainder_step` times its remainder.
  std::optional<Division> division_in(ValueId index, AxisSet axes, int divisor, int remainder_step) const {
    const Term* const quotient = term_of(index, ScalarOp::Divide, axes);
    const Term* const remainder = term_of(index, ScalarOp::Fmod, axes);
    if (quotient == nullptr || remainder == nullptr) return {};
    const auto& operands = program_.values[quotient->variable].operands;
    if (program_.values[remainder->variable].operands != operands || size(operands[1]) != divisor ||
        size(remainder->factor) != remainder_step)
      return {};
    const std::optional<Digits> digits =
        digits_of(operands[0], program_.values[operands[0]].varies, sizes_.constant(1), 0);
    return digits ? std::optional(Division{*digits, size(quotient->factor)}) : std::nullopt;
  }

  std::optional<Digits> k_digits(ValueId offset, int group) const {
    const AxisSet k = program_.values[program_.gemm.value].reduced;
    const int width = target_.panel_columns;
    if (group == 1) return digits_of(offset, k, sizes_.constant(width), 2);
    const std::optional<Division> inner = division_in(offset, k, group, 1);
    if (!inner || inner->quotient_step != width * group ||
        inner->digits.span / group * group != inner->digits.span)
      return {};
    std::optional<Digits> all =
        digits_of(offset, k - set_of(inner->digits.axes), inner->digits.span * width, 4);
    if (all) all->axes.insert(all->axes.end(), inner->digits.axes.begin(), inner->digits.axes.end());
    return all;
  }

  /// If `index` counts from 0 through `axes` in steps of `unit`, and has just `other_terms` besides.
  std::optional<Digits> digits_of(ValueId index, AxisSet axes, Size unit, int other_terms) const {
    const Value& sum = program_.values[index];
    if (std::ssize(sum.terms) != axes.size() + other_terms || size(sum.operands[0]) != 0) return {};
    Digits digits{{}, unit};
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
  const Target& target_;
};

}  // namespace

bool match_panels(Step& step, SizeTable& sizes, const Target& target) {
  PanelMatcher matcher(step, sizes, target);
  return matcher.match(/*is_left=*/false) || matcher.match(/*is_left=*/true);
}

}  // namespace tarry::fusion
