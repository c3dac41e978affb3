// When work runs: `eval`, streams, and evaluation in the background.

#include <array>
#include <bit>

#include "casters.h"
#include "nests.h"
#include "scopes.h"
#include "slots.h"
#include "tarry/async.h"
#include "tarry/stream.h"
#include "tuning.h"

namespace tarry::python {
namespace {

std::vector<Tensor> tensors_in(std::span<PyObject* const> arguments, const char* op) {
  std::vector<Tensor> tensors;
  for (PyObject* const each : arguments) {
    if (!is_tensor(each) && !is_container(each)) {
      refuse_type(here().named(op), "tensors, or lists, tuples or dicts of them", each);
    }
    collect_tensors(each, tensors);
  }
  return tensors;
}

PyObject* evaluate(PyObject*, PyObject* const* first, Py_ssize_t count) {
  return guarded([&] {
    const std::span arguments(first, count);
    std::array<Tensor, 4> few;
    if (arguments.size() <= few.size() && std::ranges::all_of(arguments, is_tensor)) {
      std::ranges::transform(arguments, few.begin(), handle_of);
      eval(std::span(few).first(count));
    } else {
      eval(tensors_in(arguments, "eval"));
    }
    return Py_NewRef(Py_None);
  });
}

/// Waits a little at a time, so that Ctrl-C is seen. The work goes on, and can be waited for again.
std::vector<Tensor> wait_for(const Evaluation& evaluation) {
  while (!evaluation.wait_for(kSignalPollSeconds)) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }
  const std::span tensors = evaluation.wait();
  return {tensors.begin(), tensors.end()};
}

void define_stream(nb::module_& module) {
  nb::class_<Stream>(
      module, "Stream",
      "A queue of recorded ops on one device. Inside `with stream:` this task records on it, and "
      "new tensors go to its device.")
      .def(nb::init<Device>(), "device"_a = nb::none())
      .def_static("current", Stream::current, "device"_a = nb::none(),
                  "The stream that this task's calls on `device` are recorded into.")
      .def_static(
          "from_cuda",
          [](std::uintptr_t handle, Device device) {
            return Stream::from_cuda(std::bit_cast<void*>(handle), device);
          },
          "cuda_stream"_a, "device"_a = "cuda",
          "A stream whose work runs on the caller's CUDA stream, which must outlive it.")
      .def_prop_ro("device", &Stream::device)
      .def_prop_ro("pending_ops", &Stream::pending_ops, "How many ops are recorded and not yet computed.")
      .def_prop_ro(
          "cuda_stream", [](const Stream& self) { return std::bit_cast<std::uintptr_t>(self.cuda_stream()); },
          "The address of the CUDA stream that its work runs on.")
      .def("synchronize", &Stream::synchronize,
           "Computes every tensor recorded here that is still held, and waits.")
      .def(
          "__eq__", [](const Stream& a, const Stream& b) { return a == b; }, nb::is_operator(),
          nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__hash__", [](const Stream& self) { return self.device().index; })
      .def("__enter__", enter_stream)
      .def("__exit__", leave_stream);
}

}  // namespace

void define_streams(nb::module_& module) {
  static PyMethodDef functions[] = {
      fast_function(
          "eval", evaluate,
          "eval(*tensors)\n--\n\nComputes these tensors together, and waits until they are in memory.\n\n"
          "They may be nested in lists, tuples and dicts."),
      {},
  };
  define_functions(module, functions);
  define_stream(module);

  nb::class_<Evaluation>(module, "Evaluation", "Tensors that are being computed in the background.")
      .def("ready", &Evaluation::ready, "True once `wait` has nothing to wait for.")
      .def("wait", wait_for, "Waits, and raises if a tensor has failed. Returns the tensors.");
  module.def(
      "eval_async",
      [](const nb::args& arguments) {
        const CallSite site = here();
        const std::vector tensors =
            tensors_in({PySequence_Fast_ITEMS(arguments.ptr()), arguments.size()}, "eval_async");
        const WithoutGil unlocked;
        return eval_async(tensors, site);
      },
      "tensors"_a, "As `eval`, but it does not wait.");
}

}  // namespace tarry::python
