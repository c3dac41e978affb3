#include "fusion/forms/gemm_forms.h"

#include <ranges>

#include "fusion/forms/known_extents.h"
#include "fusion/tuning.h"

namespace tarry::fusion {
namespace {

constexpr std::int64_t kQuantsInBlock = 32;

/// Whether the matrices with these sides are so small that setting up a tile would cost more than their
/// product.
bool are_many_and_small(std::vector<Size> domain, DimSet sides, const Dataflow& flow) {
  for (const int dim : sides) {
    if (domain[dim] > kLongestSmallGemmSide) return false;
    domain[dim] = flow.sizes().constant(1);
  }
  return flow.sizes().product(domain) >= kLeastUnrolledRepeats;
}

/// The ops that make an operand of int8 quants with a scale for each block of them, if they do.
std::vector<OpId> decoding_of(OpId id, const Dataflow& flow) {
  const auto is_map = [&](OpId op, ScalarOp scalar) {
    return flow[op].kind == OpKind::Map && flow[op].scalar == scalar && !flow[op].output;
  };
  while (flow[id].kind == OpKind::View) id = flow[id].operands[0];
  if (!is_map(id, ScalarOp::Multiply)) return {};
  std::vector<OpId> ops{id};
  bool has_quants = false;
  for (const OpId factor : flow[id].operands) {
    if (!is_map(factor, ScalarOp::Cast)) continue;
    ops.push_back(factor);
    has_quants |= flow.operand(flow[factor], 0).dtype == DType::Int8;
  }
  const Size scales = min(flow.elements(flow.operand(flow[id], 0)), flow.elements(flow.operand(flow[id], 1)));
  return has_quants && flow.elements(flow[id]) == scales * kQuantsInBlock ? ops : std::vector<OpId>();
}

}  // namespace

bool is_gemm(const FlowOp& op, const Dataflow& flow, const Target& target) {
  const DimSet left = flow.operand(op, 0).moving_dims();
  const DimSet right = flow.operand(op, 1).moving_dims();
  const DimSet rows = left - right - op.dims;
  const DimSet columns = right - left - op.dims;
  if (!is_float(op.dtype) || !(left | right).meets(op.dims) || rows.empty() || columns.empty()) return false;
  const std::vector<Size> domain = flow.domain(op);
  const DimSet k = (left | right) & op.dims;
  const DimSet sides = rows | columns | k;
  if (specialize_if_tiny(domain, sides, kMostUnrolledGemmPoints, flow) ||
      are_many_and_small(domain, sides, flow))
    return false;
  // One operand alone may be a tiny matrix. A short prompt's attention is too little work to compile for.
  if (flow.sizes().product(domain) > target.costs.serial_work &&
      (specialize_if_tiny(domain, columns | k, kMostUnrolledGemmPoints, flow) ||
       specialize_if_tiny(domain, rows | k, kMostUnrolledGemmPoints, flow))) {
    return false;
  }
  const auto points = [&](DimSet dims) {
    Size count = flow.sizes().constant(1);
    for (const int dim : dims) count = count * domain[dim];
    return count;
  };
  // A batch has no weight that is packed once, and a few rows do not repay packing a large matrix.
  const Size fewest = min(points(rows), points(columns));
  if (!((left & right) - op.dims).empty() && points(sides) >= fewest * kLeastUnpackedMatrixElements &&
      fewest <= kLongestUnrolledExtent)
    return false;
  return target.costs.least_tiled_results == 0 || points(rows | columns) >= target.costs.least_tiled_results;
}

void mark_if_quantized(OpId id, const Dataflow& flow, std::vector<OpForm>& forms) {
  const FlowOp& op = flow[id];
  const DimSet left = flow.operand(op, 0).moving_dims();
  const DimSet right = flow.operand(op, 1).moving_dims();
  if (op.dtype != DType::Float32 || (left & right) != (op.dims & right) || (right - op.dims).empty() ||
      !right.meets(op.dims))
    return;
  const std::array decodings{decoding_of(op.operands[0], flow), decoding_of(op.operands[1], flow)};
  if (decodings[1].empty()) return;
  forms[id].form = Form::Gemm;
  forms[id].is_quantized = true;
  for (const OpId each : decodings | std::views::join) forms[each].is_quantized = true;
}

}  // namespace tarry::fusion
