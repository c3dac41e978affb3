#include "ops/gradients/tape.h"

#include <memory>

namespace tarry {
namespace {

constinit thread_local bool enabled = true;
constinit thread_local std::int64_t last_time = 0;

Leaf* leaf_of(const Tensor& x) {
  Derivation* const derivation = Derivation::of(x);
  return derivation != nullptr && derivation->is_leaf() ? static_cast<Leaf*>(derivation) : nullptr;
}

}  // namespace

bool grad_enabled() { return enabled; }
void set_grad_enabled(bool enable) { enabled = enable; }

bool is_leaf(const Tensor& x) { return leaf_of(x) != nullptr; }

Tensor detach(const Tensor& x, CallSite site) {
  return Handle::share(&Handle::node(x, site.named("detach")));
}

void attach(Tensor& result, List<const Tensor*> inputs, std::variant<Rule, SumRule> rule, Keep keep) {
  auto derivation = std::make_unique<Derivation>();
  for (int input = 0; input < std::ssize(inputs); ++input) {
    if (inputs[input] == nullptr || !inputs[input]->requires_grad()) continue;
    Derivation* const source = Derivation::of(*inputs[input]);
    derivation->edges.push_back({source, input, inputs[input]->dtype(), inputs[input]->shape()});
    source->retain();
    derivation->time = std::max(derivation->time, source->time + 1);
  }
  derivation->time = last_time = std::max(derivation->time, last_time + 1);
  derivation->arity = static_cast<int>(inputs.size());
  derivation->rule = std::move(rule);
  if (keep == Keep::Result) derivation->result = detach(result);
  derivation->site = Call::site();
  Handle::set_tape(result, derivation.release());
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
    if (value.shape() != shape() || value.dtype() != dtype() || value.device() != device()) {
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
