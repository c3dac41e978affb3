#include "conversions.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "nests.h"
#include "tarry/gradients.h"

namespace tarry::python {
namespace {

Scalar integer_from(PyObject* integer, bool for_floats) {
  int overflow = 0;
  const std::int64_t value = PyLong_AsLongLongAndOverflow(integer, &overflow);
  if (overflow == 0) return value;
  if (for_floats) {
    const double rounded = PyLong_AsDouble(integer);
    if (PyErr_Occurred() == nullptr) return rounded;
  } else {
    const std::uint64_t large = PyLong_AsUnsignedLongLong(integer);
    if (PyErr_Occurred() == nullptr) return large;
  }
  PyErr_Clear();
  refuse(PyExc_OverflowError, here(), "an integer does not fit in 64 bits");
}

/// NumPy's scalars are registered with these classes, and arrays are not.
bool is_number(PyObject* object, const char* kind) {
  return PyNumber_Check(object) != 0 && PySequence_Check(object) == 0 &&
         nb::isinstance(nb::handle(object), nb::module_::import_("numbers").attr(kind));
}

bool append_size(PyObject* object, Shape& shape) {
  if (PyIndex_Check(object) == 0) return false;
  const Py_ssize_t size = PyNumber_AsSsize_t(object, PyExc_OverflowError);
  if (size == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  shape.push_back(size);
  return true;
}

}  // namespace

std::optional<Scalar> number_from(PyObject* object, bool for_floats) {
  if (PyBool_Check(object)) return object == Py_True;
  if (PyLong_Check(object)) return integer_from(object, for_floats);
  if (PyFloat_Check(object)) return PyFloat_AS_DOUBLE(object);
  if (is_number(object, "Integral")) return integer_from(checked(PyNumber_Index(object)).ptr(), for_floats);
  if (is_number(object, "Real")) return PyFloat_AS_DOUBLE(checked(PyNumber_Float(object)).ptr());
  return std::nullopt;
}

bool from_python(PyObject* object, Tensor& tensor) {
  tensor = is_tensor(object) ? value_of(object) : import_array(object, {}, here().named("asarray"));
  return tensor.defined();
}

bool from_python(PyObject* object, std::vector<Tensor>& tensors) {
  if (!is_list_or_tuple(object)) return false;
  tensors = import_each(object, {}, here().named("asarray"));
  return true;
}

void refuse_to_cut_gradient(const Tensor& x, std::string_view use, const CallSite& site) {
  if (!x.requires_grad() || !grad_enabled()) return;
  refuse(PyExc_ValueError, site,
         fmt::format("the tensor requires gradients, and none flows through {}; detach it", use));
}

bool from_python(PyObject* object, std::optional<Scalar>& number) {
  number = number_from(object);
  if (Tensor tensor; !number && from_python(object, tensor) && tensor.ndim() == 0) {
    const CallSite site = here();
    refuse_to_cut_gradient(tensor, "an argument that is a plain number", site);
    number = tensor.item(site);
  }
  return number.has_value();
}

bool from_python(PyObject* object, double& number) {
  if (is_tensor(object)) {
    const CallSite site = here();
    refuse_to_cut_gradient(handle_of(object), "an argument that is a plain number", site);
  }
  number = PyFloat_AsDouble(object);
  if (PyErr_Occurred() == nullptr) return true;
  if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw nb::python_error();
  PyErr_Clear();
  return false;
}

bool from_python(PyObject* object, Shape& shape) {
  if (PyLong_Check(object)) return append_size(object, shape);
  if (!is_list_or_tuple(object)) {
    const bool is_sequence = PySequence_Check(object) != 0 && PySequence_Size(object) >= 0;
    PyErr_Clear();  // An array of rank 0 has no length.
    if (!is_sequence) return append_size(object, shape);
  }
  const nb::tuple items = items_of(object);
  if (items.size() > kMaxRank) {
    refuse(PyExc_ValueError, here(),
           fmt::format("a tensor has at most {} axes, not {}", kMaxRank, items.size()));
  }
  for (const nb::handle item : items) {
    if (!append_size(item.ptr(), shape)) return false;
  }
  return true;
}

bool from_python(PyObject* object, Axes& axes) {
  if (object == Py_None) return true;
  Shape list;
  if (!from_python(object, list)) return false;
  axes = list;
  return true;
}

PyObject* to_python(const Shape& shape) noexcept {
  nb::object tuple = nb::steal(PyTuple_New(shape.rank()));
  for (int axis = 0; tuple.is_valid() && axis < shape.rank(); ++axis) {
    PyObject* const size = PyLong_FromLongLong(shape[axis]);
    if (size == nullptr) return nullptr;
    PyTuple_SET_ITEM(tuple.ptr(), axis, size);
  }
  return tuple.release().ptr();
}

PyObject* to_python(Scalar number) noexcept {
  switch (number.dtype()) {
    case DType::Bool: return PyBool_FromLong(number.to_int64());
    case DType::Int64: return PyLong_FromLongLong(number.to_int64());
    case DType::UInt64: return PyLong_FromUnsignedLongLong(number.bits_as(DType::UInt64));
    default: return PyFloat_FromDouble(number.to_double());
  }
}

int choice(std::string_view name, std::initializer_list<std::string_view> choices, const CallSite& site) {
  const auto* const found = std::ranges::find(choices, name);
  if (found != choices.end()) return static_cast<int>(found - choices.begin());
  refuse(PyExc_ValueError, site, fmt::format("'{}' is not one of '{}'", name, fmt::join(choices, "', '")));
}

void refuse_type(const CallSite& site, std::string_view expected, PyObject* found) {
  refuse(PyExc_TypeError, site, fmt::format("expected {}, not {}", expected, Py_TYPE(found)->tp_name));
}

}  // namespace tarry::python
