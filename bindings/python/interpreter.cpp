// How the library and the interpreter share threads and errors.
//
// The library calls a hook before it computes or waits for a stream's lock, and another once it has let go of
// that lock. The GIL is released between the two. So no thread waits for a stream with the GIL held, none
// waits for the GIL with a stream's lock held, and a call that only records never touches the GIL.

#include <cxxabi.h>
#include <fmt/core.h>
#include <unistd.h>

#include "bindings.h"
#include "interrupts.h"
#include "tarry/callers.h"
#include "tarry/control.h"
#include "tarry/io.h"

namespace tarry::python {
namespace {

/// `PyGILState_Check` always says yes once a subinterpreter has existed.
bool holds_gil() noexcept {
#if PY_VERSION_HEX >= 0x030D0000
  return PyThreadState_GetUnchecked() != nullptr;
#elif PY_VERSION_HEX >= 0x030C0000
  return _PyThreadState_UncheckedGet() != nullptr;
#else
  const PyThreadState* const holder = _PyThreadState_UncheckedGet();  // Whichever thread's.
  return holder != nullptr && holder == PyGILState_GetThisThreadState();
#endif
}

void* release_gil() noexcept { return nb::is_alive() && holds_gil() ? PyEval_SaveThread() : nullptr; }

/// An exiting Python ends a daemon thread that asks for the GIL by unwinding it, which through a destructor
/// would abort the process. Such a thread sleeps instead.
void take_gil(auto take) noexcept {
  try {
    take();
  } catch (...) {
    for (;;) pause();
  }
}

void restore_gil(void* thread) noexcept {
  if (thread != nullptr) take_gil([&] { PyEval_RestoreThread(static_cast<PyThreadState*>(thread)); });
}

void end_wait(void* thread) noexcept {
  stop_counting_interrupts();
  restore_gil(thread);
}

PyObject* exception_type(const Error& error) {
  switch (error.kind()) {
    case ErrorKind::Value: return PyExc_ValueError;
    case ErrorKind::Type: return PyExc_TypeError;
    case ErrorKind::Index: return PyExc_IndexError;
    case ErrorKind::Memory: return PyExc_MemoryError;
    case ErrorKind::File: return PyExc_OSError;
    default: return PyExc_RuntimeError;
  }
}

/// A message may quote a damaged file, and so need not be UTF-8.
void set_error(PyObject* type, std::string_view message, int system_code = 0) noexcept {
  const nb::object text = nb::steal(
      PyUnicode_DecodeUTF8(message.data(), static_cast<Py_ssize_t>(message.size()), "backslashreplace"));
  if (!text.is_valid()) return;
  // Given an errno, OSError makes the subclass that stands for it, such as FileNotFoundError.
  const nb::object value =
      system_code == 0 ? text : nb::steal(PyObject_CallFunction(type, "iO", system_code, text.ptr()));
  if (value.is_valid()) PyErr_SetObject(system_code == 0 ? type : value.type().ptr(), value.ptr());
}

}  // namespace

WithoutGil::WithoutGil() noexcept : thread_(release_gil()) {}
WithoutGil::~WithoutGil() { end_wait(thread_); }

void clean_up_with_gil(void (*clean_up)(void*), void* argument) noexcept {
  if (Py_IsInitialized() == 0) return;
  take_gil([&] {
    const PyGILState_STATE state = PyGILState_Ensure();
    clean_up(argument);
    PyGILState_Release(state);
  });
}

void refuse(PyObject* type, const CallSite& site, std::string_view problem) {
  set_error(type,
            fmt::format("{}: {} (at {})", site.op != nullptr ? site.op : "tarry", problem, to_string(site)));
  throw nb::python_error();
}

void set_python_error() noexcept {
  try {
    throw;
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const SystemError& error) {
    set_error(PyExc_OSError, error.what(), error.code().value());
  } catch (const Error& error) {
    // If Ctrl-C was the cause, KeyboardInterrupt is the error to see.
    if (PyErr_CheckSignals() == 0) set_error(exception_type(error), error.what());
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    set_error(PyExc_RuntimeError, error.what());
  } catch (const abi::__forced_unwind&) {
    for (;;) pause();  // As in `take_gil`.
  }
}

void join_interpreter() {
  static constexpr WaitHooks kHooks{release_gil, end_wait, is_interrupted_twice};
  set_wait_hooks(&kHooks);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error&) {
      set_python_error();
    }
  });
}

}  // namespace tarry::python
