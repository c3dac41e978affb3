#pragma once

#include <string>
#include <string_view>

#include "bindings.h"

// What a captured function may take on trust: libraries whose functions depend only on their arguments.

namespace tarry::python {

/// Whether a module's functions have no effects and read no state, but for those that `is_impure` names.
bool is_pure_module(std::string_view module);
/// As for `numpy.random` or `tarry.save`.
bool is_impure(std::string_view module, std::string_view name);

/// An attribute that is a string, or else nothing.
std::string text_attribute(nb::handle object, const char* name);
/// Whether a function or a type comes from a pure module, and is no exception there.
bool is_pure(nb::handle definition);

/// Taken as a sign of immutability: by convention, only such objects hash by value.
bool hashes_by_value(const PyTypeObject* type);
/// Whether every call may return this very object: a number, a string, a dtype or the like.
bool is_immutable(PyObject* object);

/// Whether a `class` statement made it. Its instances keep all their own state in attributes.
bool is_python_class(const PyTypeObject* type);
/// The first of its bases that is not one.
PyTypeObject* native_base(PyTypeObject* type);

}  // namespace tarry::python
