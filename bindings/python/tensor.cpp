// The `Tensor` type: allocation, deallocation and attributes.

#include <array>
#include <cstddef>

#include <Python.h>
#include <structmember.h>

#include "conversions.h"
#include "slots.h"
#include "tarry/shaping.h"
#include "tuning.h"
#include "views.h"

namespace tarry::python {

PyTypeObject* tensor_type = nullptr;

namespace {

/// A free list, since most tensors are temporaries that die within an expression.
std::array<TensorObject*, kSpareTensors> spare_objects;
std::size_t spare_count = 0;

void deallocate(PyObject* self) {
  auto* const object = reinterpret_cast<TensorObject*>(self);
  if (object->weak_references != nullptr) PyObject_ClearWeakRefs(self);
  Py_XDECREF(object->shape);
  if (object->alias != nullptr) leave_family(*object);
  object->handle.~Tensor();
  if (spare_count < spare_objects.size()) {
    spare_objects[spare_count++] = object;
  } else {
    PyObject_Free(object);
  }
  Py_DECREF(tensor_type);
}

PyObject* shape(PyObject* self, void*) {
  return guarded([&] {
    auto* const object = reinterpret_cast<TensorObject*>(self);
    const Shape& sizes = handle_of(self).shape();  // Even if it is cached: `capture` must see the read.
    if (object->shape == nullptr) object->shape = to_python(sizes);
    return Py_XNewRef(object->shape);
  });
}

PyObject* dtype(PyObject* self, void*) {
  return guarded([&] { return to_python(handle_of(self).dtype()); });
}
PyObject* device(PyObject* self, void*) {
  return guarded([&] { return to_python(handle_of(self).device()); });
}
PyObject* ndim(PyObject* self, void*) {
  return guarded([&] { return PyLong_FromLong(handle_of(self).ndim()); });
}
PyObject* size(PyObject* self, void*) {
  return guarded([&] { return PyLong_FromLongLong(handle_of(self).size()); });
}

template <Tensor (*kView)(const Tensor&, CallSite)>
PyObject* view(PyObject* self, void*) {
  return guarded([&] {
    const ViewMaker maker(self);
    return maker.wrap(kView(maker.value, here())).release().ptr();
  });
}

PyObject* representation(PyObject* self) {
  return guarded([&] { return PyUnicode_FromString(to_string(Tensor(handle_of(self))).c_str()); });
}

}  // namespace

PyObject* wrap(Tensor&& tensor) noexcept {
  void* const memory = spare_count > 0 ? spare_objects[--spare_count] : PyObject_Malloc(sizeof(TensorObject));
  if (memory == nullptr) return PyErr_NoMemory();
  return PyObject_Init(&(new (memory) TensorObject{{}, std::move(tensor), nullptr, nullptr})->base,
                       tensor_type);
}

void define_tensor(nb::module_& module) {
  static PyGetSetDef attributes[] = {
      {"shape", shape, nullptr, "The size of each axis."},
      {"dtype", dtype, nullptr, "The type of the elements."},
      {"device", device, nullptr, "Where the elements are."},
      {"ndim", ndim, nullptr, "The number of axes."},
      {"size", size, nullptr, "The number of elements."},
      {"T", view<reverse_axes>, nullptr, "All axes reversed."},
      {"mT", view<matrix_transpose>, nullptr, "The last two axes swapped."},
      {},
  };
  static PyMemberDef members[] = {
      {"__weaklistoffset__", T_PYSSIZET, offsetof(TensorObject, weak_references), READONLY},
      {},
  };
  static char doc[] = "An array, which may not have been computed yet. See `asarray`.";
  Slots slots = {
      slot(Py_tp_dealloc, deallocate),
      slot(Py_tp_repr, representation),
      slot(Py_tp_hash, PyBaseObject_Type.tp_hash),  // By identity, so that a parameter can be a key.
      slot(Py_tp_getset, attributes),
      slot(Py_tp_members, members),
      slot(Py_tp_doc, doc),
  };
  add_operator_slots(slots);
  add_subscript_slots(slots);
  add_export_slots(slots);
  slots.emplace_back();

  PyType_Spec spec{"tarry.Tensor", sizeof(TensorObject), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots.data()};
  nb::object type = checked(PyType_FromSpec(&spec));
  type.attr("__array_priority__") = 1000;  // NumPy's operators then defer to ours.
  module.attr("Tensor") = type;
  tensor_type = reinterpret_cast<PyTypeObject*>(type.release().ptr());
}

}  // namespace tarry::python
