// The type `tarry.capture`. It is a plain CPython type, since nanobind's dispatch would cost as much as a
// replay.

#include <Python.h>
#include <structmember.h>

#include "capture_object.h"
#include "conversions.h"
#include "scopes.h"
#include "slots.h"
#include "survey.h"

namespace tarry::python {
namespace {

PyTypeObject* capture_type = nullptr;

CaptureObject& capture_of(PyObject* self) { return *reinterpret_cast<CaptureObject*>(self); }

PyObject* call(PyObject* self, PyObject* const* first, std::size_t count, PyObject* names) {
  return guarded([&] {
    const std::span values(first,
                           PyVectorcall_NARGS(count) + (names != nullptr ? PyTuple_GET_SIZE(names) : 0));
    follow_task();
    return call_captured(capture_of(self), values, names).release().ptr();
  });
}

PyObject* create(PyTypeObject* type, PyObject* args, PyObject* kwargs) {
  return guarded([&]() -> PyObject* {
    static const char* names[] = {"function", nullptr};
    PyObject* function = nullptr;
    if (PyArg_ParseTupleAndKeywords(args, kwargs, "O:capture", const_cast<char**>(names), &function) == 0)
      return nullptr;
    if (PyCallable_Check(function) == 0) refuse_type(here().named("capture"), "a function", function);
    nb::object self = checked(type->tp_alloc(type, 0));
    CaptureObject& capture = capture_of(self.ptr());
    capture.call = call;
    capture.function = Py_NewRef(function);
    capture.numbering = nb::dict().release().ptr();
    capture.kept = nb::dict().release().ptr();
    capture.recordings = new Recordings;
    nb::module_::import_("functools")
        .attr("update_wrapper")(self, nb::handle(function), nb::arg("updated") = nb::tuple());
    return self.release().ptr();
  });
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(capture_of(self).attributes);
  Py_VISIT(capture_of(self).function);
  Py_VISIT(capture_of(self).numbering);
  Py_VISIT(capture_of(self).kept);
  return 0;
}

void deallocate(PyObject* self) {
  PyObject_GC_UnTrack(self);
  CaptureObject& capture = capture_of(self);
  if (capture.weak_references != nullptr) PyObject_ClearWeakRefs(self);
  delete capture.recordings;
  for (PyObject* const held : {capture.attributes, capture.function, capture.numbering, capture.kept})
    Py_XDECREF(held);
  PyTypeObject* const type = Py_TYPE(self);
  type->tp_free(self);
  Py_DECREF(type);
}

PyObject* bind_as_method(PyObject* self, PyObject* instance, PyObject*) {
  return instance == nullptr || instance == Py_None ? Py_NewRef(self) : PyMethod_New(self, instance);
}

/// A decorated function is pickled by its name, as a plain one is. Any other is captured again.
PyObject* reduce(PyObject* self, PyObject*) {
  return guarded([&] {
    const nb::object name = nb::getattr(self, "__qualname__", nb::str(""));
    nb::object found = nb::borrow(
        PyDict_GetItem(PyImport_GetModuleDict(), nb::getattr(self, "__module__", nb::none()).ptr()));
    for (const nb::handle part : name.attr("split")("."))
      found = nb::getattr(found.is_valid() ? found : nb::none(), part, nb::none());
    nb::object recipe =
        found.is(self)
            ? name
            : nb::make_tuple(nb::handle(capture_type), nb::make_tuple(nb::handle(capture_of(self).function)));
    return recipe.release().ptr();
  });
}

}  // namespace

CaptureObject* as_capture(PyObject* object) {
  return Py_IS_TYPE(object, capture_type) ? &capture_of(object) : nullptr;
}

std::size_t offset_of_captured(PyObject* object) {
  return as_capture(object) != nullptr ? offsetof(CaptureObject, function) : 0;
}

void define_capture(nb::module_& module) {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(CaptureObject, call), READONLY},
      {"__dictoffset__", T_PYSSIZET, offsetof(CaptureObject, attributes), READONLY},
      {"__weaklistoffset__", T_PYSSIZET, offsetof(CaptureObject, weak_references), READONLY},
      {},
  };
  static PyMethodDef methods[] = {{"__reduce__", reduce, METH_NOARGS, nullptr}, {}};
  static char doc[] =
      "capture(function)\n--\n\n"
      "Records `function` once, and from then on runs its kernels with next to no host work.\n\n"
      "It gives what the plain function gives. Tensors among its arguments, its closure, its globals and "
      "their "
      "attributes are read at each call, and a change to any other value there records again. A function "
      "with "
      "effects that a replay cannot repeat runs each time, and `explain` says why. Reading a tensor back "
      "inside "
      "is an error.";
  Slots slots = {slot(Py_tp_new, create),
                 slot(Py_tp_call, PyVectorcall_Call),
                 slot(Py_tp_traverse, traverse),
                 slot(Py_tp_dealloc, deallocate),
                 slot(Py_tp_members, members),
                 slot(Py_tp_methods, methods),
                 slot(Py_tp_descr_get, bind_as_method),
                 slot(Py_tp_doc, doc),
                 {}};
  PyType_Spec spec{
      "tarry.capture", sizeof(CaptureObject), 0,
      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_IMMUTABLETYPE,
      slots.data()};
  nb::object type = checked(PyType_FromSpec(&spec));
  module.attr("capture") = type;
  capture_type = reinterpret_cast<PyTypeObject*>(type.release().ptr());
}

}  // namespace tarry::python
