// The ops of tarry/shaping.h that give one view of one tensor.

#include "tarry/shaping.h"

#include "ops/composing.h"
#include "ops/overlap.h"

namespace tarry {
namespace {

Shape permutation(const Shape& order, const Shape& shape) {
  if (order.rank() != shape.rank())
    reject(ErrorKind::Value, "{} is no order of the axes of shape {}", order, shape);
  return dim_list(order, shape);
}

}  // namespace

Tensor reshape(const Tensor& x, const Shape& shape, CallSite site) {
  const Call call(site, "reshape", x);
  Shape sizes = shape;
  std::int64_t* const unknown = std::ranges::find(sizes, -1);
  if (unknown != sizes.end()) *unknown = 1;
  const auto refuse = [&] { reject(ErrorKind::Value, "shape {} cannot become {}", x.shape(), shape); };
  if (std::ranges::any_of(sizes, [](std::int64_t size) { return size < 0; })) refuse();
  check_shape(sizes);
  if (unknown != sizes.end()) {
    if (sizes.elements() == 0) refuse();
    *unknown = x.size() / sizes.elements();
  }
  if (sizes.elements() != x.size()) refuse();
  return primitive::reshape(x, sizes);
}

Tensor flatten(const Tensor& x, int start, int end, CallSite site) {
  const Call call(site, "flatten", x);
  if (x.ndim() == 0) return flatten(add_dims(x, 1, 0), start, end);
  const int first = dim_of(start, x.shape());
  const int last = dim_of(end, x.shape());
  if (first > last)
    reject(ErrorKind::Value, "axis {} comes after axis {} in shape {}", start, end, x.shape());
  if (first == last) return unchanged(x);
  Shape shape = x.shape();
  for (int dim = last; dim > first; --dim) {
    shape[first] *= shape[dim];
    shape.erase(dim);
  }
  return primitive::reshape(x, shape);
}

Tensor squeeze(const Tensor& x, const Axes& axes, CallSite site) {
  const Call call(site, "squeeze", x);
  DimSet dims;
  for (const int dim : dim_set(axes, x.shape())) {
    if (x.shape()[dim] == 1) {
      dims.add(dim);
    } else if (axes.list()) {
      reject(ErrorKind::Value, "axis {} of shape {} does not have size 1", dim, x.shape());
    }
  }
  return drop_dims(x, dims);
}

Tensor expand_dims(const Tensor& x, const Axes& axes, CallSite site) {
  const Call call(site, "expand_dims", x);
  const Shape places = axes.list().value_or(Shape{0});
  const DimSet added = dim_set(places, x.shape(), places.rank());
  Shape dims;
  for (int kept = 0; dims.rank() < x.ndim() + added.size();)
    dims.push_back(added.has(dims.rank()) ? kNewDim : kept++);
  return arrange(x, dims);
}

Shape broadcast_shapes(const Shape& a, const Shape& b, CallSite site) {
  const Call call(site, "broadcast_shapes");
  check_shape(a);
  check_shape(b);
  Shape shape = a;
  primitive::broadcast_into(shape, b);
  return shape;
}

Tensor broadcast_to(const Tensor& x, const Shape& shape, CallSite site) {
  const Call call(site, "broadcast_to", x);
  require_broadcasts_to(x.shape(), shape);
  Selection selection(x.shape());
  for (int dim = x.ndim() - shape.rank(); const std::int64_t size : shape) {
    dim >= 0 && x.shape()[dim] == size ? selection.keep(dim) : selection.broadcast(size);
    ++dim;
  }
  return primitive::view(x, selection);
}

Tensor broadcast_like(const Tensor& x, const Tensor& other, CallSite site) {
  const Call call(site, "broadcast_like", x, other);
  return broadcast_to(x, broadcast_shapes(x.shape(), other.shape()));
}

std::vector<Tensor> broadcast_arrays(List<Tensor> tensors, CallSite site) {
  const Call call(site, "broadcast_arrays", tensors);
  Shape shape;
  for (const Tensor& x : tensors) primitive::broadcast_into(shape, x.shape());
  std::vector<Tensor> results;
  for (const Tensor& x : tensors) results.push_back(broadcast_to(x, shape));
  return results;
}

Tensor permute_dims(const Tensor& x, const Shape& order, CallSite site) {
  const Call call(site, "permute_dims", x);
  return arrange(x, permutation(order, x.shape()));
}

Tensor permute_inverse(const Tensor& x, const Shape& order, CallSite site) {
  const Call call(site, "permute_inverse", x);
  return moveaxis(x, Axes(), permutation(order, x.shape()));
}

Tensor swap_axes(const Tensor& x, int a, int b, CallSite site) {
  const Call call(site, "swap_axes", x);
  Selection swapped(x.shape());
  const int first = dim_of(a, swapped.source);
  const int second = dim_of(b, swapped.source);
  for (int dim = 0; dim < swapped.source.rank(); ++dim)
    swapped.keep(dim == first ? second : dim == second ? first : dim);
  return primitive::view(x, swapped);
}

Tensor moveaxis(const Tensor& x, const Axes& source, const Axes& destination, CallSite site) {
  const Call call(site, "moveaxis", x);
  const Shape from = dim_list(source, x.shape());
  const Shape to = dim_list(destination, x.shape());
  if (from.rank() != to.rank()) reject(ErrorKind::Value, "axes {} cannot move to {}", from, to);
  Shape dims = Shape::filled(x.ndim(), kNewDim);
  for (int moved = 0; moved < from.rank(); ++moved) dims[static_cast<int>(to[moved])] = from[moved];
  for (const int dim : DimSet::below(x.ndim()) - dim_set(from, x.shape()))
    *std::ranges::find(dims, kNewDim) = dim;
  return arrange(x, dims);
}

Tensor matrix_transpose(const Tensor& x, CallSite site) {
  const Call call(site, "matrix_transpose", x);
  require_min_rank(x, 2);
  const int rows = x.ndim() - 2;
  return primitive::view(x, Selection(x.shape()).keep(0, rows).keep(rows + 1).keep(rows));
}

Tensor reverse_axes(const Tensor& x, CallSite site) {
  const Call call(site, "reverse_axes", x);
  Shape dims = dim_list({}, x.shape());
  std::ranges::reverse(dims);
  return arrange(x, dims);
}

Tensor flip(const Tensor& x, const Axes& axes, CallSite site) {
  const Call call(site, "flip", x);
  const DimSet dims = dim_set(axes, x.shape());
  Selection selection(x.shape());
  for (int dim = 0; dim < x.ndim(); ++dim) dims.has(dim) ? selection.flip(dim) : selection.keep(dim);
  return primitive::view(x, selection);
}

Tensor fliplr(const Tensor& x, CallSite site) { return flip(x, 1, site.named("fliplr")); }
Tensor flipud(const Tensor& x, CallSite site) { return flip(x, 0, site.named("flipud")); }

Tensor diagonal(const Tensor& x, std::int64_t offset, int axis1, int axis2, CallSite site) {
  const Call call(site, "diagonal", x);
  require_min_rank(x, 2);
  const Tensor matrices = moveaxis(x, {axis1, axis2}, {-2, -1});
  const std::int64_t rows = matrices.shape(-2);
  const std::int64_t columns = matrices.shape(-1);
  offset = std::clamp(offset, -rows, columns);
  const std::int64_t count =
      offset >= 0 ? std::min(rows, columns - offset) : std::min(rows + offset, columns);
  return range_of(flatten(matrices, -2, -1), x.ndim() - 2, offset >= 0 ? offset : -offset * columns, count,
                  columns + 1);
}

Tensor unfold(const Tensor& x, int axis, std::int64_t size, std::int64_t step, CallSite site) {
  const Call call(site, "unfold", x);
  const int dim = dim_of(axis, x.shape());
  require_at_least(size, 1, "the size");
  require_at_least(step, 1, "the step");
  const std::int64_t length = x.shape()[dim];
  if (size > length)
    reject(ErrorKind::Value, "a window of {} does not fit axis {} of shape {}", size, axis, x.shape());
  Selection windows(x.shape());
  windows.keep(0, dim)
      .range(dim, 0, (length - size) / step + 1, step)
      .range(dim, 0, size)
      .keep(dim + 1, x.ndim());
  return primitive::view(x, windows);
}

Tensor fold(const Tensor& x, int axis, std::int64_t size, std::int64_t step, CallSite site) {
  const Call call(site, "fold", x);
  require_min_rank(x, 2);
  const int dim = dim_of(axis, x.shape(), -1);
  require_at_least(step, 1, "the step");
  const std::int64_t count = x.shape()[dim];
  const std::int64_t width = x.shape()[dim + 1];
  if (size != 0 && size != width) {
    reject(ErrorKind::Value, "the windows in shape {} have size {}, not {}", x.shape(), width, size);
  }
  return overlap_add(x, dim,
                     {count == 0 ? 0 : add_sizes(multiply_sizes(count - 1, step), width), 0, step, 1});
}

}  // namespace tarry
