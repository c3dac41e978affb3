#include "ops/gradients/tape.h"

#include <memory>

namespace tarry {
namespace {

constinit thread_local bool enabled = true;
constinit thread_local std::int64_t last_time = 0;

Leaf* leaf_of(const Tensor& x) {
  AutogradNode* const autograd_node = AutogradNode::of(x);
  return autograd_node != nullptr && autograd_node->is_leaf() ? static_cast<Leaf*>(autograd_node) : nullptr;
}

}  // namespace

bool grad_enabled() { return enabled; }
void set_grad_enabled(bool enable) { enabled = enable; }

bool is_leaf(const Tensor& x) { return leaf_of(x) != nullptr; }

Tensor detach(const Tensor& x, CallSite site) {
  return Handle::share(&Handle::node(x, site.named("detach")));
}

void attach(Tensor& result, List<const Tensor*> inputs, std::variant<Vjp, AccumulatingVjp> vjp, Keep keep) {
  auto autograd_node = std::make_unique<AutogradNode>();
  for (int input = 0; input < std::ssize(inputs); ++input) {
    if (inputs[input] == nullptr || !inputs[input]->requires_grad()) continue;
    AutogradNode* const source = AutogradNode::of(*inputs[input]);
    autograd_node->edges.push_back({source, input, inputs[input]->dtype(), inputs[input]->shape()});
    source->retain();
    autograd_node->time = std::max(autograd_node->time, source->time + 1);
  }
  autograd_node->time = last_time = std::max(autograd_node->time, last_time + 1);
  autograd_node->arity = static_cast<int>(inputs.size());
  autograd_node->vjp = std::move(vjp);
  if (keep == Keep::Result) autograd_node->result = detach(result);
  autograd_node->site = Call::site();
  Handle::set_tape(result, autograd_node.release());
}

Tensor& Tensor::set_requires_grad(bool required, CallSite site) & {
  const Call call(site, "requires_grad", *this);
  if (required && !is_float(dtype())) reject(ErrorKind::Type, "only floats have gradients, not {}", dtype());
  if (required == requires_grad()) return *this;
  Handle::set_tape(*this, required ? new Leaf : nullptr);
  if (required) Handle::make_parameter(*this);
  return *this;
}

Tensor Tensor::grad() const {
  Leaf* const leaf = leaf_of(*this);
  if (leaf == nullptr) return {};
  const std::lock_guard lock(leaf->mutex);
  return leaf->sum;
}

void Tensor::set_grad(const Tensor& value, CallSite site) const {
  const Call call(site, "set_grad");
  Leaf* const leaf = leaf_of(*this);
  if (value.defined()) {
    if (leaf == nullptr) reject(ErrorKind::Value, "only a leaf has a grad");
    if (value.shape() != shape() || value.dtype() != gradient_dtype(dtype()) || value.device() != device()) {
      reject(ErrorKind::Value, "a leaf of {} {} on {} cannot have a grad of {} {} on {}", dtype(), shape(),
             device(), value.dtype(), value.shape(), value.device());
    }
  }
  if (leaf == nullptr) return;
  // The old sums are dropped after the lock.
  Tensor other = value.defined() ? detach(value) : Tensor();
  Tensor unrounded;
  const std::lock_guard lock(leaf->mutex);
  Watch::note_read(leaf->sum);
  std::swap(other, leaf->sum);
  std::swap(unrounded, leaf->unrounded_sum);
}

}  // namespace tarry
