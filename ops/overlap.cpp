#include "ops/overlap.h"

#include "graph/rounding.h"
#include "ops/composing.h"
#include "ops/tuning.h"

namespace tarry {
namespace {

/// Zeros of `size` along `dim`, with `x` there at every `step` from `start`.
Tensor shifted(const Tensor& x, int dim, std::int64_t size, std::int64_t start, std::int64_t step = 1) {
  Shape shape = x.shape();
  const std::int64_t count = std::exchange(shape[dim], size);
  return count == size ? x : primitive::surround(x, Selection::along(shape, dim, start, count, step), false);
}

Tensor sum_of(std::int64_t count, const auto& term) {
  Tensor total = term(0);
  for (std::int64_t place = 1; place < count; ++place) total = total + term(place);
  return total;
}

/// For narrow windows: the sum of one shifted copy for each position in the window.
Tensor add_short(const Tensor& windows, int dim, const Overlap& overlap) {
  const std::vector<Tensor> layers = unstack(windows, dim + 1);
  return sum_of(std::ssize(layers), [&](std::int64_t place) {
    return shifted(layers[place], dim, overlap.length, overlap.start + place * overlap.inner_step,
                   overlap.outer_step);
  });
}

/// Adds each `kMergedWindows` neighbours into one window. It is a little wider, but the step is that many
/// times longer, so far fewer windows overlap.
Tensor merge_neighbours(const Tensor& windows, int dim, std::int64_t step) {
  const std::int64_t count = windows.shape()[dim];
  const std::int64_t together = std::min(kMergedWindows, count);
  const std::int64_t width = windows.shape()[dim + 1] + (together - 1) * step;
  return sum_of(together, [&](std::int64_t place) {
    const Tensor some = range_of(windows, dim, place, divide_up(count - place, together), together);
    return shifted(shifted(some, dim, divide_up(count, together), 0), dim + 1, width, place * step);
  });
}

/// Cuts each window into pieces of one step. The windows' i-th pieces do not overlap, so the result is the
/// sum of one shifted copy for each i.
Tensor add_in_pieces(const Tensor& windows, int dim, std::int64_t step) {
  const std::int64_t width = windows.shape()[dim + 1];
  const std::int64_t pieces = divide_up(width, step);
  const Tensor rows = sum_of(pieces, [&](std::int64_t piece) {
    const Tensor some = range_of(windows, dim + 1, piece * step, std::min(step, width - piece * step));
    return shifted(shifted(some, dim + 1, step, 0), dim, windows.shape()[dim] + pieces - 1, piece);
  });
  return flatten(rows, dim, dim + 1);
}

Tensor add_wide(const Tensor& given, int dim, const Overlap& overlap) {
  const std::int64_t width = (given.shape()[dim + 1] - 1) * overlap.inner_step + 1;
  const std::int64_t covered = (given.shape()[dim] - 1) * overlap.outer_step + width;
  Tensor windows = shifted(given, dim + 1, width, 0, overlap.inner_step);
  std::int64_t step = overlap.outer_step;
  for (; windows.shape()[dim] > 1 && divide_up(windows.shape()[dim + 1], step) > kMostShifts;
       step *= kMergedWindows)
    windows = merge_neighbours(windows, dim, step);
  const Tensor total =
      windows.shape()[dim] == 1 ? drop_dims(windows, DimSet::of(dim)) : add_in_pieces(windows, dim, step);
  // Merging and cutting leave zeros past the last window.
  return shifted(range_of(total, dim, 0, covered), dim, overlap.length, overlap.start);
}

}  // namespace

Tensor overlap_add(const Tensor& windows, int dim, const Overlap& overlap) {
  if (windows.size() == 0) {
    Shape shape = windows.shape();
    shape.erase(dim + 1);
    shape[dim] = overlap.length;
    return with_gradient(zeros(shape, windows.dtype(), windows.device()), {&windows},
                         [shape = windows.shape()](const Flow& flow) {
                           return zeros(shape, flow.grad.dtype(), flow.grad.device());
                         });
  }
  const Tensor wide = is_16_bit_float(windows.dtype()) ? widen(windows) : windows;
  const bool is_short = windows.shape()[dim + 1] <= kMostShifts;
  return primitive::cast(is_short ? add_short(wide, dim, overlap) : add_wide(wide, dim, overlap),
                         windows.dtype());
}

}  // namespace tarry
