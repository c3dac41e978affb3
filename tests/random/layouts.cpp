#include "tests/random/layouts.h"

#include <algorithm>

#include "streams/storage.h"
#include "tests/support/fences.h"
#include "tests/support/oracle.h"
#include "tests/support/samples.h"

namespace tarry::testing {
namespace {

/// A tensor like `like`, over the memory of `flat`. The offset is in elements.
Tensor over(const Tensor& flat, const Tensor& like, std::int64_t offset, const Shape& strides) {
  return from_storage({storage_of(flat, CallSite()).buffer, offset * size_of(like.dtype()), strides},
                      like.shape(), like.dtype(), like.device(), CallSite());
}

}  // namespace

Tensor strided(const Tensor& dense, int seed) {
  if (dense.size() == 0) return dense;
  Dice dice(seed);
  const Shape& shape = dense.shape();
  Shape order;
  for (int dim = 0; dim < shape.rank(); ++dim)
    order.insert(dice.one_in(2) ? 0 : static_cast<int>(dice.below(dim + 1)), dim);
  Shape strides = shape;
  std::int64_t offset = dice.pick({0, 0, 1, 5});
  std::int64_t step = dice.pick({1, 1, 1, 2, 5});
  std::int64_t last = offset;
  for (const std::int64_t axis : order) {
    const auto dim = static_cast<int>(axis);
    strides[dim] = dice.one_in(5) ? 0 : dice.one_in(5) ? -step : step;
    if (strides[dim] == 0) continue;
    if (strides[dim] < 0) offset += (shape[dim] - 1) * step;
    last += (shape[dim] - 1) * step;
    step = step * shape[dim] + (dice.one_in(4) ? 3 : 0);
  }

  std::vector<std::uint64_t> memory(last + 1, 1);
  for (std::int64_t position = 0; const std::uint64_t bits : bits_of(dense)) {
    std::int64_t place = offset;
    std::int64_t rest = position++;
    for (int dim = shape.rank(); dim-- > 0; rest /= shape[dim]) place += rest % shape[dim] * strides[dim];
    memory[place] = bits;
  }
  const Tensor flat = from_bits(memory, {last + 1}, dense.dtype());
  return over(dice.one_in(3) ? fenced(flat, dice.one_in(2)) : flat, dense, offset, strides);
}

Tensor zeros_laid_out_as(const Tensor& x) {
  if (x.size() == 0) return x;
  const Storage& storage = storage_of(x, CallSite());
  const std::int64_t offset = storage.offset / size_of(x.dtype());
  std::int64_t last = offset;
  for (int dim = 0; dim < x.ndim(); ++dim)
    last += (x.shape()[dim] - 1) * std::max<std::int64_t>(storage.strides[dim], 0);
  const std::vector<std::uint64_t> zeros(last + 1);
  return over(from_bits(zeros, {last + 1}, x.dtype()), x, offset, storage.strides);
}

}  // namespace tarry::testing
