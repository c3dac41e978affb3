#include "fusion/forms/known_extents.h"

#include "fusion/tuning.h"

namespace tarry::fusion {

bool is_worth_unrolling(Size extent, Size work) {
  return extent <= kLongestUnrolledExtent && work / extent >= kLeastUnrolledRepeats;
}

bool is_tiny(const std::vector<Size>& shape, DimSet dims, std::int64_t most_points, const Dataflow& flow) {
  Size repeats = flow.sizes().product(shape);
  Size points = flow.sizes().constant(1);
  for (const int dim : dims) {
    if (!is_worth_unrolling(shape[dim], repeats)) return false;
    repeats = repeats / shape[dim];
    points = points * shape[dim];
  }
  return points <= most_points;
}

bool specialize_if_tiny(const std::vector<Size>& shape, DimSet dims, std::int64_t most_points,
                        const Dataflow& flow) {
  if (!is_tiny(shape, dims, most_points, flow)) return false;
  for (const int dim : dims) shape[dim].specialize();
  return true;
}

void specialize_block_extent(const FlowOp& op, const Dataflow& flow, const std::vector<OpForm>& forms) {
  const FlowOp& main = flow[flow.main_operand(op)];
  const int inner = forms[flow.main_operand(op)].inner_dim;
  const DimSet reduced = op.dims & main.moving_dims();
  const bool is_window = op.kind == OpKind::Contract && reduced.size() > 1;
  if (is_window && specialize_if_tiny(main.shape, reduced, kMostUnrolledWindowPoints, flow)) return;

  // The rows of a plain reduction, such as a softmax's, change length too often to be compiled in.
  const bool is_plain_reduction = op.kind != OpKind::Contract && reduced.size() == 1;
  const bool reduces_contiguous_dim = inner >= 0 && reduced.has(inner);
  if (is_plain_reduction || !reduces_contiguous_dim || main.shape[inner] > kLargestSpecializedBlock) return;
  for (std::int64_t extent = kLargestSpecializedBlock; extent >= kSmallestSpecializedBlock; extent /= 2) {
    if (main.shape[inner] != extent) continue;
    main.shape[inner].specialize();
    // A block may come in two halves, as 4-bit quants do in the low and the high nibbles.
    for (const int dim : reduced) {
      if (main.shape[dim] == 2) main.shape[dim].specialize();
    }
  }
}

void specialize_stacked_extent(const FlowOp& update, int pieces, const Dataflow& flow) {
  for (const int dim : update.moving_dims() - flow.operand(update, 1).moving_dims()) {
    if (update.shape[dim] == pieces && flow.elements(update) >= kLeastSpecializedStackElements)
      update.shape[dim].specialize();
  }
}

}  // namespace tarry::fusion
