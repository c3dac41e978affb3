#include <bit>

#include "capture_object.h"
#include "conversions.h"
#include "nests.h"
#include "purity.h"
#include "views.h"

namespace tarry::python {

bool is_plain_container(PyObject* object) {
  if (PyTuple_CheckExact(object) || PyList_CheckExact(object) || PyDict_CheckExact(object)) return true;
  if (PyTuple_Check(object)) return Py_TYPE(object)->tp_dictoffset == 0 && nb::hasattr(object, "_make");
  return PyDict_Check(object) && !is_python_class(Py_TYPE(object));
}

bool is_array(PyObject* leaf) {
  static PyObject* const name = PyUnicode_InternFromString("__dlpack__");
  return is_tensor(leaf) || _PyType_Lookup(Py_TYPE(leaf), name) != nullptr;
}

Arguments::Arguments(CaptureObject& capture) : capture_(capture) {
  sources.reserve(kInlineArguments);
  tensors.reserve(kInlineArguments);
  words.reserve(2 * kInlineArguments);
}

void Arguments::add(PyObject* nest) {
  const auto open = [&](PyObject* container, std::size_t size) {
    note(Tag::Container, size);
    if (!PyTuple_CheckExact(container)) note(Tag::Numbered, number_of(nb::handle(container).type().ptr()));
  };
  walk<is_plain_container>(
      nest, [&](PyObject* leaf) { add_leaf(leaf); }, open, [&](PyObject* key) { add_other(key); });
}

void Arguments::add_leaf(PyObject* leaf) {
  if (is_tensor(leaf)) return add_tensor(leaf);
  if (Tensor copied; is_array(leaf) && from_python(leaf, copied)) {
    note(Tag::Array);
    arrays.push_back(sources.size());
    sources.push_back(checked(wrap(Tensor(copied))));
    return tensors.push_back(std::move(copied));
  }
  add_other(leaf);
}

void Arguments::add_tensor(PyObject* tensor) {
  note(Tag::Tensor);
  sources.push_back(nb::borrow(tensor));
  tensors.push_back(handle_of(tensor));
  // Strides are part of the key, since they decide which of its reshapes are views.
  const Placement* const placement = placement_of(tensor);
  if (placement == nullptr || placement->is_row_major) return;
  for (const std::int64_t stride : placement->strides) note(Tag::Strides, stride);
}

void Arguments::add_other(PyObject* leaf) {
  if (leaf == Py_None) return note(Tag::None);
  if (PyBool_Check(leaf)) return note(Tag::Bool, leaf == Py_True ? 1 : 0);
  if (PyUnicode_CheckExact(leaf)) return note(Tag::Numbered, number_of(leaf));
  if (PyFloat_CheckExact(leaf)) {  // By its bits, since -0.0 equals 0.0.
    note(Tag::Float);
    return words.push_back(std::bit_cast<std::uint64_t>(PyFloat_AS_DOUBLE(leaf)));
  }
  int overflow = 0;
  const std::int64_t value = PyLong_CheckExact(leaf) ? PyLong_AsLongLongAndOverflow(leaf, &overflow) : 0;
  if (PyLong_CheckExact(leaf) && overflow == 0) {
    note(Tag::Integer);
    return words.push_back(value);
  }
  note(Tag::Object);
  objects.push_back(nb::borrow(leaf));
}

/// Equal names have one number. One that was forgotten gets a new number, and so records again.
std::uint64_t Arguments::number_of(PyObject* name) {
  if (PyObject* const known = PyDict_GetItemWithError(capture_.numbering, name))
    return PyLong_AsUnsignedLongLong(known);
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  if (PyDict_GET_SIZE(capture_.numbering) >= kMaxNumberedArguments) PyDict_Clear(capture_.numbering);
  const std::uint64_t number = capture_.next_number++;
  nb::handle(capture_.numbering)[nb::handle(name)] = number;
  return number;
}

}  // namespace tarry::python
