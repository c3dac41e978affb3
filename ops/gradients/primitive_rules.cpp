// The VJP of each primitive that moves or reduces elements.

#include "ops/composing.h"
#include "ops/gradients/gradient_sum.h"
#include "ops/gradients/rules.h"
#include "ops/overlap.h"

namespace tarry {
namespace {

using enum ScalarOp;

/// Sums what a view read more than once, and puts the rest back in the source's order.
GradientSum::Part view_gradient(const Tensor& grad, const Selection& selection) {
  const IndexMap& map = selection.map;
  DimSet repeated;
  for (const int dim : selection.moving_along(IndexMap::kBroadcast)) {
    if (selection.shape[dim] != 1) repeated.add(dim);
  }
  Tensor sum = repeated.empty() ? grad : primitive::reduce(Add, grad, repeated, grad.dtype());

  Shape order;
  for (int dim = 0; dim < selection.source.rank(); ++dim) {
    for (const int own : selection.moving_along(dim)) order.push_back(own);
  }
  sum = arrange(sum, order);

  Selection region(selection.source);
  for (int dim = 0; dim < selection.source.rank(); ++dim) {
    const DimSet moving = selection.moving_along(dim);
    if (moving.empty()) {
      region.pick(dim, map.start[dim]);
    } else if (const int own = moving.first(); moving.size() > 1) {
      sum = overlap_add(sum, region.shape.rank(),
                        {selection.source[dim], map.start[dim], map.step[own], map.step[moving.last()]});
      region.keep(dim);
    } else if (map.whole.has(own)) {
      map.step[own] > 0 ? region.keep(dim) : region.flip(dim);
    } else {
      region.range(dim, map.start[dim], selection.shape[own], map.step[own]);
    }
  }
  return {sum, region};
}

bool has_windows(const Selection& selection) {
  for (int dim = 0; dim < selection.source.rank(); ++dim) {
    if (selection.moving_along(dim).size() > 1) return true;
  }
  return false;
}

/// A region of a view, as a selection from the view's source.
Selection in_source(const Selection& region, const Selection& view) {
  Selection both(view.source);
  both.map.start = view.map.start;
  for (int dim = 0; dim < view.shape.rank(); ++dim) {
    const int along = view.map.along[dim];
    if (along != IndexMap::kBroadcast) both.map.start[along] += region.map.start[dim] * view.map.step[dim];
  }
  for (int own = 0; own < region.shape.rank(); ++own) {
    const int dim = region.map.along[own];
    if (view.map.along[dim] == IndexMap::kBroadcast) {
      both.broadcast(region.shape[own]);
      continue;
    }
    both.range(view.map.along[dim], 0, region.shape[own], region.map.step[own] * view.map.step[dim]);
    if (region.map.whole.has(own) && view.map.whole.has(dim)) both.map.whole.add(own);
  }
  return both;
}

/// In `out[t] = f(out[t - 1])`, the tape must hold the row that was read, and not each version of `out`.
void set_aside_if_rewritten(Tensor& part, const Tensor& source) {
  if (AutogradNode::of(source)->writes > kFewWrites && is_small_part(part.shape(), source.shape()))
    part = set_aside(part);
}

void count_write(const Tensor& result, const Tensor& base) {
  AutogradNode::of(result)->writes = base.requires_grad() ? AutogradNode::of(base)->writes + 1 : 1;
}

/// Whether an element is the maximum or minimum that it was reduced to. A NaN always is.
Tensor attains(const Tensor& x, const Tensor& extreme) { return (x == extreme) | isnan(x); }

/// A product with its zero factors set apart, so that any one factor can be taken out again.
struct Factors {
  static Factors of(const Tensor& x) {
    const Tensor zero = x == 0;
    return {where(zero, 1, x), astype(zero, x.dtype()), where(zero, x, 0)};
  }

  Tensor without(const Tensor& x) const {
    const Factors own = of(x);
    const Tensor zeros_left = zero_count - own.zero_count;
    return where(zeros_left > 1, 0,
                 nonzero / own.nonzero * where(zeros_left == 0, 1, zero_sum - own.zero_sum));
  }

  Tensor nonzero;
  Tensor zero_count;
  Tensor zero_sum;  ///< Always 0, but second derivatives flow through it.
};

Tensor product_before(const Tensor& x, int dim) {
  const std::int64_t count = x.shape()[dim] - 1;
  const Tensor shifted =
      primitive::surround(range_of(x, dim, 0, count), Selection::along(x.shape(), dim, 1, count), 1);
  return primitive::scan(Multiply, shifted, dim, x.dtype());
}

/// For each element, the product of all the others: an exclusive scan from each end. Dividing the element out
/// of the whole product would fail where that is zero or infinite, if only by rounding.
Tensor product_of_others(Tensor x, DimSet dims) {
  Tensor others = ones_like(x);
  if (x.size() == 0) return others;
  for (const int dim : dims) {
    others = others * product_before(x, dim) * flip(product_before(flip(x, dim), dim), dim);
    x = primitive::reduce(Multiply, x, DimSet::of(dim), x.dtype());
  }
  return others;
}

Tensor sum_to_end(const Tensor& x, int dim) {
  return flip(primitive::scan(Add, flip(x, dim), dim, x.dtype()), dim);
}

/// The VJP of a cumulative product. The usual formula divides by x, so the first `zeros` zeros of each row
/// are replaced by ones, one at a time. One is enough for the gradient, and each further one for one more
/// derivative.
Tensor running_product_gradient(const Tensor& grad, const Tensor& x, int dim, int zeros) {
  const Tensor zero = x == 0;
  if (zeros == 0)
    return sum_to_end(grad * primitive::scan(Multiply, x, dim, x.dtype()), dim) / where(zero, 1, x);
  const Tensor seen = primitive::scan(Add, zero, dim, DType::Int64);
  const Tensor first = zero & (seen == 1);
  const Tensor rest = where(first, 1, x);
  const Tensor factor = where(seen > 0, sum(where(first, x, 0), dim, true), 1);
  return where(first, sum_to_end(grad * primitive::scan(Multiply, rest, dim, x.dtype()), dim),
               running_product_gradient(grad * factor, rest, dim, zeros - 1));
}

/// The VJPs of a scatter. `pull` gathers at its indices, and `push` scatters to them.
struct Scattering {
  Tensor pull(const Tensor& x) const { return primitive::gather(x, indices, dim); }
  Tensor push(ScalarOp combine, const Tensor& base, const Tensor& values) const {
    return primitive::scatter(combine, base, indices, values, dim);
  }

  /// Of several values for one place, only the last is written, and so has a gradient.
  Tensor if_written(const Tensor& grad, std::int64_t places) const {
    if (indices.shape()[dim] == 1) return grad;
    Shape shape = indices.shape();
    shape[dim] = places;
    const Tensor position = positions(indices, dim);
    const Tensor last = push(kAssign, zeros(shape, DType::Int64, indices.device()), position);
    return where(pull(last) == position, grad, 0);
  }

  Tensor product_gradient(const Flow& flow, const Tensor& base, const Tensor& values) const {
    if (flow.input == 0) return flow.grad * push(Multiply, ones_like(base), values);
    const Factors old = Factors::of(base);
    const Factors added = Factors::of(values);
    const Factors all{pull(push(Multiply, old.nonzero, added.nonzero)),
                      pull(push(Add, old.zero_count, added.zero_count)),
                      pull(push(Add, old.zero_sum, added.zero_sum))};
    return pull(flow.grad) * all.without(values);
  }

  Tensor extreme_gradient(const Flow& flow, const Tensor& base, const Tensor& values) const {
    const Tensor base_wins = attains(base, flow.result);
    const Tensor value_wins = attains(values, pull(flow.result));
    const Tensor share =
        flow.grad / push(Add, astype(base_wins, base.dtype()), astype(value_wins, base.dtype()));
    return flow.input == 0 ? where(base_wins, share, 0) : where(value_wins, pull(share), 0);
  }

  Tensor indices;
  int dim;
};

}  // namespace

void note_view(Tensor& result, const Tensor& x, const Selection& selection) {
  set_aside_if_rewritten(result, x);
  attach(result, {&x}, [selection](GradientSum& own, List<GradientSum*> sums) {
    // A small part of a view, as in `x.mT[t]`, stays a small part of the source.
    const GradientSum::Part* const part = own.only_part();
    sums[0]->add(part != nullptr && !has_windows(selection)
                     ? view_gradient(part->value, in_source(part->region, selection))
                     : view_gradient(own.total(), selection));
  });
}

void note_reshape(Tensor& result, const Tensor& x) {
  attach(result, {&x},
         [shape = x.shape()](const Flow& flow) { return primitive::reshape(flow.grad, shape); });
}

void note_update(Tensor& result, const Tensor& base, const Tensor& value, const Selection& region) {
  attach(result, {&base, &value}, [region](GradientSum& own, List<GradientSum*> sums) {
    if (sums[1] != nullptr) sums[1]->add(own.read(region));
    if (sums[0] == nullptr) return;
    own.clear(region);
    sums[0]->add(std::move(own));
  });
  count_write(result, base);
}

void note_gather(Tensor& result, const Tensor& source, const Tensor& indices, int dim) {
  set_aside_if_rewritten(result, source);
  attach(result, {&source}, [indices, dim](GradientSum& own, List<GradientSum*> sums) {
    sums[0]->add_at(indices, dim, own.total());
  });
}

void note_scatter(Tensor& result, ScalarOp combine, const Tensor& base, const Tensor& indices,
                  const Tensor& values, int dim) {
  const Scattering at{indices, dim};
  const std::initializer_list<const Tensor*> inputs = {&base, &values};
  if (combine == Add || combine == kAssign) {
    const bool overwrites = combine == kAssign;
    attach(result, inputs,
           [at, overwrites, places = base.shape()[dim]](GradientSum& own, List<GradientSum*> sums) {
             if (sums[1] != nullptr) {
               const Tensor pulled = own.read_at(at.indices, at.dim);
               sums[1]->add(overwrites ? at.if_written(pulled, places) : pulled);
             }
             if (sums[0] == nullptr) return;
             if (overwrites) own.clear_at(at.indices, at.dim);
             sums[0]->add(std::move(own));
           });
    count_write(result, base);
  } else if (combine == Multiply) {
    attach(result, inputs, [=](const Flow& flow) { return at.product_gradient(flow, base, values); });
  } else {
    attach(
        result, inputs, [=](const Flow& flow) { return at.extreme_gradient(flow, base, values); },
        Keep::Result);
  }
}

void note_reduce(Tensor& result, ScalarOp combine, const Tensor& x, DimSet dims) {
  if (combine == Add) return attach(result, {&x}, pass_gradient);
  if (combine == Multiply)
    return attach(result, {&x},
                  [=](const Flow& flow) { return flow.grad * product_of_others(widen(x), dims); });
  const auto vjp = [=](const Flow& flow) {
    const Tensor wins = attains(x, flow.result);
    return where(wins, flow.grad / primitive::reduce(Add, wins, dims, flow.grad.dtype()), 0);
  };
  attach(result, {&x}, vjp, Keep::Result);
}

void note_scan(Tensor& result, ScalarOp combine, const Tensor& x, int dim) {
  if (combine == Add) {
    attach(result, {&x}, [dim](const Flow& flow) { return sum_to_end(flow.grad, dim); });
  } else if (combine == Multiply) {
    attach(result, {&x}, [=](const Flow& flow) {
      return running_product_gradient(flow.grad, widen(x), dim, grad_enabled() ? 2 : 1);
    });
  } else {
    const auto vjp = [=](const Flow& flow) {
      const Tensor latest =
          primitive::scan(Maximum, where(attains(x, flow.result), positions(x, dim), 0), dim, DType::Int64);
      return primitive::scatter(Add, zeros_like(flow.grad), latest, flow.grad, dim);
    };
    attach(result, {&x}, vjp, Keep::Result);
  }
}

void note_contract(Tensor& result, const Tensor& a, const Tensor& b) {
  const std::array shapes{a.shape(), b.shape()};
  const std::array others{a.requires_grad() ? b : Tensor(), b.requires_grad() ? a : Tensor()};
  attach(result, {&a, &b}, [shapes, others](const Flow& flow) {
    const Tensor& other = others[flow.input];
    DimSet dims;
    for (int dim = 0; dim < other.ndim(); ++dim) {
      if (shapes[flow.input][dim] == 1 && other.shape()[dim] != 1) dims.add(dim);
    }
    return primitive::contract(flow.grad, other, dims, flow.grad.dtype());
  });
}

}  // namespace tarry
