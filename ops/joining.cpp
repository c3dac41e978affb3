// The ops of tarry/shaping.h that join, repeat and pad.

#include "ops/composing.h"
#include "ops/spare_dims.h"
#include "tarry/indexing.h"

namespace tarry {
namespace {

void require_some(List<Tensor> tensors) {
  if (tensors.empty()) reject(ErrorKind::Value, "needs at least one tensor");
}

Tensor join(List<Tensor> tensors, int axis) {
  const Tensor& first = tensors[0];
  const int dim = dim_of(axis, first.shape());
  Shape shape = first.shape();
  DType dtype = first.dtype();
  std::vector<std::int64_t> starts{0};
  std::vector<const Tensor*> inputs;
  for (const Tensor& x : tensors) {
    if (x.ndim() == shape.rank()) shape[dim] = x.shape()[dim];
    if (x.shape() != shape) {
      reject(ErrorKind::Value, "shapes {} and {} differ outside axis {}", first.shape(), x.shape(), axis);
    }
    dtype = promote(dtype, x.dtype());
    starts.push_back(add_sizes(starts.back(), shape[dim]));
    inputs.push_back(&x);
  }
  shape[dim] = starts.back();
  Tensor result = zeros(shape, dtype, first.device());
  for (std::size_t part = 0; part < tensors.size(); ++part) {
    const Selection region = Selection::along(shape, dim, starts[part], starts[part + 1] - starts[part]);
    result = primitive::update(result, primitive::cast(detach(tensors[part]), dtype), region);
  }
  // Each input's gradient is a slice. The VJPs of the updates would also zero that slice, once for each
  // input.
  return with_gradient(result, inputs, [dim, starts = std::move(starts)](const Flow& flow) {
    return range_of(flow.grad, dim, starts[flow.input], starts[flow.input + 1] - starts[flow.input]);
  });
}

Tensor join_each(List<Tensor> tensors, int axis, const auto& prepare) {
  require_some(tensors);
  std::vector<Tensor> prepared;
  for (const Tensor& x : tensors) prepared.push_back(prepare(x));
  return join(prepared, axis);
}

Tensor at_least(const Tensor& x, int rank) { return add_dims(x, std::max(0, rank - x.ndim()), 0); }

/// Broadcasts `x` along a new dimension `place`, and merges that with its neighbour `dim`. For `[a, b]`, a
/// `place` of `dim` gives `[a, b, a, b]`, and one of `dim + 1` gives `[a, a, b, b]`.
Tensor repeat_beside(const Tensor& x, int dim, int place, std::int64_t times) {
  require_at_least(times, 0, "the number of repeats");
  if (times == 1) return unchanged(x);
  if (!has_spare_dims(x.ndim(), 1))
    return with_merged_sides(x, dim,
                             [&](const Tensor& y) { return repeat_beside(y, 1, 1 + place - dim, times); });
  Selection copies(x.shape());
  copies.keep(0, place).broadcast(times).keep(place, x.ndim());
  return flatten(primitive::view(x, copies), dim, dim + 1);
}

Tensor repeat_each(const Tensor& x, int dim, const Tensor& repeats) {
  require_integer(repeats, "the numbers of repeats");
  const auto counts =
      broadcast_to(astype(repeats, DType::Int64), {x.shape()[dim]}).to_vector<std::int64_t>(Call::site());
  std::int64_t total = 0;
  for (const std::int64_t count : counts) {
    require_at_least(count, 0, "the number of repeats");
    total = add_sizes(total, count);
  }
  const Tensor sources = index_table({total}, x.device(), [&](std::int64_t* next) {
    for (std::int64_t source = 0; const std::int64_t count : counts)
      next = std::fill_n(next, count, source++);
  });
  return take(x, sources, dim);
}

Tensor wrap_around(const Tensor& x, int dim, PadWidth width, std::int64_t padded) {
  const std::int64_t size = x.shape()[dim];
  if (size < std::max(width.before, width.after))
    return take(x, (primitive::iota(padded, x.device()) - width.before) % size, dim);
  return join({range_of(x, dim, size - width.before, width.before), x, range_of(x, dim, 0, width.after)},
              dim);
}

Tensor pad_from_inside(const Tensor& x, int dim, PadWidth width, std::int64_t padded, PadMode mode) {
  if (mode == PadMode::Wrap) return wrap_around(x, dim, width, padded);
  const std::int64_t last = x.shape()[dim] - 1;
  // Slices keep the middle a plain copy. A border that is reflected more than once needs indices.
  if (last >= (mode == PadMode::Edge ? 0 : std::max(width.before, width.after))) {
    const auto border = [&](std::int64_t start, std::int64_t count) {
      if (mode != PadMode::Edge)
        return primitive::view(x, Selection::along(x.shape(), dim, start, count, -1));
      return primitive::view(
          x, Selection(x.shape()).keep(0, dim).pick(dim, start).broadcast(count).keep(dim + 1, x.ndim()));
    };
    const std::int64_t inset = mode == PadMode::Edge ? 0 : 1;
    return join({border(inset * width.before, width.before), x, border(last - inset, width.after)}, dim);
  }
  const Tensor place = primitive::iota(padded, x.device()) - width.before;
  if (mode == PadMode::Edge) return take(x, clip(place, 0, std::max<std::int64_t>(last, 0)), dim);
  return take(x, last - abs(abs(place) % (2 * last) - last), dim);
}

}  // namespace

Tensor concat(List<Tensor> tensors, std::optional<int> axis, CallSite site) {
  const Call call(site, "concat", tensors);
  require_some(tensors);
  return axis ? join(tensors, *axis) : join_each(tensors, 0, [](const Tensor& x) { return flatten(x); });
}

Tensor stack(List<Tensor> tensors, int axis, CallSite site) {
  const Call call(site, "stack", tensors);
  return join_each(tensors, axis, [&](const Tensor& x) {
    if (x.shape() != tensors[0].shape())
      reject(ErrorKind::Value, "shapes {} and {} differ", tensors[0].shape(), x.shape());
    return expand_dims(x, axis);
  });
}

Tensor hstack(List<Tensor> tensors, CallSite site) {
  const Call call(site, "hstack", tensors);
  require_some(tensors);
  return join_each(tensors, tensors[0].ndim() > 1 ? 1 : 0, [](const Tensor& x) { return at_least(x, 1); });
}

Tensor vstack(List<Tensor> tensors, CallSite site) {
  const Call call(site, "vstack", tensors);
  return join_each(tensors, 0, [](const Tensor& x) { return at_least(x, 2); });
}

Tensor dstack(List<Tensor> tensors, CallSite site) {
  const Call call(site, "dstack", tensors);
  return join_each(tensors, 2,
                   [](const Tensor& x) { return x.ndim() > 2 ? x : add_dims(x, 2 - x.ndim(), 1); });
}

Tensor roll(const Tensor& x, const Shape& shifts, const Axes& axes, CallSite site) {
  const Call call(site, "roll", x);
  if (!axes.list()) return reshape(roll(flatten(x), shifts, 0), x.shape());
  const Shape& list = *axes.list();
  if (shifts.rank() != 1 && shifts.rank() != list.rank())
    reject(ErrorKind::Value, "shifts {} do not match axes {}", shifts, list);
  Tensor result = unchanged(x);
  for (int place = 0; place < list.rank(); ++place) {
    const int dim = dim_of(list[place], x.shape());
    const std::int64_t length = x.shape()[dim];
    if (length == 0) continue;
    const std::int64_t shift = (shifts[shifts.rank() == 1 ? 0 : place] % length + length) % length;
    result =
        join({range_of(result, dim, length - shift, shift), range_of(result, dim, 0, length - shift)}, dim);
  }
  return result;
}

Tensor tile(const Tensor& x, const Shape& repetitions, CallSite site) {
  const Call call(site, "tile", x);
  Tensor result = at_least(x, repetitions.rank());
  for (int dim = result.ndim() - repetitions.rank(); const std::int64_t times : repetitions) {
    result = repeat_beside(result, dim, dim, times);
    ++dim;
  }
  return result;
}

Tensor repeat_dim(const Tensor& x, int axis, std::int64_t times, CallSite site) {
  const Call call(site, "repeat_dim", x);
  const int dim = dim_of(axis, x.shape());
  return repeat_beside(x, dim, dim, times);
}

Tensor repeat(const Tensor& x, const Operand& repeats, std::optional<int> axis, CallSite site) {
  const Call call(site, "repeat", x);
  if (!axis) return repeat(flatten(x), repeats, 0);
  const int dim = dim_of(*axis, x.shape());
  if (repeats.tensor() != nullptr) return repeat_each(x, dim, detach(*repeats.tensor(), Call::site()));
  if (is_float(repeats.number().dtype())) reject(ErrorKind::Type, "the number of repeats must be an integer");
  return repeat_beside(x, dim, dim + 1, repeats.number().to_int64());
}

Tensor pad(const Tensor& x, List<PadWidth> widths, PadMode mode, Scalar value, CallSite site) {
  const Call call(site, "pad", x);
  require_known(mode, PadMode::Wrap, "pad mode");
  if (std::ssize(widths) > x.ndim())
    reject(ErrorKind::Value, "{} widths are too many for shape {}", widths.size(), x.shape());
  const int first = x.ndim() - static_cast<int>(widths.size());
  Tensor result = unchanged(x);
  Selection inside(x.shape());
  inside.keep(0, first);
  for (int dim = first; dim < x.ndim(); ++dim) {
    const PadWidth width = widths[dim - first];
    require_at_least(std::min(width.before, width.after), 0, "a width");
    if (width.before == 0 && width.after == 0) {
      inside.keep(dim);
      continue;
    }
    inside.source[dim] = add_sizes(x.shape()[dim], add_sizes(width.before, width.after));
    inside.range(dim, width.before, x.shape()[dim]);
    if (mode != PadMode::Constant) result = pad_from_inside(result, dim, width, inside.source[dim], mode);
  }
  return mode == PadMode::Constant ? primitive::surround(x, inside, value) : result;
}

Tensor trim_zeros(const Tensor& x, std::string_view ends, CallSite site) {
  const Call call(site, "trim_zeros", x);
  require_rank(x, 1);
  if (ends != "f" && ends != "b" && ends != "fb" && ends != "bf") {
    reject(ErrorKind::Value, "the ends must be f, b or fb, not {}", ends);
  }
  if (x.size() == 0) return unchanged(x);
  const Tensor kept = astype(x, DType::Bool);
  const Tensor place = positions(x, 0);
  const auto bounds = stack({min(where(kept, place, x.size())), max(where(kept, place + 1, 0))})
                          .to_vector<std::int64_t>(Call::site());
  return slice(x, 0, ends == "b" ? 0 : bounds[0], ends == "f" ? x.size() : bounds[1]);
}

}  // namespace tarry
