#pragma once

#include <string_view>
#include <utility>

#include <nanobind/nanobind.h>

#include "tarry/tensor.h"

// What every file of the module needs: the Python form of a tensor, the caller's line, and errors. A file
// that adds names has one function, `define_<topic>(nb::module_&)`, which module.cpp calls.
//
// No binding needs to release the GIL round a call that computes or waits for a stream: see interpreter.cpp.

namespace nb = nanobind;

namespace tarry::python {

struct Alias;

/// A `tarry.Tensor`. It is a plain CPython type, since nanobind's instances cost as much as recording an op.
struct TensorObject {
  PyObject base;
  Tensor handle;    ///< A write rebinds it, and keeps its shape, dtype and device.
  PyObject* shape;  ///< The tuple, once it has been asked for.
  PyObject* weak_references;
  Alias* alias = nullptr;   ///< See views.h.
  bool has_handle = true;   ///< Unless it is a stale view, or a captured function is writing it in place.
  bool is_element = false;  ///< It came of `x[i, j]`, which is a copy, as in NumPy.
};

extern PyTypeObject* tensor_type;

inline bool is_tensor(PyObject* object) { return Py_IS_TYPE(object, tensor_type); }

/// Brings a stale view up to date, or waits for a captured function. It may throw.
void recover_handle(TensorObject& tensor);

/// The present value of `object`, which must be a tensor. Pass a copy to the library: a call may give up the
/// GIL, and another thread may then rebind this handle.
inline const Tensor& handle_of(PyObject* object) {
  auto& tensor = *reinterpret_cast<TensorObject*>(object);
  if (!tensor.has_handle) [[unlikely]]
    recover_handle(tensor);
  return tensor.handle;
}

/// Gives a tensor its next version, of the same shape, dtype and device. Its base and their views see it too.
void write_through(PyObject* object, Tensor version);

/// A new reference to a tensor that aliases no other, or null with an error set. `tensor` must be defined.
PyObject* wrap(Tensor&& tensor) noexcept;

/// The line of Python that is running. Needs the GIL.
CallSite here() noexcept;

/// Raises `type`, with a message of the same form as the library's.
[[noreturn]] void refuse(PyObject* type, const CallSite& site, std::string_view problem);

/// Makes the exception that is being handled Python's current error.
void set_python_error() noexcept;

/// The body of a type slot or a `METH_FASTCALL` function, which must not throw.
template <class Body, class Result = decltype(std::declval<Body>()())>
Result guarded(Body body, Result failure = nullptr) noexcept {
  try {
    return body();
  } catch (...) {
    set_python_error();
    return failure;
  }
}

/// Takes over what a function of CPython's returned, and throws if that failed.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

/// While it lives, other Python threads run. For long work that is not a stream's, such as reading a file.
class WithoutGil {
 public:
  WithoutGil() noexcept;
  ~WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

 private:
  void* thread_;
};

/// Runs a clean-up that needs the GIL, from any thread. Once Python is exiting, it does not.
void clean_up_with_gil(void (*clean_up)(void*), void* argument) noexcept;

}  // namespace tarry::python
