// Looking at graphs and runs: `explain`, profiles, `compare` and the debugging checks.

#include <fmt/core.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "capture_object.h"
#include "casters.h"
#include "nests.h"
#include "tarry/compare.h"
#include "tarry/debug.h"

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
    if (const CaptureObject* const captured =
            as_capture(PyMethod_Check(each) ? PyMethod_GET_FUNCTION(each) : each))
      return explain(*captured->recordings);
    if (!is_tensor(each) && !PyList_Check(each) && !PyTuple_Check(each) && !PyDict_Check(each))
      refuse_type(site, "a stream, a captured function, or tensors, or lists, tuples or dicts of them", each);
    collect_tensors(each, tensors);
  }
  return subjects == 0 ? explain(target) : explain(tensors, target);
}

/// It knows a notebook's cells too.
std::string read_line(const std::string& file, int line) {
  const nb::object text =
      nb::module_::import_("linecache")
          .attr("getline")(nb::bytes(file.data(), file.size()).attr("decode")("utf-8", "replace"), line);
  return nb::bytes(text.attr("encode")("utf-8", "replace")).c_str();
}

/// In a frame of its own, so that neither it nor the notebook can disturb the other.
nb::str inline_page(const Report& report) {
  const nb::object escaped = nb::module_::import_("html").attr("escape")(report.html(read_line));
  return nb::str(R"(<iframe title="Tarry report" sandbox="allow-scripts" )"
                 R"(style="width: 100%; height: 720px; border: 1px solid #8884" srcdoc="{}"></iframe>)")
      .format(escaped);
}

void define_report(nb::module_& module) {
  nb::class_<Report>(module, "Report",
                     "Graphs, the kernels that they become, and the reason for each boundary between those.")
      .def(
          "text",
          [](const Report& self, bool fold, bool sources, bool loops) {
            return self.text({fold, sources, loops});
          },
          nb::kw_only(), "fold"_a = true, "sources"_a = false, "loops"_a = false,
          "For the terminal. `fold` gives repeated layers one line, `sources` adds each kernel's code, and "
          "`loops` its loop program, with its strategy, its layouts and why a faster strategy was refused.")
      .def("json", &Report::json, "`graphs`, `ops`, `kernels`, `boundaries` and `repeats`, as JSON text.")
      .def("dot", &Report::dot, "For Graphviz, with a box round each kernel's ops.")
      .def(
          "html", [](const Report& self) { return self.html(read_line); }, "One page that works offline.")
      .def(
          "save", [](const Report& self, const Path& path) { self.save(path, read_line); }, "path"_a,
          "Writes a .txt, .json, .dot or .html file.")
      .def("why_split", &Report::why_split, "first"_a, "second"_a,
           "Why two ops are in different kernels. Name each as '%12', 'softmax', 'model.py:12', or by a "
           "scope.")
      .def("_repr_html_", inline_page)
      .def("__repr__", [](const Report& self) { return self.text(); });
  module.def(
      "explain", explain_arguments, "tensors"_a, "target"_a = nb::none(),
      "What `eval` would do for these tensors, or `synchronize` for a stream or, with neither, for "
      "all.\n\nIt runs nothing. `target` is a device, or one such as 'cuda:sm_90', which needs no GPU.");
}

CompareOptions compare_options(double seconds, std::optional<double> tolerance) {
  const auto heed_interrupts = [](double) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  };
  return {seconds, tolerance, heed_interrupts};
}

Comparison compare_flush(const Profile& profile, int flush, std::uint64_t seed, double seconds,
                         std::optional<double> tolerance) {
  return compare(profile, flush, seed, compare_options(seconds, tolerance));
}

Comparison compare_function(const nb::callable& function, const nb::args& inputs, double seconds,
                            std::optional<double> tolerance) {
  const bool is_listed =
      inputs.size() == 1 && (PyList_Check(inputs[0].ptr()) || PyTuple_Check(inputs[0].ptr()));
  const nb::tuple arguments(is_listed ? nb::handle(inputs[0]) : nb::handle(inputs));
  std::vector<Tensor> tensors;
  collect_tensors(arguments.ptr(), tensors);
  // Each call gets handles of its own, so that one's writes do not reach the next.
  const ComparedFunction call = [&](const std::vector<Tensor>& given) {
    const nb::object result = function(*replace_tensors(arguments, given));
    std::vector<Tensor> results;
    collect_tensors(result.ptr(), results);
    return results;
  };
  return compare(call, tensors, compare_options(seconds, tolerance));
}

void define_compare(nb::module_& module) {
  nb::class_<Measurement>(module, "Measurement", "The figures of one way of running a function.")
      .def_ro("cold_seconds", &Measurement::cold_seconds, "The first call, with its planning and compiling.")
      .def_ro("kernels_compiled", &Measurement::kernels_compiled)
      .def_ro("kernels_loaded", &Measurement::kernels_loaded)
      .def_ro("warm_seconds", &Measurement::warm_seconds, "The median of the later calls.")
      .def_ro("warm_low_seconds", &Measurement::warm_low_seconds, "Their first quartile.")
      .def_ro("warm_high_seconds", &Measurement::warm_high_seconds, "Their third quartile.")
      .def_ro("runs", &Measurement::runs)
      .def_ro("launches", &Measurement::launches)
      .def_ro("bytes_moved", &Measurement::bytes_moved)
      .def_ro("bytes_peak", &Measurement::bytes_peak, "Over what was live before the call.");
  nb::class_<Comparison>(module, "Comparison", "A function's results and figures, fused against unfused.")
      .def_ro("fused", &Comparison::fused)
      .def_ro("unfused", &Comparison::unfused)
      .def_ro("agree", &Comparison::agree)
      .def_ro("identical", &Comparison::identical)
      .def_ro("error", &Comparison::error, "The largest difference, as a share of the largest magnitude.")
      .def_ro("disagreement", &Comparison::disagreement, "The result and the element, unless they agree.")
      .def_prop_ro("speedup", &Comparison::speedup)
      .def("text", &Comparison::text)
      .def("json", &Comparison::json)
      .def("__repr__", &Comparison::text);
  module.def("compare", compare_function, "function"_a, "inputs"_a, "seconds"_a = CompareOptions().seconds,
             "tolerance"_a = nb::none(),
             "Runs `function(*inputs)` fused and unfused, checks that they agree, and measures both.\n\n"
             "The inputs may come as one list or tuple. They and the results may nest tensors.");
}

void define_checks(nb::module_& module) {
  module.def(
      "set_check_nan", set_check_nan, "enabled"_a,
      "While true, a result with a NaN or an infinity raises an error that names the op that made it.");
  module.def("check_nan_enabled", check_nan_enabled, "See `set_check_nan`.");
  module.def("set_check_fusion", set_check_fusion, "enabled"_a,
             "While true, each flush runs unfused too, and an error names the first op that disagrees.");
  module.def("check_fusion_enabled", check_fusion_enabled, "See `set_check_fusion`.");
  module.def("system_text", system_text,
             "The devices, instruction sets and kernel cache that are found here.");
  module.def("system_json", system_json, "The same as JSON text.");
}

void define_profile(nb::module_& module) {
  nb::class_<KernelProfile>(module, "KernelProfile",
                            "The launches of one kernel for the same lines and shapes, taken together.")
      .def_ro("title", &KernelProfile::title)
      .def_ro("file", &KernelProfile::file)
      .def_ro("line", &KernelProfile::line)
      .def_ro("callers", &KernelProfile::callers, "The file and line of each, the innermost first.")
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
        const auto place_of = [](const std::string& file, int line) {
          return line < 0 ? file : fmt::format("{}:{}", file, line);
        };
        std::string place = place_of(self.file, self.line);
        for (const auto& [file, line] : self.callers) place += " < " + place_of(file, line);
        return fmt::format("<KernelProfile {} at {}, {:.3g} s>", self.title, place, self.seconds);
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
      .def("json", &Profile::json, "`totals`, `kernels` and `flushes`, as JSON text.")
      .def("timeline", &Profile::timeline, "The JSON that Perfetto opens, with a track for each stream.")
      .def(
          "save_timeline", [](const Profile& self, const Path& path) { self.save_timeline(path); }, "path"_a,
          "Writes `timeline()`.")
      .def(
          "save_trace", [](const Profile& self, const Path& path) { self.save_trace(path); }, "path"_a,
          "Writes the file that `load` and the `tarry` command read.")
      .def_static(
          "load",
          [](const Path& path) {
            const WithoutGil unlocked;
            return Profile::load(path);
          },
          "path"_a, "Reads a file that `TARRY_TRACE` or `save_trace` wrote.")
      .def("compare", compare_flush, "flush"_a = -1, nb::kw_only(), "seed"_a = 0,
           "seconds"_a = CompareOptions().seconds, "tolerance"_a = nb::none(),
           "As `tarry.compare`, for one flush's graph, on inputs drawn from `seed`.")
      .def("__repr__", [](const Profile& self) { return self.text(); });
}

}  // namespace

void define_inspect(nb::module_& module) {
  define_report(module);
  define_compare(module);
  define_profile(module);
  define_checks(module);
}

}  // namespace tarry::python
