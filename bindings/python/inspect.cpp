// Looking at graphs and runs: `explain`, named scopes and profiles.

#include <deque>

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/vector.h>

#include "casters.h"
#include "nests.h"
#include "tarry/explain.h"
#include "tarry/profile.h"

namespace tarry::python {
namespace {

using Path = std::filesystem::path;
using Target = std::optional<std::string>;

Report explain_arguments(const nb::args& arguments, const Target& keyword) {
  const CallSite site = here().named("explain");
  std::string target = keyword.value_or("");
  std::vector<Tensor> tensors;
  std::size_t subjects = arguments.size();
  if (subjects > 0 && nb::try_cast(arguments[subjects - 1], target)) --subjects;
  for (std::size_t place = 0; place < subjects; ++place) {
    PyObject* const each = arguments[place].ptr();
    if (subjects == 1 && nb::isinstance<Stream>(each)) return explain(nb::cast<Stream>(arguments[0]), target);
    if (!is_tensor(each) && !PyList_Check(each) && !PyTuple_Check(each) && !PyDict_Check(each))
      refuse_type(site, "a stream, or tensors, or lists, tuples or dicts of them", each);
    collect_tensors(each, tensors);
  }
  return subjects == 0 ? explain(target) : explain(tensors, target);
}

/// It keeps only the name, so that threads may share it.
struct NamedScope {
  std::string name;
};
thread_local std::deque<NameScope> open_scopes;

void define_name_scope(nb::module_& module) {
  nb::class_<NamedScope>(module, "name_scope",
                         "A scope inside which this thread's ops carry `name` in every report. Scopes nest.")
      .def(nb::init<std::string>(), "name"_a)
      .def("__enter__", [](const NamedScope& self) { open_scopes.emplace_back(self.name); })
      .def("__exit__", [](const NamedScope&, const nb::args&) {
        if (open_scopes.empty())
          refuse(PyExc_RuntimeError, here().named("name_scope"), "this thread is not in the scope");
        open_scopes.pop_back();
      });
}

void define_report(nb::module_& module) {
  const auto plain_text = [](const Report& self) { return self.text(); };
  nb::class_<Report>(module, "Report",
                     "Graphs, the kernels that they become, and the reason for each boundary between those.")
      .def(
          "text", [](const Report& self, bool fold, bool sources) { return self.text({fold, sources}); },
          nb::kw_only(), "fold"_a = true, "sources"_a = false,
          "For the terminal. `fold` gives repeated layers one line, and `sources` adds each kernel's code.")
      .def("__repr__", plain_text);
  module.def(
      "explain", explain_arguments, "tensors"_a, "target"_a = nb::none(),
      "What `eval` would do for these tensors, or `synchronize` for a stream or, with neither, for "
      "all.\n\nIt runs nothing. `target` is a device, or one such as 'cuda:sm_90', which needs no GPU.");
}

void define_profile(nb::module_& module) {
  nb::class_<KernelProfile>(module, "KernelProfile",
                            "The launches of one kernel for the same lines and shapes, taken together.")
      .def_ro("title", &KernelProfile::title)
      .def_ro("file", &KernelProfile::file)
      .def_ro("line", &KernelProfile::line)
      .def_ro("scope", &KernelProfile::scope)
      .def_ro("shapes", &KernelProfile::shapes)
      .def_ro("flush", &KernelProfile::flush)
      .def_ro("kernel", &KernelProfile::kernel)
      .def_ro("launches", &KernelProfile::launches)
      .def_ro("median_seconds", &KernelProfile::median_seconds)
      .def_ro("seconds", &KernelProfile::seconds)
      .def_ro("bytes", &KernelProfile::bytes)
      .def_ro("operations", &KernelProfile::operations)
      .def("__repr__", [](const KernelProfile& self) {
        return nb::str("<KernelProfile {} at {}:{}, {:.3g} s>")
            .format(self.title, self.file, self.line, self.seconds);
      });

  nb::class_<Profile>(
      module, "Profile",
      "What every stream ran, from when it is made until `stop` or the end of its `with` block.")
      .def(nb::init<>())
      .def("__enter__", [](const Profile& self) { return self; })
      .def("__exit__", [](const Profile& self, const nb::args&) { self.stop(); })
      .def("stop", &Profile::stop, "Ops that are still pending are left out.")
      .def("kernels", &Profile::kernels, "The one that took longest in all comes first.")
      .def("distinct_flushes", &Profile::distinct_flushes, "The last flush of each distinct graph.")
      .def("text", &Profile::text, "rows"_a = 20, "The totals, kernels, causes of flushes and compiles.")
      .def(
          "report",
          [](const Profile& self, std::optional<int> flush, const Target& target) {
            return self.report(flush, target.value_or(""));
          },
          "flush"_a = nb::none(), "target"_a = nb::none(),
          "The graph and kernels of one flush with their times, or of all the distinct ones.")
      .def("slowest", &Profile::slowest, "The kernel that took longest in all, and the line that made it.")
      .def("why_compiled", &Profile::why_compiled, "flush"_a = nb::none(),
           "Why this flush, or each one that did, needed a new plan, and which kernels that compiled.")
      .def("__repr__", [](const Profile& self) { return self.text(); });
}

}  // namespace

void define_inspect(nb::module_& module) {
  define_name_scope(module);
  define_report(module);
  define_profile(module);
}

}  // namespace tarry::python
