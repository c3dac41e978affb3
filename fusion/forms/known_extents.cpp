#include "fusion/forms/known_extents.h"

#include "fusion/tuning.h"

namespace tarry::fusion {

bool is_worth_unrolling(Size extent, Size work) {
  return extent <= kLongestUnrolledExtent && work / extent >= kLeastUnrolledRepeats;
}

bool specialize_if_tiny(const std::vector<Size>& shape, DimSet dims, std::int64_t most_points,
                        const Dataflow& flow) {
  Size rest = flow.sizes().product(shape);
  Size points = flow.sizes().constant(1);
  for (const int dim : dims) {
    if (!is_worth_unrolling(shape[dim], rest)) return false;
    rest = rest / shape[dim];
    points = points * shape[dim];
  }
  if (points > most_points) return false;
  for (const int dim : dims) shape[dim].specialize();
  return true;
}

void specialize_block_extent(const FlowOp& op, const Dataflow& flow, const std::vector<OpForm>& forms) {
  const FlowOp& main = flow[flow.main_operand(op)];
  const int inner = forms[flow.main_operand(op)].inner_dim;
  const DimSet reduced = op.dims & main.moving_dims();
  if (op.kind == OpKind::Contract && reduced.size() > 1 &&
      specialize_if_tiny(main.shape, reduced, kMostUnrolledWindowPoints, flow))
    return;
  if (inner < 0 || !reduced.has(inner) || (op.kind != OpKind::Contract && reduced.size() == 1)) return;
  if (main.shape[inner] > kLargestSpecializedBlock) return;
  for (std::int64_t extent = kLargestSpecializedBlock; extent >= 16; extent /= 2) {
    if (main.shape[inner] != extent) continue;
    main.shape[inner].specialize();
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
