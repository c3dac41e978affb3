#include "kernels/cpu/launch/attention/visible_keys.h"

#include <cmath>
#include <memory>

#include "kernels/cpu/attention_tuning.h"
#include "kernels/cpu/loops/attention/mask_emitter.h"
#include "kernels/cpu/loops/attention/words.h"
#include "runtime/buffer_pool.h"

namespace tarry::cpu {

MaskCode::MaskCode(const std::vector<Stage>& stages)
    : code(compile(instruction_set(), mask_source(stages, instruction_set()))),
      lanes(instruction_set().lanes()),
      scan(code->function<Entry>("scan")),
      largest_query(code->function<Entry>("largest_query")),
      largest_key(code->function<Entry>("largest_key")),
      largest_value(code->function<Entry>("largest_value")) {}

VisibleKeyFinder::VisibleKeyFinder(const MaskCode& code, const Stage& first, const GemmBlocks& scores,
                                   std::int64_t masks, Workspace& workspace)
    : code_(code),
      mask_axes_(first.mask_axes),
      rows_differ_(first.mask_axes.meets(set_of(first.program.gemm.rows))),
      scores_(scores),
      bounds_place_(workspace.reserve(sizeof(Bounds))),
      scans_in_mask_((rows_differ_ ? scores.rows.blocks() : 1) * kSharedSumBounds) {
  if (rows_differ_ && masks == scores.batches) return;
  scans_ = host_pool().allocate(masks * scans_in_mask_ * std::int64_t{sizeof(SharedScan)});
  std::uninitialized_default_construct_n(reinterpret_cast<SharedScan*>(scans_->data), masks * scans_in_mask_);
}

void VisibleKeyFinder::forget(std::byte* memory) const {
  std::construct_at(reinterpret_cast<Bounds*>(memory + bounds_place_));
}

VisibleKeys VisibleKeyFinder::find(const Block& block, std::byte* memory) const {
  // If the mask itself hides nothing from the first row, the operands need not be read.
  const VisibleKeys all{{0, scores_.columns.size}};
  if (scan(block, 1, 0).keys.size() == all.keys.size()) return all;

  Bounds& bounds = *reinterpret_cast<Bounds*>(memory + bounds_place_);
  if (bounds.batch != block.batch) bounds = bounds_of(block);
  if (!bounds.values_are_finite) return all;

  const std::int64_t height = rows_differ_ ? scores_.rows[block.index].size() : 1;
  if (!scans_ || bounds.level >= kSharedSumBounds) return scan(block, height, bounds.sum);

  // Only a scan with the very same bound is used again, so the result does not depend on who was first.
  const std::int64_t place = block.first.matrix_along(mask_axes_, block.batch) * scans_in_mask_ +
                             (rows_differ_ ? block.index : 0) * kSharedSumBounds + bounds.level;
  SharedScan& shared = reinterpret_cast<SharedScan*>(scans_->data)[place];
  if (shared.is_ready.load(std::memory_order_acquire)) return shared.visible;
  const VisibleKeys visible = scan(block, height, bounds.sum);
  if (!shared.is_taken.exchange(true)) {
    shared.visible = visible;
    shared.is_ready.store(true, std::memory_order_release);
  }
  return visible;
}

VisibleKeyFinder::Bounds VisibleKeyFinder::bounds_of(const Block& block) const {
  const auto largest = [&](const StageCalls& calls, Entry* function) {
    float magnitude = 0;
    calls.on_matrix(function, block.batch, &magnitude);
    return magnitude;
  };
  // Doubling it leaves room for the sums' rounding.
  const float product = largest(block.first, code_.largest_query) * largest(block.first, code_.largest_key);
  const float needed = 2 * static_cast<float>(scores_.k.size) * product;
  Bounds bounds{block.batch, kLeastSumBound, 0, std::isfinite(largest(block.last, code_.largest_value))};
  for (; std::isfinite(bounds.sum) && !(needed <= bounds.sum); ++bounds.level) bounds.sum *= kSumBoundRatio;
  return bounds;
}

/// From the last key backwards, and then from the first up to there.
VisibleKeys VisibleKeyFinder::scan(const Block& block, std::int64_t height, float sum_bound) const {
  const std::int64_t lanes = code_.lanes;
  const std::int64_t keys = scores_.columns.size;
  const std::int64_t first_row = block.batch * scores_.rows.size + scores_.rows[block.index].from;
  MaskScan search{.sum_bound = sum_bound, .highest_hidden = VisibleKeys{}.highest_hidden};
  const auto first_visible = [&](std::int64_t start, std::int64_t step, std::int64_t limit) {
    search = {start, step, limit, sum_bound, search.highest_hidden};
    block.first.on_rows(code_.scan, {first_row, first_row + height}, [&](std::int64_t) { return &search; });
    return search.limit;
  };
  // One vector is always kept, so that there is something to sum.
  const std::int64_t last = first_visible((keys - 1) / lanes * lanes, -lanes, 0);
  const std::int64_t panel = scores_.columns.unit;
  const std::int64_t from = first_visible(0, lanes, last) / panel * panel;
  const Span visible{from, std::min(keys, last + lanes)};
  return visible.size() == keys ? VisibleKeys{visible} : VisibleKeys{visible, search.highest_hidden};
}

}  // namespace tarry::cpu
