// `tarry.capture`. A replay may take a microsecond in all, so this is a plain CPython type, and a call with
// few arguments allocates nothing for them.

#include "tarry/capture.h"

#include <array>
#include <bit>
#include <cmath>
#include <memory_resource>

#include <Python.h>
#include <structmember.h>

#include "conversions.h"
#include "nests.h"
#include "slots.h"
#include "tarry/gradients.h"

namespace tarry::python {
namespace {

struct CaptureObject {
  PyObject base;
  vectorcallfunc call;
  PyObject* attributes;
  PyObject* function;
  PyObject* numbering;  ///< A dict: a number for each other object that it was lately called with.
  std::uint64_t next_number;
  Recordings* recordings;
};

CaptureObject& capture_of(PyObject* self) { return *reinterpret_cast<CaptureObject*>(self); }

constexpr Py_ssize_t kObjectsKept = 4096;

/// Equal objects of one type have one number. One that was forgotten gets a new number, and so records again.
std::uint64_t number_of(CaptureObject& capture, PyObject* object) {
  if (Py_TYPE(object)->tp_hash == PyObject_HashNotImplemented)
    refuse_type(here().named("capture"), "tensors, arrays or hashable objects as arguments", object);
  const nb::object key = PyUnicode_CheckExact(object) || PyType_Check(object)
                             ? nb::borrow(object)
                             : checked(PyTuple_Pack(2, Py_TYPE(object), object));
  if (PyObject* const known = PyDict_GetItemWithError(capture.numbering, key.ptr()))
    return PyLong_AsUnsignedLongLong(known);
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  if (PyDict_GET_SIZE(capture.numbering) >= kObjectsKept) PyDict_Clear(capture.numbering);
  const std::uint64_t number = capture.next_number++;
  nb::handle(capture.numbering)[key] = number;
  return number;
}

/// Another library's array may change between calls, so it is an input, as a tensor is.
bool is_array(PyObject* leaf) {
  return is_tensor(leaf) || nb::hasattr(nb::handle(leaf).type(), "__dlpack__");
}

/// A call's arguments, as tensors and as words that say all the rest.
class Arguments {
 public:
  explicit Arguments(CaptureObject& capture) : capture_(capture) {
    objects.reserve(kFew);
    tensors.reserve(kFew);
    words.reserve(2 * kFew);
  }

  void add(PyObject* nest) {
    const auto open = [&](PyObject* container, std::size_t size) {
      note(Tag::Container, size);
      if (!PyTuple_CheckExact(container))
        note(Tag::Object, number_of(capture_, nb::handle(container).type().ptr()));
    };
    const auto key = [&](PyObject* name) { note(Tag::Object, number_of(capture_, name)); };
    walk(nest, [&](PyObject* leaf) { add_leaf(leaf); }, open, key);
  }

 private:
  enum class Tag : std::uint8_t { Tensor, None, Float, Integer, Sign, Object, Container };
  static constexpr std::size_t kFew = 16;

  void note(Tag tag, std::uint64_t value = 0) { words.push_back(value << 8 | static_cast<int>(tag)); }

  void add_leaf(PyObject* leaf) {
    int overflow = 0;
    if (is_tensor(leaf)) return add_tensor(leaf, handle_of(leaf));
    if (leaf == Py_None) return note(Tag::None);
    if (PyFloat_CheckExact(leaf)) {  // By its bits, since -0.0 equals 0.0.
      note(Tag::Float);
      return words.push_back(std::bit_cast<std::uint64_t>(PyFloat_AS_DOUBLE(leaf)));
    }
    if (PyLong_CheckExact(leaf)) {
      const std::int64_t value = PyLong_AsLongLongAndOverflow(leaf, &overflow);
      if (overflow != 0) return note(Tag::Object, number_of(capture_, leaf));
      note(Tag::Integer);
      return words.push_back(value);
    }
    if (!PyBool_Check(leaf) && !PyUnicode_CheckExact(leaf)) {
      if (Tensor copied; is_array(leaf) && from_python(leaf, copied)) return add_tensor(leaf, copied);
      if (const auto number = number_from(leaf, /*for_floats=*/true))
        note(Tag::Sign, std::signbit(number->to_double()) ? 1 : 0);
    }
    note(Tag::Object, number_of(capture_, leaf));
  }

  void add_tensor(PyObject* object, const Tensor& tensor) {
    note(Tag::Tensor);
    objects.push_back(nb::borrow(object));
    tensors.push_back(tensor);
  }

  CaptureObject& capture_;
  alignas(Tensor)
      std::array<std::byte, kFew * (sizeof(nb::object) + sizeof(Tensor) + 2 * sizeof(std::uint64_t))> room_;
  std::pmr::monotonic_buffer_resource memory_{room_.data(), room_.size()};

 public:
  std::pmr::vector<nb::object> objects{&memory_};  ///< What each tensor came from.
  std::pmr::vector<Tensor> tensors{&memory_};
  std::pmr::vector<std::uint64_t> words{&memory_};
};

/// What a replay needs, to do with its tensors as the function would.
struct Outcome {
  nb::object result;  ///< With `placeholder` for each tensor.
  std::vector<std::size_t>
      written;  ///< The arguments that it rebound. Their new values are the last results.
};

PyObject* placeholder = nullptr;

/// A shape belongs to a value, and not to a handle.
bool same_value(const Tensor& a, const Tensor& b) { return &a.shape() == &b.shape(); }

/// Calls the function with `stand_ins` for the tensors in `given`, which is `(args, kwargs)`.
std::vector<Tensor> trace(CaptureObject& capture, const nb::tuple& given, std::span<const Tensor> stand_ins,
                          Outcome& outcome) {
  const CallSite site = here().named("capture");
  std::size_t next = 0;
  const nb::object passed = map_leaves(given.ptr(), [&](PyObject* leaf) {
    if (!is_array(leaf)) return nb::borrow(leaf);
    if (next == stand_ins.size()) refuse(PyExc_RuntimeError, site, "a container changed during the call");
    return checked(wrap(Tensor(stand_ins[next++])));
  });
  Arguments before(capture);
  before.add(passed.ptr());
  const nb::object result = checked(
      PyObject_Call(capture.function, PyTuple_GET_ITEM(passed.ptr(), 0), PyTuple_GET_ITEM(passed.ptr(), 1)));
  Arguments after(capture);
  after.add(passed.ptr());
  if (before.words != after.words ||
      !std::ranges::equal(before.objects, after.objects, {}, &nb::object::ptr, &nb::object::ptr))
    refuse(PyExc_ValueError, site,
           "the function changed a list or dict among its arguments; return the new values instead");

  std::vector<Tensor> results;
  outcome.result = map_leaves(result.ptr(), [&](PyObject* leaf) {
    if (is_tensor(leaf)) results.push_back(handle_of(leaf));
    return nb::borrow(is_tensor(leaf) ? placeholder : leaf);
  });
  for (std::size_t place = 0; place < after.tensors.size(); ++place) {
    if (same_value(after.tensors[place], stand_ins[place])) continue;
    outcome.written.push_back(place);
    results.push_back(after.tensors[place]);
  }
  return results;
}

void write_back(const Arguments& arguments, std::span<const std::size_t> written, std::span<Tensor> values) {
  for (const std::size_t place : written) {
    PyObject* const object = arguments.objects[place].ptr();
    if (is_tensor(object) && std::ranges::count(arguments.objects, object, &nb::object::ptr) == 1) continue;
    refuse(PyExc_ValueError, here().named("capture"),
           "the function writes to an argument that is passed twice, or is another library's array");
  }
  for (auto value = values.begin(); const std::size_t place : written)
    write_through(arguments.objects[place].ptr(), std::move(*value++));
}

nb::tuple args_and_kwargs(std::span<PyObject* const> values, PyObject* names) {
  const std::size_t positional = values.size() - (names != nullptr ? PyTuple_GET_SIZE(names) : 0);
  nb::list args;
  nb::dict kwargs;
  for (std::size_t place = 0; place < values.size(); ++place) {
    if (place < positional) {
      args.append(nb::handle(values[place]));
    } else {
      kwargs[nb::handle(PyTuple_GET_ITEM(names, place - positional))] = nb::handle(values[place]);
    }
  }
  return nb::make_tuple(nb::tuple(args), kwargs);
}

PyObject* call(PyObject* self, PyObject* const* first, std::size_t count, PyObject* names) {
  return guarded([&] {
    CaptureObject& capture = capture_of(self);
    const std::span values(first,
                           PyVectorcall_NARGS(count) + (names != nullptr ? PyTuple_GET_SIZE(names) : 0));
    Arguments arguments(capture);
    arguments.words.push_back(values.size() << 1 | (grad_enabled() ? 1 : 0));
    for (PyObject* const value : values) arguments.add(value);
    if (names != nullptr) arguments.add(names);

    Recordings::Note note;
    const auto function = [&](std::span<const Tensor> stand_ins) {
      const auto outcome = std::make_shared<Outcome>();
      note = outcome;
      return trace(capture, args_and_kwargs(values, names), stand_ins, *outcome);
    };
    std::vector<Tensor> results =
        capture.recordings->call(std::cref(function), arguments.tensors, arguments.words, &note);

    const auto& [result, written] = *static_cast<const Outcome*>(note.get());
    write_back(arguments, written, std::span(results).last(written.size()));
    auto next = results.begin();
    const auto fill = [&](PyObject* leaf) {
      return leaf == placeholder ? checked(wrap(std::move(*next++))) : nb::borrow(leaf);
    };
    return map_leaves(result.ptr(), fill).release().ptr();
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
  return 0;
}

void deallocate(PyObject* self) {
  PyObject_GC_UnTrack(self);
  delete capture_of(self).recordings;
  Py_XDECREF(capture_of(self).attributes);
  Py_XDECREF(capture_of(self).function);
  Py_XDECREF(capture_of(self).numbering);
  PyTypeObject* const type = Py_TYPE(self);
  type->tp_free(self);
  Py_DECREF(type);
}

PyObject* bind_as_method(PyObject* self, PyObject* instance, PyObject*) {
  return instance == nullptr || instance == Py_None ? Py_NewRef(self) : PyMethod_New(self, instance);
}

}  // namespace

void define_capture(nb::module_& module) {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(CaptureObject, call), READONLY},
      {"__dictoffset__", T_PYSSIZET, offsetof(CaptureObject, attributes), READONLY},
      {},
  };
  static char doc[] =
      "capture(function)\n--\n\n"
      "Records `function` once, and from then on runs its kernels on new arguments with next to no host "
      "work.\n\n"
      "Arguments and results may nest tensors in lists, tuples and dicts. New shapes, numbers or other "
      "objects "
      "record again. Tensors that the function closes over are constants, and random values are fresh at "
      "each "
      "call. Reading a tensor back inside is an error.";
  Slots slots = {slot(Py_tp_new, create),        slot(Py_tp_call, PyVectorcall_Call),
                 slot(Py_tp_traverse, traverse), slot(Py_tp_dealloc, deallocate),
                 slot(Py_tp_members, members),   slot(Py_tp_descr_get, bind_as_method),
                 slot(Py_tp_doc, doc),           {}};
  PyType_Spec spec{
      "tarry.capture", sizeof(CaptureObject), 0,
      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_IMMUTABLETYPE,
      slots.data()};
  module.attr("capture") = checked(PyType_FromSpec(&spec));
  placeholder = nb::handle(&PyBaseObject_Type)().release().ptr();
}

}  // namespace tarry::python
