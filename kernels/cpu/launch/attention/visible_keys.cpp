#include "kernels/cpu/launch/attention/visible_keys.h"

#include <cmath>
#include <memory>

#include "kernels/cpu/attention_tuning.h"
#include "kernels/cpu/loops/attention/words.h"

namespace tarry::cpu {

MaskCode::MaskCode(const Code& code)
    : scan(code.function<Entry>("scan")),
      largest_query(code.function<Entry>("largest_query")),
      largest_key(code.function<Entry>("largest_key")),
      largest_value(code.function<Entry>("largest_value")) {}

VisibleKeyFinder::VisibleKeyFinder(const MaskCode& code, const Stage& first, const GemmBlocks& scores,
                                   int lanes, Workspace& workspace)
    : code_(code),
      mask_axes_(first.mask_axes),
      rows_differ_(first.mask_axes.meets(set_of(first.program.gemm.rows))),
      scores_(scores),
      lanes_(lanes),
      bounds_place_(workspace.reserve(sizeof(Bounds))),
      scans_place_(workspace.reserve(scores.rows.blocks() * std::int64_t{sizeof(Scan)})) {}

void VisibleKeyFinder::forget(std::byte* memory) const {
  std::construct_at(reinterpret_cast<Bounds*>(memory + bounds_place_));
  std::uninitialized_default_construct_n(reinterpret_cast<Scan*>(memory + scans_place_),
                                         scores_.rows.blocks());
}

VisibleKeys VisibleKeyFinder::find(const Block& block, std::byte* memory) const {
  // If the mask itself hides nothing from the first row, the operands need not be read.
  const VisibleKeys all{{0, scores_.columns.size}};
  if (scan(block, 1, 0).keys.size() == all.keys.size()) return all;

  Bounds& bounds = *reinterpret_cast<Bounds*>(memory + bounds_place_);
  if (bounds.batch != block.batch) bounds = bounds_of(block);
  if (!bounds.values_are_finite) return all;

  // Only a scan with the very same bound is used again, so the result does not depend on which thread runs.
  Scan& last = reinterpret_cast<Scan*>(memory + scans_place_)[block.index];
  const std::int64_t mask = block.first.matrix_along(mask_axes_, block.batch);
  const std::int64_t height = rows_differ_ ? scores_.rows[block.index].size() : 1;
  if (last.mask != mask || last.sum_bound != bounds.sum)
    last = {mask, bounds.sum, scan(block, height, bounds.sum)};
  return last.visible;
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
  float sum = std::isfinite(needed) ? kLeastSumBound : std::numeric_limits<float>::infinity();
  while (sum < needed) sum *= kSumBoundRatio;
  return {block.batch, sum, std::isfinite(largest(block.last, code_.largest_value))};
}

/// From the last key backwards, and then from the first up to there.
VisibleKeys VisibleKeyFinder::scan(const Block& block, std::int64_t height, float sum_bound) const {
  const std::int64_t keys = scores_.columns.size;
  const std::int64_t first_row = block.batch * scores_.rows.size + scores_.rows[block.index].from;
  MaskScan search{.sum_bound = sum_bound, .highest_hidden = VisibleKeys{}.highest_hidden};
  const auto first_visible = [&](std::int64_t start, std::int64_t step, std::int64_t limit) {
    search = {start, step, limit, sum_bound, search.highest_hidden};
    block.first.on_rows(code_.scan, {first_row, first_row + height}, [&](std::int64_t) { return &search; });
    return search.limit;
  };
  // One vector is always kept, so that there is something to sum.
  const std::int64_t last = first_visible((keys - 1) / lanes_ * lanes_, -lanes_, 0);
  const std::int64_t panel = scores_.columns.unit;
  const std::int64_t from = first_visible(0, lanes_, last) / panel * panel;
  const Span visible{from, std::min(keys, last + lanes_)};
  return visible.size() == keys ? VisibleKeys{visible} : VisibleKeys{visible, search.highest_hidden};
}

}  // namespace tarry::cpu
