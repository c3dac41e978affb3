// Walks the tape from a result towards its leaves, recording the rules' ops.

#include <limits>
#include <queue>
#include <unordered_map>

#include "ops/composing.h"

namespace tarry {
namespace {

class GradMode {
 public:
  explicit GradMode(bool enabled) { set_grad_enabled(enabled); }

 private:
  no_grad restore_;
};

/// Undoes the broadcast and the promotion that an op gave its input.
Tensor fit(const Tensor& grad, const Derivation::Edge& edge) {
  if (grad.shape() == edge.shape) return primitive::cast(grad, edge.dtype);
  const int added = grad.ndim() - edge.shape.rank();
  DimSet summed;
  for (int dim = 0; dim < grad.ndim(); ++dim) {
    if (grad.shape()[dim] != 1 && (dim < added || edge.shape[dim - added] == 1)) summed.add(dim);
  }
  const Tensor sum =
      primitive::cast(primitive::reduce(ScalarOp::Add, grad, summed, grad.dtype()), edge.dtype);
  return broadcast_to(drop_dims(sum, DimSet::below(std::max(added, 0))), edge.shape);
}

Tensor checked_seed(const Tensor& y, const Tensor& seed, const CallSite& site) {
  const Call call(site, nullptr, y);
  if (!is_float(y.dtype())) reject(ErrorKind::Type, "only floats have gradients, not {}", y.dtype());
  if (!seed.defined()) {
    if (y.size() != 1)
      reject(ErrorKind::Value, "a result of shape {} needs a seed gradient of that shape", y.shape());
    return ones_like(y);
  }
  if (seed.shape() != y.shape()) {
    reject(ErrorKind::Value, "the seed gradient has shape {}, and the result {}", seed.shape(), y.shape());
  }
  return astype(seed, y.dtype());
}

/// Calls `arrive` with the whole gradient of each derivation that `y` depends on, down to `least_depth`. A
/// gradient that nobody keeps is dropped from the queue before it runs, so nothing is pruned here.
void walk(const Tensor& y, Tensor seed, std::int64_t least_depth,
          const std::function<void(Derivation&, const Tensor&)>& arrive) {
  struct Turn {
    std::int64_t depth;
    std::size_t order;  // Breaks ties the same way each time, so that each pass finds the last one's plan.
    Derivation* derivation;
    bool operator<(const Turn& other) const {
      return std::pair(depth, order) < std::pair(other.depth, other.order);
    }
  };
  std::priority_queue<Turn> turns;
  std::unordered_map<Derivation*, Tensor> sums;
  std::size_t order = 0;
  const auto send = [&](Derivation* to, Tensor grad) {
    Tensor& sum = sums[to];
    if (!sum.defined()) turns.push({to->depth, order++, to});
    sum = sum.defined() ? sum + grad : std::move(grad);
  };

  if (y.requires_grad()) send(Derivation::of(y), std::move(seed));
  while (!turns.empty()) {
    Derivation& derivation = *turns.top().derivation;
    turns.pop();
    const Tensor grad = std::move(sums.extract(&derivation).mapped());
    arrive(derivation, grad);

    Tensor result = derivation.result;
    if (result.defined()) Handle::set_tape(result, &derivation);
    const Call call(derivation.site, nullptr);
    for (const Derivation::Edge& edge : derivation.edges) {
      if (edge.source->depth >= least_depth)
        send(edge.source, fit(derivation.rule({grad, result, edge.input}), edge));
    }
  }
}

struct Found {
  std::vector<Tensor> gradients;
  bool other_leaves = false;  ///< The walk met a leaf that is no input.
};

Found find_gradients(const Tensor& y, List<Tensor> inputs, const Tensor& seed, const CallSite& site) {
  std::unordered_map<Derivation*, Tensor> wanted;
  std::int64_t least_depth = std::numeric_limits<std::int64_t>::max();
  for (const Tensor& input : inputs) {
    const Call call(site, nullptr, input);
    if (!input.requires_grad())
      reject(ErrorKind::Value, "an input of shape {} does not require gradients", input.shape());
    wanted[Derivation::of(input)] = zeros_like(input);
    least_depth = std::min(least_depth, Derivation::of(input)->depth);
  }
  Found found;
  walk(y, checked_seed(y, seed, site), least_depth, [&](Derivation& derivation, const Tensor& grad) {
    const auto place = wanted.find(&derivation);
    if (place != wanted.end()) place->second = grad;
    found.other_leaves |= place == wanted.end() && derivation.is_leaf();
  });
  for (const Tensor& input : inputs) found.gradients.push_back(wanted[Derivation::of(input)]);
  return found;
}

}  // namespace

void Tensor::backward(const Tensor& seed, CallSite site) const {
  site = site.named("backward");
  const no_grad scope;
  Tensor start = checked_seed(*this, seed, site);
  if (!requires_grad())
    fail(site, ErrorKind::Value, "the tensor does not depend on any that requires gradients");
  walk(*this, std::move(start), 0, [&](Derivation& derivation, const Tensor& grad) {
    if (!derivation.is_leaf()) return;
    auto& leaf = static_cast<Leaf&>(derivation);
    const std::lock_guard lock(leaf.mutex);
    leaf.sum = leaf.sum.defined() ? add(leaf.sum, grad, site) : detach(grad);
  });
}

std::vector<Tensor> gradients(const Tensor& y, List<Tensor> inputs, const Tensor& seed, bool create_graph,
                              CallSite site) {
  const GradMode mode(create_graph);
  return find_gradients(y, inputs, seed, site.named("gradients")).gradients;
}

ValueAndGradients value_and_grad(const std::function<Tensor(List<Tensor>)>& function, List<Tensor> arguments,
                                 CallSite site) {
  site = site.named("value_and_grad");
  const bool outer_enabled = grad_enabled();
  const GradMode mode(true);

  // Each argument gets a derivation of its own, which tells it from the same tensor in the function's
  // closure.
  std::vector<Tensor> inputs;
  bool outer_tracks = false;
  for (const Tensor& argument : arguments) {
    const Call call(site, nullptr, argument);
    Tensor& input = inputs.emplace_back(detach(argument));
    if (outer_enabled && argument.requires_grad()) {
      attach(input, {&argument}, pass_gradient);
      outer_tracks = true;
    } else {
      input.set_requires_grad();
    }
  }
  Tensor value = function(inputs);
  Found found = find_gradients(value, inputs, {}, site);

  // With nothing outside to differentiate by, a tape on the results would only keep memory alive.
  if (!outer_enabled || !(outer_tracks || found.other_leaves)) {
    value = detach(value);
    for (Tensor& gradient : found.gradients) gradient = detach(gradient);
  }
  return {std::move(value), std::move(found.gradients)};
}

TensorFunction grad(TensorFunction function, CallSite site) {
  return [function = std::move(function), site = site.named("grad")](const Tensor& x) {
    return value_and_grad([&](List<Tensor> inputs) { return function(inputs[0]); }, {x}, site).gradients[0];
  };
}

}  // namespace tarry
