#include "fusion/gemm/quantized_pattern.h"

#include <algorithm>
#include <span>
#include <utility>

#include "fusion/gemm/byte_function.h"
#include "fusion/gemm/gemm_axes.h"
#include "fusion/lowering/value_builder.h"
#include "fusion/tuning.h"
#include "tarry/block_format.h"

namespace tarry::fusion {
namespace {

using detail::BlockLayout;
using detail::Packing;
using AxisList = std::span<const AxisId>;
using WhyNot = std::optional<std::string_view>;

/// An operand that is `quant * scale`.
struct Decoding {
  ByteFunction quant;
  ValueId scale;  ///< A plain load.
};

/// What the scale multiplies, for quant number `part` of a byte.
int centred_quant(const BlockLayout& format, std::uint8_t byte, int part) {
  switch (format.packing) {
    case Packing::SignedBytes: return static_cast<std::int8_t>(byte) - format.zero_point;
    case Packing::SplitNibbles: return ((byte >> (4 * part)) & 15) - format.zero_point;
  }
  return 0;
}

bool unpacks_as(ByteFunction& quant, const BlockLayout& format) {
  if ((quant.axis() != kNoAxis) != (format.quants_per_byte() > 1)) return false;
  for (int part = 0; part < format.quants_per_byte(); ++part) {
    for (int byte = 0; byte < 256; ++byte) {
      if (quant(byte, part) != centred_quant(format, byte, part)) return false;
    }
  }
  return true;
}

class Matcher {
 public:
  Matcher(Step& step, const Dataflow& flow)
      : step_(step), program_(step.program), gemm_(step.program.gemm), flow_(flow) {}

  /// Tries the second operand as the weights, and then the first. The first reason is the one to report.
  WhyNot run() {
    WhyNot first_reason;
    for (int attempt = 0; attempt < 2; ++attempt, std::swap(gemm_.left, gemm_.right)) {
      std::optional<Decoding> weights = decoding_of(gemm_.right.value);
      if (!weights) continue;
      const Gemm unmatched = gemm_;
      const WhyNot reason = match(*weights);
      if (!reason) return std::nullopt;
      gemm_ = unmatched;
      if (!first_reason) first_reason = reason;
    }
    return first_reason.value_or(
        "its kernel does not compute a weight from one stored byte and one stored scale");
  }

 private:
  WhyNot match(Decoding& weights) {
    sort_gemm_axes(step_.program);
    if (!gemm_.batch.empty()) return "each matrix of a batch has weights of its own";
    order_k_by_blocks(weights);
    if (const WhyNot reason = match_operand(weights, gemm_.columns, gemm_.right)) return reason;
    match_left();
    return why_not_quicker();
  }

  WhyNot why_not_quicker() const {
    if (points(gemm_.columns) < kLeastQuantizedColumns) return "too few columns to fill a microkernel";
    const bool sums_integers = gemm_.left.is_quantized();
    const Size rows = points(gemm_.rows);
    if (!sums_integers && rows > kMostQuantizedFloatRows)
      return "with so many rows of floats, decoding the weights into tiles is quicker";

    // The weights are packed for the microkernels. Few products repay that unless the copy is kept.
    const FlowOp& quants = flow_[step_.buffers[gemm_.right.in_place->buffer]];
    const bool is_temporary = quants.kind != OpKind::Input && !quants.output;
    if ((is_temporary || quants.shared_bytes) && !(sums_integers && rows >= kLeastRowsToRepack)) {
      return is_temporary ? "its quants are a temporary, and would be packed for one use"
                          : "its quants are in shared memory, and would be packed again at each launch";
    }
    return std::nullopt;
  }

  /// The dot instructions take the left operand as signed bytes. Any other is multiplied as floats.
  void match_left() {
    std::optional<Decoding> decoding = decoding_of(gemm_.left.value);
    GemmOperand left = gemm_.left;
    if (decoding && !match_operand(*decoding, gemm_.rows, left) &&
        left.format->packing == Packing::SignedBytes && left.format->zero_point == 0) {
      gemm_.left = std::move(left);
    }
  }

  std::optional<Decoding> decoding_of(ValueId operand) const {
    const Value& product = program_.values[operand];
    if (product.kind != ValueKind::Apply || product.op != ScalarOp::Multiply) return std::nullopt;
    for (const int place : {0, 1}) {
      ValueId scale = product.operands[1 - place];
      const Value& factor = program_.values[scale];
      if (factor.kind == ValueKind::Apply && factor.op == ScalarOp::Cast) scale = factor.operands[0];
      const DType dtype = program_.values[scale].dtype;
      if (!program_.is_plain_load(scale) || !is_float(dtype) || dtype == DType::Float64) continue;
      if (auto quant = ByteFunction::of(step_, product.operands[place], flow_))
        return Decoding{std::move(*quant), scale};
    }
    return std::nullopt;
  }

  /// First the axes that the scale varies along, then the one that picks a part of a byte, and last those
  /// that go from byte to byte. That is the order of a block's values.
  void order_k_by_blocks(const Decoding& weights) {
    const AxisSet blocks = program_.values[weights.scale].varies & program_.values[gemm_.value].reduced;
    const auto rank = [&](AxisId axis) {
      return std::pair(blocks.has(axis) ? 0 : axis == weights.quant.axis() ? 1 : 2, axis);
    };
    std::ranges::sort(gemm_.k, {}, rank);
    gemm_.block_axes = blocks.size();
  }

  /// `lines` are the operand's rows or columns.
  WhyNot match_operand(Decoding& decoding, AxisList lines, GemmOperand& operand) const {
    const AxisList blocks = gemm_.axes_over_blocks();
    const AxisList in_block = gemm_.axes_in_block();
    const Value& quants = program_.values[decoding.quant.load()];
    const Value& scales = program_.values[decoding.scale];

    const BlockLayout* format = nullptr;
    WhyNot reason = "no block format unpacks its bytes that way";
    for (const BlockLayout& row : detail::kBlockLayouts) {
      if (!unpacks_as(decoding.quant, row)) continue;
      reason = "its blocks are not as long as the format's";
      if (points(in_block) == row.values) format = &row;
    }
    if (format == nullptr) return reason;
    if (std::ranges::any_of(in_block, [&](AxisId axis) { return scales.varies.has(axis); }))
      return "its scale changes within a block";

    AxisList bytes = in_block;
    if (const AxisId part = decoding.quant.axis(); part != kNoAxis) {
      if (in_block.front() != part || quants.varies.has(part) || extent(part) != format->quants_per_byte())
        return "the parts of a byte are not in one block";
      bytes = bytes.subspan(1);
    }
    if (!has_one_stride(quants, bytes) || stride(quants, bytes.back()) != 1)
      return "a block's bytes are not contiguous";
    for (const Value* load : {&quants, &scales}) {
      if (!has_one_stride(*load, blocks) || !has_one_stride(*load, lines))
        return "its blocks are not evenly spaced in memory";
    }

    operand = {.value = operand.value,
               .encoding = GemmOperand::Encoding::Quantized,
               .encoded = decoding.quant.load(),
               .dtype = quants.dtype,
               .in_place = Location{quants.slot, quants.operands[0]},
               .format = format,
               .scales = {scales.slot, scales.operands[0]}};
    return std::nullopt;
  }

  /// Whether a load moves along these axes as it would along one.
  bool has_one_stride(const Value& load, AxisList axes) const {
    const auto leaves_gap = [&](AxisId outer, AxisId inner) {
      return stride(load, outer) != stride(load, inner) * extent(inner);
    };
    return std::ranges::adjacent_find(axes, leaves_gap) == axes.end();
  }

  Size stride(const Value& load, AxisId axis) const {
    const ValueId factor = program_.factor(load.operands[0], axis);
    return factor == kNoValue ? flow_.sizes().constant(0) : size_in(step_, factor, flow_.sizes());
  }

  Size extent(AxisId axis) const { return size_in(step_, program_.axes[axis].extent, flow_.sizes()); }

  Size points(AxisList axes) const { return points_of(step_, axes, flow_); }

  Step& step_;
  const Program& program_;
  Gemm& gemm_;
  const Dataflow& flow_;
};

}  // namespace

std::optional<std::string_view> match_quantized_gemm(Step& step, const Dataflow& flow) {
  return Matcher(step, flow).run();
}

}  // namespace tarry::fusion
