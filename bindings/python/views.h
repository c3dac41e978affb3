#pragma once

#include <functional>
#include <optional>

#include "bindings.h"
#include "tarry/aliasing.h"

// Views alias as NumPy's do. A tensor and its views are a family, which has one base, and each member has its
// place in that base. A write to a member makes the base's next version, and leaves the other members stale
// until they are next read. All versions are immutable values, so ops that were recorded earlier still see
// the old ones, and nothing here changes what fuses.

namespace tarry::python {

/// Null for a tensor that lies in row-major order in a base of its own.
const Placement* placement_of(PyObject* tensor);

/// While it lives, the views that are made of `value` can be wrapped as aliases of `source`.
class ViewMaker {
 public:
  explicit ViewMaker(PyObject* source)
      : value(handle_of(source)), source_(source), tracker_(value, placement_of(source)) {}

  /// An alias if `result` is a view, and else a tensor of its own.
  nb::object wrap(Tensor&& result) const;

  const Tensor value;

 private:
  PyObject* source_;
  ViewTracker tracker_;
};

/// A copy of one element, which refuses `element[...] = value`.
inline nb::object wrap_element(Tensor&& element) {
  nb::object wrapped = checked(wrap(std::move(element)));
  reinterpret_cast<TensorObject*>(wrapped.ptr())->is_element = true;
  return wrapped;
}

/// Refuses a view that holds an element twice.
void require_writable(PyObject* tensor, const CallSite& site);
/// Writes to a tensor. `change` turns a copy of its handle into the next version, and is called again if
/// another thread writes meanwhile.
void modify(PyObject* tensor, const std::function<void(Tensor&)>& change);

/// Gives a tensor a handle to the same value that differs in its gradients.
void retrack(PyObject* tensor, Tensor handle);

/// What the members of one family have in common. Null for a tensor that aliases no other.
const void* family_of(PyObject* tensor);
/// False if two tensors surely share no element.
bool may_share_elements(PyObject* a, PyObject* b);

/// Takes the handle of a tensor that aliases no other. Other threads wait for `give_back` before they use it.
Tensor borrow_handle(PyObject* tensor);
void give_back(PyObject* tensor, Tensor handle) noexcept;

/// A leaf's `grad`, or None. A write to it reaches the leaf.
nb::object gradient_of(const Tensor& leaf);
/// Shows in those what `backward` has added.
void refresh_gradients();
/// For a leaf whose `grad` is about to be replaced: those that were given out keep the old one.
void disown_gradient(const Tensor& leaf);

/// For a tensor's destructor.
void leave_family(TensorObject& tensor) noexcept;

}  // namespace tarry::python
