#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bindings.h"
#include "tarry/memory.h"

// Python objects as the library's arguments. Each `from_python` gives false for an object of the wrong type,
// and throws for one of the right type whose value will not do.

namespace tarry::python {

/// The value of a tensor object, for an op. If another library can write its memory, this is a snapshot: the
/// op may keep it for a gradient, or return it as it is.
inline Tensor value_of(PyObject* object) {
  const Tensor& handle = handle_of(object);
  if (sharing(handle) == Sharing::Exported) [[unlikely]]
    return snapshot(handle, here());
  return handle;
}

/// A tensor, or anything that `asarray` takes.
bool from_python(PyObject* object, Tensor& tensor);
/// A sequence of them.
bool from_python(PyObject* object, std::vector<Tensor>& tensors);
/// A number of Python's or NumPy's, or a tensor of rank 0, which is read back unless that cuts a gradient.
bool from_python(PyObject* object, std::optional<Scalar>& number);
bool from_python(PyObject* object, double& number);
/// An integer, or a sequence of them.
bool from_python(PyObject* object, Shape& shape);
bool from_python(PyObject* object, Axes& axes);
/// A dtype, its name, NumPy's dtype, or one of the types `bool`, `int` and `float`, which are 64 bits wide.
bool from_python(PyObject* object, DType& dtype);
/// A device or its name. None is the default device.
bool from_python(PyObject* object, Device& device);

PyObject* to_python(const Shape& shape) noexcept;
PyObject* to_python(Scalar number) noexcept;
PyObject* to_python(DType dtype) noexcept;
PyObject* to_python(Device device) noexcept;

/// Nothing for what is not a number. An integer past 64 bits is an error, unless it is `for_floats`.
std::optional<Scalar> number_from(PyObject* object, bool for_floats = false);

inline bool is_nesting(PyObject* object) {
  return PyList_Check(object) || PyTuple_Check(object) || PyRange_Check(object);
}

/// Whether it is a number or a sequence of Python's own, and so has no dtype.
inline bool is_plain_data(PyObject* object) {
  return is_nesting(object) || PyLong_Check(object) || PyFloat_CheckExact(object);
}

/// It is a `float` too, but one that names its precision.
inline bool is_numpy_float64(PyObject* object) {
  return std::string_view(Py_TYPE(object)->tp_name) == "numpy.float64";
}

/// Throws if `x` requires gradients here. `use` is what it would become, as in "a plain number".
void refuse_to_cut_gradient(const Tensor& x, std::string_view use, const CallSite& site);

/// What an `Operand` refers to.
struct TensorOrNumber {
  Tensor tensor;
  Scalar number = 0;

  bool load(PyObject* object, bool for_floats = false) {
    if (is_tensor(object)) {
      tensor = value_of(object);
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

/// The tensors beside some plain numbers, which take their device, and their dtype within its kind.
struct Neighbours {
  void add(const Tensor& tensor);

  std::optional<DType> real{};
  std::optional<DType> integer{};
  std::optional<Device> device{};
};

/// What `asarray` may be told.
struct ArrayOptions {
  std::optional<DType> dtype{};
  std::optional<Device> device{};
  bool borrow = false;
  Neighbours beside{};
};
/// From a number, nested sequences or another library's array. Undefined for anything else.
Tensor import_array(PyObject* object, const ArrayOptions& options, const CallSite& site);
/// From a number, or nested sequences of them. Undefined for anything else.
Tensor import_numbers(PyObject* object, const ArrayOptions& options, const CallSite& site);
/// From nested sequences, which may hold arrays too.
Tensor import_sequence(PyObject* sequence, const ArrayOptions& options, const CallSite& site);
/// A tensor for each item. The others are the neighbours of those that are plain data.
std::vector<Tensor> import_each(PyObject* sequence, const ArrayOptions& options, const CallSite& site);

/// The place of `name` among `choices`, which list an enumeration's values in order.
int choice(std::string_view name, std::initializer_list<std::string_view> choices, const CallSite& site);

/// As in "expected a tensor, not str".
[[noreturn]] void refuse_type(const CallSite& site, std::string_view expected, PyObject* found);

}  // namespace tarry::python
