// Adding views to a family, and removing them.

#include "family.h"

#include <array>

#include "tuning.h"

namespace tarry::python {
namespace {

/// A free list. Most views are temporaries, and a trip to the heap would cost a fifth of recording one.
template <class Object>
class Recycler {
 public:
  static Object* make(auto&&... members) {
    return new (count > 0 ? spare[--count] : ::operator new(sizeof(Object))) Object(members...);
  }
  static void destroy(Object* object) noexcept {
    object->~Object();
    count < spare.size() ? void(spare[count++] = object) : ::operator delete(object);
  }

 private:
  static inline std::array<void*, kSpareViewRecords> spare;
  static inline std::size_t count = 0;
};

std::uint64_t last_stamp = 0;

void link(Alias*& list, Alias& member) noexcept {
  member.previous = nullptr;
  member.next = std::exchange(list, &member);
  if (member.next != nullptr) member.next->previous = &member;
}

void unlink(Alias& member) noexcept {
  Alias*& list = member.stale_shape ? member.family->stale : member.family->current;
  (member.previous != nullptr ? member.previous->next : list) = member.next;
  if (member.next != nullptr) member.next->previous = member.previous;
}

}  // namespace

std::unordered_map<const void*, Family*>& gradient_families() {
  static auto* const families = new std::unordered_map<const void*, Family*>;
  return *families;
}

Family& Family::of(TensorObject& tensor, const Placement& placement) {
  if (Family* const family = family_in(tensor)) return *family;
  if (tensor.alias == nullptr) tensor.alias = Recycler<Alias>::make(&tensor, placement);
  Family* const family = Recycler<Family>::make(tensor.alias);
  family->add(*tensor.alias);
  return *family;
}

void Family::add(Alias& member) noexcept {
  member.family = this;
  link(current, member);
  ++members;
  stamp = ++last_stamp;
}

std::size_t Family::count_current() const noexcept {
  std::size_t count = 0;
  for (const Alias* member = current; member != nullptr; member = member->next) ++count;
  return count;
}

void Family::advance(Tensor next, const std::function<bool(const Alias&)>& stays,
                     std::vector<Tensor>& dropped) noexcept {
  dropped.push_back(std::exchange(base, std::move(next)));
  origin = nullptr;
  part.reset();
  for (Alias* member = current; member != nullptr;) {
    Alias& visited = *std::exchange(member, member->next);
    if (!stays(visited)) make_stale(visited, dropped.emplace_back());
  }
  stamp = ++last_stamp;
}

void Family::make_stale(Alias& member, Tensor& dropped) noexcept {
  unlink(member);
  member.stale_shape = member.tensor->handle.shape();
  member.tensor->has_handle = false;
  std::swap(dropped, member.tensor->handle);
  link(stale, member);
}

void Family::make_current(Alias& member, Tensor handle) noexcept {
  unlink(member);
  member.stale_shape.reset();
  member.tensor->handle = std::move(handle);
  member.tensor->has_handle = true;
  link(current, member);
}

void Family::dissolve_if_done() noexcept {
  const bool is_gradient = leaf.requires_grad();
  if (members > 1 || stale != nullptr || (members == 1 && is_gradient)) return;
  if (is_gradient) gradient_families().erase(leaf_identity(leaf));
  if (Alias* const last = current) {
    last->family = nullptr;
    last->tracks_gradients = true;
    if (last->placement.is_row_major) Recycler<Alias>::destroy(std::exchange(last->tensor->alias, nullptr));
  }
  Recycler<Family>::destroy(this);
}

const Placement* placement_of(PyObject* tensor) {
  const Alias* const alias = object_of(tensor).alias;
  return alias != nullptr ? &alias->placement : nullptr;
}

const void* family_of(PyObject* tensor) { return family_in(object_of(tensor)); }

nb::object ViewMaker::wrap(Tensor&& result) const {
  const Placement* const placement = tracker_.placement_of(result);
  nb::object wrapped = checked(python::wrap(std::move(result)));
  if (placement == nullptr) return wrapped;
  PyObject* const view = wrapped.ptr();
  TensorObject& parent = object_of(source_);
  // Another thread may have written the source, or lent it, while the view was recorded.
  const bool is_outdated = !is_same_version(handle_of(source_), value);
  Family& family = Family::of(parent, tracker_.source_placement());
  Alias& alias = *(object_of(view).alias = Recycler<Alias>::make(&object_of(view), *placement));
  alias.tracks_gradients =
      parent.alias->tracks_gradients && (!value.requires_grad() || object_of(view).handle.requires_grad());
  family.add(alias);
  if (Tensor dropped; is_outdated) family.make_stale(alias, dropped);
  return wrapped;
}

void leave_family(TensorObject& tensor) noexcept {
  Alias* const alias = std::exchange(tensor.alias, nullptr);
  Family* const family = alias->family;
  if (family != nullptr) {
    if (family->origin == alias && (family->members > 2 || family->stale != nullptr)) {
      if (!alias->placement.is_row_major) family->part = alias->placement;
      family->base = tensor.handle;
    }
    if (family->origin == alias) family->origin = nullptr;
    unlink(*alias);
    --family->members;
    family->stamp = ++last_stamp;
  }
  Recycler<Alias>::destroy(alias);
  if (family != nullptr) family->dissolve_if_done();
}

nb::object gradient_of(const Tensor& leaf) {
  const Tensor gradient = leaf.grad();
  if (!gradient.defined()) return nb::none();
  nb::object wrapped = checked(wrap(Tensor(gradient)));
  TensorObject& tensor = object_of(wrapped.ptr());
  Placement whole;
  whole.set_row_major(gradient.shape());
  if (const auto known = gradient_families().find(leaf_identity(leaf)); known != gradient_families().end()) {
    tensor.alias = Recycler<Alias>::make(&tensor, whole);
    known->second->add(*tensor.alias);
  } else if (gradient.size() > 0) {
    Family& family = Family::of(tensor, whole);
    family.origin = nullptr;
    family.base = gradient;
    family.leaf = leaf;
    gradient_families().emplace(leaf_identity(leaf), &family);
  }
  return wrapped;
}

void refresh_gradients() {
  std::vector<Tensor> dropped;
  for (const auto& [identity, family] : gradient_families()) {
    Tensor gradient = family->leaf.grad();
    if (!gradient.defined() || is_same_version(gradient, family->base)) continue;
    if (dropped.capacity() <= dropped.size() + family->members)
      dropped.reserve(2 * (dropped.size() + family->members));
    family->advance(std::move(gradient), [](const Alias&) { return false; }, dropped);
  }
}

void disown_gradient(const Tensor& leaf) {
  const auto entry = gradient_families().extract(leaf_identity(leaf));
  if (!entry) return;
  const Tensor dropped = std::move(entry.mapped()->leaf);
  entry.mapped()->dissolve_if_done();
}

}  // namespace tarry::python
