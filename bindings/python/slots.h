#pragma once

#include <vector>

#include "bindings.h"

// The parts of the `Tensor` type that other files supply. Each appends its slots.

namespace tarry::python {

using Slots = std::vector<PyType_Slot>;

void add_operator_slots(Slots& slots);
void add_subscript_slots(Slots& slots);
void add_export_slots(Slots& slots);

template <class Function>
PyType_Slot slot(int id, Function* function) {
  return {id, reinterpret_cast<void*>(function)};
}

/// The entry for a function that takes its arguments as CPython has them. `doc` opens with its signature.
inline PyMethodDef fast_function(const char* name,
                                 PyObject* (*function)(PyObject*, PyObject* const*, Py_ssize_t),
                                 const char* doc) {
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(function)), METH_FASTCALL, doc};
}

/// `functions` ends with an empty entry, and lasts as long as the module.
inline void define_functions(nb::module_& module, PyMethodDef* functions) {
  if (PyModule_AddFunctions(module.ptr(), functions) != 0) throw nb::python_error();
}

}  // namespace tarry::python
