// How a write reaches a family, and how a stale member catches up.

#include <algorithm>
#include <thread>

#include "family.h"
#include "tarry/gradients.h"

namespace tarry::python {
namespace {

/// The tensors whose handles this thread has borrowed.
thread_local std::size_t handles_borrowed = 0;

std::uint64_t stamp_of(const TensorObject& tensor) {
  const Family* const family = family_in(tensor);
  return family != nullptr ? family->stamp : 0;
}

/// The whole base. The family may have changed by the time that it returns.
Tensor base_of(const Family& family, const CallSite& site) {
  const Tensor known = family.origin != nullptr ? family.origin->tensor->handle : family.base;
  const std::optional<Placement> part = family.origin != nullptr ? family.origin->placement : family.part;
  return part && !part->is_row_major ? base_around(known, *part, site) : known;
}

/// A view is differentiated through, or not, as it was when it was made.
class GradientMode {
 public:
  explicit GradientMode(bool enabled) { set_grad_enabled(enabled); }

 private:
  no_grad restores_;
};

void refresh(TensorObject& tensor) {
  const CallSite site = here();
  const Alias alias = *tensor.alias;
  const std::uint64_t stamp = stamp_of(tensor);
  const GradientMode mode(alias.tracks_gradients);
  Tensor handle =
      read_placed(base_of(*alias.family, site), alias.stale_shape.value_or(Shape()), alias.placement, site);
  if (stamp_of(tensor) != stamp || tensor.has_handle) return;
  alias.family->make_current(*tensor.alias, std::move(handle));
  alias.family->dissolve_if_done();
}

/// A member that does not go stale at a write, with its next version.
struct Follower {
  Alias* alias;
  Shape shape;
  Placement placement;
  Tensor version{};
};

/// A parameter must keep its handle, or it would stop being a leaf.
std::vector<Follower> parameters_in(const Family& family, const Alias& writer) {
  std::vector<Follower> found;
  for (Alias* member = family.current; member != nullptr; member = member->next) {
    const Tensor& handle = member->tensor->handle;
    if (member != &writer && is_parameter(handle))
      found.push_back({member, handle.shape(), member->placement});
  }
  return found;
}

/// False if another thread changed the family meanwhile. Nothing is written then.
bool write_to_family(TensorObject& tensor, Tensor& version, const CallSite& site) {
  Alias& writer = *tensor.alias;
  Family& family = *writer.family;
  const std::uint64_t stamp = family.stamp;
  const Placement placement = writer.placement;
  require_writable(&tensor.base, site);
  std::vector<Follower> followers = parameters_in(family, writer);
  if ((!followers.empty() || is_parameter(tensor.handle)) && grad_enabled()) {
    refuse(PyExc_ValueError, site,
           "a leaf that requires gradients, or a view of one, can be written only inside no_grad");
  }

  const Tensor leaf = family.leaf;
  Tensor base = base_of(family, site);
  write_placed(base, placement, version, site);
  for (Follower& each : followers) each.version = read_placed(base, each.shape, each.placement, site);
  if (stamp_of(tensor) != stamp) return false;

  std::vector<Tensor> dropped;
  dropped.reserve(family.count_current() + 1);
  exchange_version(tensor.handle, version, site);
  for (Follower& each : followers) exchange_version(each.alias->tensor->handle, each.version, site);
  // The base's own tensor takes the base as it is, so that the family can end when its views have gone.
  const auto is_base = [&](const Alias& member) {
    return member.tracks_gradients && member.tensor->handle.shape() == base.shape() &&
           member.placement.is_row_major;
  };
  const auto has_version = [&](const Alias& member) {
    return &member == &writer || is_parameter(member.tensor->handle);
  };
  family.advance(base, [&](const Alias& member) { return has_version(member) || is_base(member); }, dropped);
  for (Alias* member = family.current; member != nullptr; member = member->next) {
    if (!has_version(*member)) dropped.push_back(std::exchange(member->tensor->handle, base));
  }
  if (leaf.requires_grad()) leaf.set_grad(base, site);
  return true;
}

}  // namespace

void recover_handle(TensorObject& tensor) {
  while (!tensor.has_handle) {
    if (family_in(tensor) != nullptr) {
      refresh(tensor);
    } else if (handles_borrowed > 0) {
      refuse(PyExc_RuntimeError, here(), "the tensor is being written by a captured function");
    } else {
      const WithoutGil waiting;
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
  }
}

void require_writable(PyObject* tensor, const CallSite& site) {
  const Shape& shape = handle_of(tensor).shape();
  if (family_of(tensor) != nullptr && repeats_elements(shape, *placement_of(tensor)))
    refuse(PyExc_ValueError, site,
           "the view is read-only, since it holds elements more than once; write to a copy");
}

void modify(PyObject* object, const std::function<void(Tensor&)>& change) {
  TensorObject& tensor = object_of(object);
  const CallSite site = here().named("assign");
  for (;;) {
    const Tensor before = handle_of(object);
    Tensor version = before;
    change(version);
    if (!is_same_version(handle_of(object), before)) continue;
    if (is_same_version(version, before) && !is_parameter(tensor.handle)) return;
    if (family_in(tensor) != nullptr) {
      if (write_to_family(tensor, version, site)) return;
      continue;
    }
    exchange_version(tensor.handle, version, site);
    // A broadcast whose source has gone is a tensor like any other.
    if (tensor.alias != nullptr && repeats_elements(before.shape(), tensor.alias->placement))
      leave_family(tensor);
    return;
  }
}

void write_through(PyObject* object, Tensor version) {
  modify(object, [&](Tensor& next) { next = version; });
}

void retrack(PyObject* object, Tensor handle) {
  handle_of(object);
  TensorObject& tensor = object_of(object);
  Family* const family = family_in(tensor);
  std::vector<Tensor> dropped;
  if (family != nullptr && family->origin == nullptr && !family->part && !family->leaf.requires_grad() &&
      handle.shape() == family->base.shape() && tensor.alias->placement.is_row_major) {
    dropped.push_back(std::exchange(family->base, handle));
  }
  std::swap(tensor.handle, handle);
}

bool may_share_elements(PyObject* a, PyObject* b) {
  if (a == b) return true;
  if (family_of(a) == nullptr || family_of(a) != family_of(b)) return false;
  const auto shape_of = [](const TensorObject& tensor) {
    return tensor.has_handle ? tensor.handle.shape() : tensor.alias->stale_shape.value_or(Shape());
  };
  return may_overlap(shape_of(object_of(a)), *placement_of(a), shape_of(object_of(b)), *placement_of(b));
}

Tensor borrow_handle(PyObject* tensor) {
  ++handles_borrowed;
  object_of(tensor).has_handle = false;
  return std::move(object_of(tensor).handle);
}

void give_back(PyObject* tensor, Tensor handle) noexcept {
  --handles_borrowed;
  object_of(tensor).handle = std::move(handle);
  object_of(tensor).has_handle = true;
}

}  // namespace tarry::python
