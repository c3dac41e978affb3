#include "fusion/forms/gemm_forms.h"

#include <optional>

#include "fusion/forms/known_extents.h"
#include "fusion/tuning.h"

namespace tarry::fusion {
namespace {

struct NotGemm {
  std::string_view reason;  ///< Empty if nobody would expect a GEMM, as for a dot product.
  DimSet unrolled{};        ///< The tiny dimensions that its loops should know instead.
};

/// Whether the matrices with these sides are so small that setting up a tile would cost more than their
/// product.
bool are_many_and_small(std::vector<Size> domain, DimSet sides, const Dataflow& flow) {
  for (const int dim : sides) {
    if (domain[dim] > kLongestSmallGemmSide) return false;
    domain[dim] = flow.sizes().constant(1);
  }
  return flow.sizes().product(domain) >= kLeastUnrolledRepeats;
}

/// Tiles pay only if each operand is reused along a dimension of the other. This compares sizes, which leaves
/// guards, and specialises none.
std::optional<NotGemm> why_not_gemm(const FlowOp& op, const Dataflow& flow, const Target& target) {
  const DimSet left = flow.operand(op, 0).moving_dims();
  const DimSet right = flow.operand(op, 1).moving_dims();
  const DimSet rows = left - right - op.dims;
  const DimSet columns = right - left - op.dims;
  const DimSet batch = (left & right) - op.dims;
  const DimSet k = (left | right) & op.dims;
  if (k.empty() || (rows.empty() && columns.empty())) return NotGemm{};
  if (!is_float(op.dtype) && size_of(op.dtype) > 4)
    return NotGemm{"there are no microkernels for 64-bit integers"};
  if (rows.empty() || columns.empty()) {
    return NotGemm{batch.empty() ? "a matrix-vector product uses each element of the matrix once"
                                 : "it is a batch of matrix-vector products, as a depthwise convolution is"};
  }

  const std::vector<Size> domain = flow.domain(op);
  const DimSet sides = rows | columns | k;
  if (is_tiny(domain, sides, kMostUnrolledGemmPoints, flow))
    return NotGemm{"its matrices are tiny, and are unrolled", sides};
  if (are_many_and_small(domain, sides, flow)) return NotGemm{"its matrices are many and small"};
  // Unrolling compiles a kernel for each shape, which small work such as a short prompt's attention does not
  // repay.
  if (flow.sizes().product(domain) > target.costs.serial_work) {
    for (const DimSet operand : {columns | k, rows | k}) {
      if (is_tiny(domain, operand, kMostUnrolledGemmPoints, flow))
        return NotGemm{"one of its matrices is tiny, and is unrolled", operand};
    }
  }

  const auto points = [&](DimSet dims) {
    Size count = flow.sizes().constant(1);
    for (const int dim : dims) count = count * domain[dim];
    return count;
  };
  // A batch has no weight that is packed once for all launches.
  const Size fewest = min(points(rows), points(columns));
  if (!batch.empty() && points(sides) >= fewest * kLeastUnpackedMatrixElements &&
      fewest <= kLongestUnrolledExtent)
    return NotGemm{"so few rows do not repay packing each large matrix of the batch"};
  if (target.costs.least_tiled_results > 0 && points(rows | columns) < target.costs.least_tiled_results)
    return NotGemm{"its result would leave a tile mostly empty"};
  return std::nullopt;
}

/// If an operand looks like integers times a scale for each block of them: the maps that make floats of
/// those.
std::vector<OpId> decoding_of(OpId id, const Dataflow& flow) {
  const auto is_map = [&](OpId op, ScalarOp scalar) {
    return flow[op].kind == OpKind::Map && flow[op].scalar == scalar && !flow[op].output;
  };
  while (is_view(flow[id].kind)) id = flow[id].operands[0];
  if (!is_map(id, ScalarOp::Multiply) || flow[id].dtype != DType::Float32) return {};

  for (const int place : {0, 1}) {
    std::vector<OpId> maps{id};
    OpId quants = flow[id].operands[place];
    const OpId scales = flow[id].operands[1 - place];
    if (is_map(quants, ScalarOp::Subtract) || is_map(quants, ScalarOp::Add)) {  // A zero point, as a float.
      maps.push_back(quants);
      quants = flow[quants].operands[0];
    }
    if (!is_map(quants, ScalarOp::Cast) || !is_integer(flow.operand(flow[quants], 0).dtype)) continue;
    const Size block = flow.elements(flow[id]) / flow.elements(flow[scales]);
    if (flow[scales].kind == OpKind::Constant || block <= 1 || block > kLongestCandidateBlock) continue;
    maps.push_back(quants);
    if (is_map(scales, ScalarOp::Cast)) maps.push_back(scales);
    return maps;
  }
  return {};
}

/// The maps that decode a contraction's operands. It is a candidate if there are any.
std::vector<OpId> decodings_of(const FlowOp& op, const Dataflow& flow) {
  std::vector<OpId> maps;
  for (const OpId operand : op.operands) {
    if (op.dtype != DType::Float32 || !flow[operand].moving_dims().meets(op.dims)) continue;
    const std::vector<OpId> own = decoding_of(operand, flow);
    maps.insert(maps.end(), own.begin(), own.end());
  }
  return maps;
}

}  // namespace

void choose_contraction_form(OpId id, const Dataflow& flow, std::vector<OpForm>& forms, const Target& target,
                             const RefusedCandidates& refused) {
  const FlowOp& op = flow[id];
  OpForm& form = forms[id];
  form.form = Form::Gemm;
  if (const auto refusal = refused.find(id); refusal != refused.end()) {
    form.refusals.push_back({Strategy::QuantizedGemm, refusal->second});
  } else if (target.can.quantized_gemm) {
    for (const OpId map : decodings_of(op, flow)) form.is_quantized = forms[map].is_quantized = true;
    if (form.is_quantized) return;
  }

  if (const std::optional<NotGemm> refusal = why_not_gemm(op, flow, target)) {
    form.form = Form::Reduction;
    if (!refusal->reason.empty()) form.refusals.push_back({Strategy::Gemm, refusal->reason});
    for (const int dim : refusal->unrolled) flow.domain(op)[dim].specialize();
  }
}

}  // namespace tarry::fusion
