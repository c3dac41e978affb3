#include "fusion/gemm/depthwise_pattern.h"

#include <algorithm>
#include <utility>

#include "fusion/depthwise_tuning.h"
#include "fusion/lowering/value_builder.h"
#include "graph/dtype_traits.h"

namespace tarry::fusion {
namespace {

bool applies(const Value& value, ScalarOp op) { return value.kind == ValueKind::Apply && value.op == op; }

class Matcher {
 public:
  Matcher(Step& step, const Dataflow& flow)
      : step_(step),
        flow_(flow),
        program_(step.program),
        gemm_(program_.gemm),
        found_(program_.gemm.depthwise) {}

  std::optional<std::string_view> run() {
    if (!sort_axes()) return "its channels are not one loop";
    if (!find_image()) return "its image is not in memory";
    if (program_.stride(found_.image.offset, gemm_.columns.front()) != Program::Stride::Unit)
      return "its image does not have its channels last";
    find_overlap();
    const AxisId along = found_.slides() ? gemm_.k.back() : gemm_.rows.back();
    const auto is_simple = [&](ValueId bound) {
      const ValueId index = program_.values[bound].operands[0];
      return program_.is_plain(index) && !program_.values[index].varies.has(gemm_.columns.front()) &&
             step_of(index, along) >= 0;
    };
    if (!std::ranges::all_of(found_.bounds, is_simple)) return "its padding is reversed or irregular";

    gemm_.left.encoded = gemm_.left.value;
    gemm_.right.encoded = gemm_.right.value;
    gemm_.left.dtype = gemm_.right.dtype = program_.values[gemm_.value].dtype;
    if (const Value& filter = program_.values[gemm_.right.value]; program_.is_plain_load(gemm_.right.value))
      gemm_.right.in_place = {filter.slot, filter.operands[0]};
    return std::nullopt;
  }

 private:
  AxisSet parallel_axes_of(const GemmOperand& operand) const {
    return program_.values[operand.value].varies & program_.parallel;
  }

  Size step_of(ValueId index, AxisId axis) const {
    const ValueId factor = program_.factor(index, axis);
    return factor == kNoValue ? flow_.sizes().constant(0) : size_in(step_, factor, flow_.sizes());
  }

  bool sort_axes() {
    if (parallel_axes_of(gemm_.left).size() < parallel_axes_of(gemm_.right).size())
      std::swap(gemm_.left, gemm_.right);
    const AxisSet channels = parallel_axes_of(gemm_.right);
    for (const AxisId axis : program_.parallel)
      (channels.has(axis) ? gemm_.columns : gemm_.rows).push_back(axis);
    for (const AxisId axis : program_.values[gemm_.value].reduced) gemm_.k.push_back(axis);
    return channels.size() == 1 && !gemm_.rows.empty();
  }

  /// The left operand must be a load or `where(bounds, load, constant)`, which may then be widened.
  bool find_image() {
    const Value* value = &program_.values[gemm_.left.value];
    if (applies(*value, ScalarOp::Cast) && is_16_bit_float(program_.values[value->operands[0]].dtype))
      value = &program_.values[value->operands[0]];
    ValueId condition = kNoValue;
    if (applies(*value, ScalarOp::Where)) {
      condition = value->operands[0];
      found_.fill = value->operands[2];
      if (program_.values[found_.fill].kind != ValueKind::Constant || !add_bounds(condition)) return false;
      value = &program_.values[value->operands[1]];
    }
    if (value->kind != ValueKind::Load || value->operands[1] != condition) return false;
    found_.image = {value->slot, value->operands[0]};
    return program_.is_plain(found_.image.offset);
  }

  bool add_bounds(ValueId condition) {
    const Value& value = program_.values[condition];
    if (applies(value, ScalarOp::And)) return add_bounds(value.operands[0]) && add_bounds(value.operands[1]);
    found_.bounds.push_back(condition);
    return value.kind == ValueKind::Within;
  }

  /// Looks for the axis of K that goes through the image as the last row axis does, in shorter steps.
  void find_overlap() {
    const AxisId pixels = gemm_.rows.back();
    for (AxisId& axis : gemm_.k) {
      const std::optional<Size> stride =
          step_of(found_.image.offset, pixels).over(step_of(found_.image.offset, axis));
      if (!stride || !stride->is_constant()) continue;
      const auto moves_alike = [&](ValueId bound) {
        const ValueId index = program_.values[bound].operands[0];
        return step_of(index, pixels).is(step_of(index, axis) * *stride);
      };
      const Size taps = size_in(step_, program_.axes[axis].extent, flow_.sizes());
      if (!std::ranges::all_of(found_.bounds, moves_alike) || *stride < 1 || taps <= *stride ||
          taps > kMostSlidingTaps)
        continue;
      found_.taps = static_cast<int>(taps.specialize());
      found_.stride = static_cast<int>(stride->specialize());
      return std::swap(axis, gemm_.k.back());
    }
  }

  const Step& step_;
  const Dataflow& flow_;
  Program& program_;
  Gemm& gemm_;
  Depthwise& found_;
};

}  // namespace

std::optional<std::string_view> match_depthwise(Step& step, const Dataflow& flow) {
  return Matcher(step, flow).run();
}

}  // namespace tarry::fusion
