// The gradient of each primitive that moves or folds elements.

#include "ops/composing.h"
#include "ops/gradients/rules.h"
#include "ops/overlap.h"

namespace tarry {
namespace {

using enum ScalarOp;

/// Sums what a view read more than once, and puts the rest back in place among zeros.
Tensor view_gradient(const Tensor& grad, const Selection& selection) {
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
  return primitive::surround(sum, region, 0);
}

/// Whether an element is the extreme that it was folded into.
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

Tensor sum_to_end(const Tensor& x, int dim) {
  return flip(primitive::scan(Add, flip(x, dim), dim, x.dtype()), dim);
}

/// Dividing a factor out fails for a zero, so the first `zeros` zeros of each row are taken as ones, in turn.
/// One is enough for the gradient's value, and each more for one more derivative of it.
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

struct Scattering {
  Tensor pull(const Tensor& x) const { return primitive::gather(x, indices, dim); }
  Tensor push(ScalarOp combine, const Tensor& base, const Tensor& values) const {
    return primitive::scatter(combine, base, indices, values, dim);
  }

  Tensor assign_gradient(const Flow& flow) const {
    if (flow.input == 0) return push(kAssign, flow.grad, zeros_like(indices, flow.grad.dtype()));
    const Tensor turn = positions(indices, dim);
    const Tensor last = push(kAssign, zeros_like(flow.grad, DType::Int64), turn);
    return where(pull(last) == turn, pull(flow.grad), 0);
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
  attach(result, {&x}, [selection](const Flow& flow) { return view_gradient(flow.grad, selection); });
}

void note_reshape(Tensor& result, const Tensor& x) {
  attach(result, {&x},
         [shape = x.shape()](const Flow& flow) { return primitive::reshape(flow.grad, shape); });
}

void note_update(Tensor& result, const Tensor& base, const Tensor& value, const Selection& region) {
  attach(result, {&base, &value}, [region](const Flow& flow) {
    if (flow.input == 1) return primitive::view(flow.grad, region);
    return primitive::update(flow.grad, zeros(region.shape, flow.grad.dtype(), flow.grad.device()), region);
  });
}

void note_gather(Tensor& result, const Tensor& source, const Tensor& indices, int dim) {
  attach(result, {&source}, [indices, dim, size = source.shape()[dim]](const Flow& flow) {
    Shape shape = flow.grad.shape();
    shape[dim] = size;
    return primitive::scatter(Add, zeros(shape, flow.grad.dtype(), flow.grad.device()), indices, flow.grad,
                              dim);
  });
}

void note_scatter(Tensor& result, ScalarOp combine, const Tensor& base, const Tensor& indices,
                  const Tensor& values, int dim) {
  const Scattering at{indices, dim};
  const std::initializer_list<const Tensor*> inputs = {&base, &values};
  if (combine == Add) {
    attach(result, inputs,
           [at](const Flow& flow) { return flow.input == 0 ? flow.grad : at.pull(flow.grad); });
  } else if (combine == kAssign) {
    attach(result, inputs, [at](const Flow& flow) { return at.assign_gradient(flow); });
  } else if (combine == Multiply) {
    attach(result, inputs, [=](const Flow& flow) { return at.product_gradient(flow, base, values); });
  } else {
    attach(
        result, inputs, [=](const Flow& flow) { return at.extreme_gradient(flow, base, values); },
        Keep::Result);
  }
}

void note_reduce(Tensor& result, ScalarOp fold, const Tensor& x, DimSet dims) {
  if (fold == Add) return attach(result, {&x}, pass_gradient);
  const auto rule = [=](const Flow& flow) {
    const auto total = [&](ScalarOp by, const Tensor& terms) {
      return primitive::reduce(by, terms, dims, flow.grad.dtype());
    };
    if (fold != Multiply) {
      const Tensor wins = attains(x, flow.result);
      return where(wins, flow.grad / total(Add, wins), 0);
    }
    const Tensor wide = widen(x);
    const Factors each = Factors::of(wide);
    return flow.grad *
           Factors{total(Multiply, each.nonzero), total(Add, each.zero_count), total(Add, each.zero_sum)}
               .without(wide);
  };
  attach(result, {&x}, rule, fold == Multiply ? Keep::Nothing : Keep::Result);
}

void note_scan(Tensor& result, ScalarOp fold, const Tensor& x, int dim) {
  if (fold == Add) {
    attach(result, {&x}, [dim](const Flow& flow) { return sum_to_end(flow.grad, dim); });
  } else if (fold == Multiply) {
    attach(result, {&x}, [=](const Flow& flow) {
      return running_product_gradient(flow.grad, widen(x), dim, grad_enabled() ? 2 : 1);
    });
  } else {
    const auto rule = [=](const Flow& flow) {
      const Tensor latest =
          primitive::scan(Maximum, where(attains(x, flow.result), positions(x, dim), 0), dim, DType::Int64);
      return primitive::scatter(Add, zeros_like(flow.grad), latest, flow.grad, dim);
    };
    attach(result, {&x}, rule, Keep::Result);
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
