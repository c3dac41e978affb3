#pragma once

#include <span>
#include <vector>

#include "bindings.h"

// A nest is lists, tuples and dicts inside each other, as Python programs keep their tensors. Anything else
// in it is a leaf.

namespace tarry::python {

inline bool is_list_or_tuple(PyObject* object) { return PyTuple_Check(object) || PyList_Check(object); }
inline bool is_container(PyObject* object) { return is_list_or_tuple(object) || PyDict_Check(object); }

/// Converting an item can run Python code, which could resize a list but not a tuple.
inline nb::tuple items_of(PyObject* sequence) {
  return nb::steal<nb::tuple>(checked(PySequence_Tuple(sequence)).release());
}

/// While it lives, it counts towards Python's recursion limit. For walks over data that may contain itself.
class Descent {
 public:
  Descent() {
    if (Py_EnterRecursiveCall(" in nested data") != 0) throw nb::python_error();
  }
  ~Descent() { Py_LeaveRecursiveCall(); }
  Descent(const Descent&) = delete;
  Descent& operator=(const Descent&) = delete;
};

/// Calls `leaf` for each leaf in order. Before a container's values, it calls `open(container, size)`, and
/// before each of a dict's values `key`.
template <bool (*kIsContainer)(PyObject*) = is_container>
void walk(PyObject* nest, auto&& leaf, auto&& open, auto&& key) {
  if (is_tensor(nest) || !kIsContainer(nest)) return leaf(nest);
  const Descent descent;
  const bool is_dict = PyDict_Check(nest);
  const nb::tuple items = items_of(nest);
  open(nest, items.size());
  for (const nb::handle item : items) {
    if (is_dict) key(item.ptr());
    walk<kIsContainer>(is_dict ? checked(PyObject_GetItem(nest, item.ptr())).ptr() : item.ptr(), leaf, open,
                       key);
  }
}

/// A copy of `nest`, with `change(leaf)` for each leaf, in the order of `walk`.
template <bool (*kIsContainer)(PyObject*) = is_container>
nb::object map_leaves(PyObject* nest, auto&& change) {
  if (!kIsContainer(nest)) return change(nest);
  const Descent descent;
  const nb::tuple items = items_of(nest);
  if (PyDict_Check(nest)) {
    nb::object copy = nb::handle(nest).attr("copy")();
    for (const nb::handle key : items)
      copy[key] = map_leaves<kIsContainer>(nb::object(copy[key]).ptr(), change);
    return copy;
  }
  nb::object changed = checked(PyTuple_New(static_cast<Py_ssize_t>(items.size())));
  for (Py_ssize_t place = 0; const nb::handle item : items)
    PyTuple_SET_ITEM(changed.ptr(), place++, map_leaves<kIsContainer>(item.ptr(), change).release().ptr());
  if (PyList_Check(nest)) return checked(PySequence_List(changed.ptr()));
  const bool is_named = !PyTuple_CheckExact(nest) && nb::hasattr(nest, "_make");
  return is_named ? nb::handle(nest).attr("_make")(changed) : changed;
}

/// Appends the tensors in `nest`. Other leaves are skipped.
inline void collect_tensors(PyObject* nest, std::vector<Tensor>& tensors) {
  const auto keep = [&](PyObject* leaf) {
    if (is_tensor(leaf)) tensors.push_back(handle_of(leaf));
  };
  walk(nest, keep, [](PyObject*, std::size_t) {}, [](PyObject*) {});
}

/// A copy of `nest`, with `tensors` in the places of those that `collect_tensors` finds.
inline nb::object replace_tensors(nb::handle nest, std::span<const Tensor> tensors) {
  return map_leaves(nest.ptr(), [&](PyObject* leaf) {
    if (!is_tensor(leaf)) return nb::borrow(leaf);
    if (tensors.empty()) refuse(PyExc_RuntimeError, here(), "a container changed during the call");
    return checked(wrap(Tensor(std::exchange(tensors, tensors.subspan(1)).front())));
  });
}

}  // namespace tarry::python
