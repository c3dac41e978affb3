// The backward pass. It goes from a result towards the leaves, and calls each autograd node's VJP. That
// computes nothing yet: it records ops, which are fused like any others.

#include <limits>
#include <queue>
#include <unordered_map>

#include "ops/composing.h"
#include "ops/gradients/gradient_sum.h"

namespace tarry {
namespace {

class GradMode {
 public:
  explicit GradMode(bool enabled) { set_grad_enabled(enabled); }

 private:
  no_grad restore_;
};

Tensor checked_seed(const Tensor& y, const Tensor& seed, const CallSite& site) {
  const Call call(site, nullptr, y);
  if (!is_float(y.dtype())) reject(ErrorKind::Type, "only floats have gradients, not {}", y.dtype());
  if (!seed.defined()) {
    if (y.size() != 1)
      reject(ErrorKind::Value, "a result of shape {} needs a seed gradient of that shape", y.shape());
    return ones_like(y, gradient_dtype(y.dtype()));
  }
  if (seed.shape() != y.shape()) {
    reject(ErrorKind::Value, "the seed gradient has shape {}, and the result {}", seed.shape(), y.shape());
  }
  return astype(seed, gradient_dtype(y.dtype()));
}

void apply_vjp(AutogradNode& autograd_node, GradientSum& own, List<GradientSum*> sums) {
  if (const auto* vjp = std::get_if<AccumulatingVjp>(&autograd_node.vjp)) return (*vjp)(own, sums);
  const Tensor grad = own.total();
  Tensor result = autograd_node.result;
  if (result.defined()) Handle::set_tape(result, &autograd_node);
  for (int input = 0; input < std::ssize(sums); ++input) {
    if (sums[input] != nullptr) sums[input]->add(std::get<Vjp>(autograd_node.vjp)({grad, result, input}));
  }
}

/// Calls `arrive` with the complete gradient of each autograd node that `y` depends on, back to the time
/// `earliest`. The latest node comes first, so each step of a loop passes on its terms before the step before
/// it makes more. Nothing is pruned here, since a gradient that nobody keeps is dropped from the queue before
/// it runs.
void backpropagate(const Tensor& y, const Tensor& seed, std::int64_t earliest, const CallSite& site,
                   const std::function<void(AutogradNode&, GradientSum&)>& arrive) {
  struct QueuedNode {
    std::int64_t time;
    std::size_t order;  // Breaks ties the same way each time, so that each pass finds the last one's plan.
    AutogradNode* autograd_node;
    bool operator<(const QueuedNode& other) const {
      return std::pair(time, order) < std::pair(other.time, other.order);
    }
  };
  std::priority_queue<QueuedNode> latest_first;
  std::unordered_map<AutogradNode*, GradientSum> sums;
  std::size_t order = 0;
  const auto sum_for = [&](AutogradNode* autograd_node, const Shape& shape, DType dtype) {
    const auto [place, is_new] = sums.try_emplace(autograd_node, shape, gradient_dtype(dtype));
    if (is_new) latest_first.push({autograd_node->time, order++, autograd_node});
    return &place->second;
  };

  if (y.requires_grad()) sum_for(AutogradNode::of(y), y.shape(), y.dtype())->add(seed);
  std::vector<GradientSum*> input_sums;
  while (!latest_first.empty()) {
    AutogradNode& autograd_node = *latest_first.top().autograd_node;
    latest_first.pop();
    const auto entry = sums.extract(&autograd_node);
    const Call call(autograd_node.is_leaf() ? site : autograd_node.site, nullptr);
    arrive(autograd_node, entry.mapped());

    input_sums.clear();
    for (const AutogradNode::Edge& edge : autograd_node.edges) {
      if (edge.source->time < earliest) continue;
      input_sums.resize(autograd_node.arity);
      input_sums[edge.input] = sum_for(edge.source, edge.shape, edge.dtype);
    }
    if (!input_sums.empty()) apply_vjp(autograd_node, entry.mapped(), input_sums);
  }
}

struct Found {
  std::vector<Tensor> gradients;
  bool other_leaves = false;  ///< The result also depends on a leaf that is not among the inputs.
};

Found find_gradients(const Tensor& y, List<Tensor> inputs, const Tensor& seed, const CallSite& site) {
  std::unordered_map<AutogradNode*, Tensor> wanted;
  std::int64_t earliest = std::numeric_limits<std::int64_t>::max();
  for (const Tensor& input : inputs) {
    const Call call(site, nullptr, input);
    if (!input.requires_grad())
      reject(ErrorKind::Value, "an input of shape {} does not require gradients", input.shape());
    wanted[AutogradNode::of(input)] = zeros_like(input, gradient_dtype(input.dtype()));
    earliest = std::min(earliest, AutogradNode::of(input)->time);
  }
  Found found;
  backpropagate(y, checked_seed(y, seed, site), earliest, site,
                [&](AutogradNode& autograd_node, GradientSum& sum) {
                  const auto place = wanted.find(&autograd_node);
                  if (place != wanted.end()) place->second = sum.total();
                  found.other_leaves |= place == wanted.end() && autograd_node.is_leaf();
                });
  for (const Tensor& input : inputs) found.gradients.push_back(wanted[AutogradNode::of(input)]);
  return found;
}

}  // namespace

void Leaf::add(const Tensor& grad) {
  for (;;) {
    Tensor seen;
    Tensor unrounded;
    {
      const std::lock_guard lock(mutex);
      seen = sum;
      unrounded = unrounded_sum.defined() ? unrounded_sum : sum;
    }
    Tensor next = grad;
    Tensor next_unrounded;
    if (seen.defined()) {
      const Tensor total = widen(unrounded) + widen(grad);
      next = narrow(total, grad);
      if (is_16_bit_float(grad.dtype())) next_unrounded = total;
    }
    const std::lock_guard lock(mutex);
    if (Handle::node(sum) != Handle::node(seen)) continue;  // Another thread got there first.
    std::swap(sum, next);
    std::swap(unrounded_sum, next_unrounded);
    return;
  }
}

void Tensor::backward(const Tensor& seed, CallSite site) const {
  site = site.named("backward");
  const no_grad scope;
  const Tensor start = checked_seed(*this, seed, site);
  if (!requires_grad())
    fail(site, ErrorKind::Value, "the tensor does not depend on any that requires gradients");
  backpropagate(*this, start, 0, site, [](AutogradNode& autograd_node, GradientSum& sum) {
    if (autograd_node.is_leaf()) static_cast<Leaf&>(autograd_node).add(sum.total());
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

  // Each argument gets an autograd node of its own, which tells it from the same tensor in the function's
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
