#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bindings.h"

// Python objects as the library's arguments. Each `from_python` gives false for an object of the wrong type,
// and throws for one of the right type whose value will not do.

namespace tarry::python {

/// A tensor, or anything that `asarray` takes.
bool from_python(PyObject* object, Tensor& tensor);
/// A sequence of them.
bool from_python(PyObject* object, std::vector<Tensor>& tensors);
/// A number of Python's or NumPy's, or a tensor of rank 0, which is read back.
bool from_python(PyObject* object, std::optional<Scalar>& number);
/// An integer, or a sequence of them.
bool from_python(PyObject* object, Shape& shape);
bool from_python(PyObject* object, Axes& axes);
/// A dtype, its name, NumPy's dtype, or one of the types `bool`, `int` and `float`.
bool from_python(PyObject* object, DType& dtype);
/// A device or its name. None is the default device.
bool from_python(PyObject* object, Device& device);

PyObject* to_python(const Shape& shape) noexcept;
PyObject* to_python(Scalar number) noexcept;
PyObject* to_python(DType dtype) noexcept;
PyObject* to_python(Device device) noexcept;

/// Nothing for what is not a number. An integer past 64 bits is an error, unless it is `for_floats`.
std::optional<Scalar> number_from(PyObject* object, bool for_floats = false);

/// What an `Operand` refers to.
struct TensorOrNumber {
  Tensor tensor;
  Scalar number = 0;

  bool load(PyObject* object, bool for_floats = false) {
    if (is_tensor(object)) {
      tensor = handle_of(object);
    } else if (PyFloat_CheckExact(object)) {
      number = PyFloat_AS_DOUBLE(object);
    } else if (const auto other = number_from(object, for_floats)) {
      number = *other;
    } else {
      return from_python(object, tensor);
    }
    return true;
  }
  Operand operand() const { return tensor.defined() ? Operand(tensor) : Operand(number); }
};

/// What `asarray` may be told.
struct ArrayOptions {
  std::optional<DType> dtype{};
  std::optional<Device> device{};
  bool borrow = false;
};
/// From a number, nested sequences or another library's array. Undefined for anything else.
Tensor import_array(PyObject* object, const ArrayOptions& options, const CallSite& site);

/// The place of `name` among `choices`, which list an enumeration's values in order.
int choice(std::string_view name, std::initializer_list<std::string_view> choices, const CallSite& site);

/// As in "expected a tensor, not str".
[[noreturn]] void refuse_type(const CallSite& site, std::string_view expected, PyObject* found);

}  // namespace tarry::python
