#include "purity.h"

#include <algorithm>
#include <vector>

namespace tarry::python {
namespace {

constexpr std::string_view kPureModules[] = {
    "_abc",      "_collections", "_functools", "_operator", "abc",         "builtins",
    "cmath",     "collections",  "contextlib", "copy",      "dataclasses", "enum",
    "fractions", "functools",    "itertools",  "math",      "ml_dtypes",   "nanobind",
    "numbers",   "numpy",        "operator",   "tarry",     "types",       "typing",
};

struct Exceptions {
  std::string_view module;
  std::vector<std::string_view> names;
};
const Exceptions kImpure[] = {
    {"builtins", {"__import__", "breakpoint", "eval", "exec", "globals", "id", "input", "open"}},
    {"numpy",
     {"fromfile", "genfromtxt", "load", "loadtxt", "memmap", "random", "save", "savetxt", "savez",
      "savez_compressed"}},
    {"tarry", {"Profile", "load", "reset_peak_memory", "save", "stats", "trim_memory"}},
};

std::string_view package_of(std::string_view module) { return module.substr(0, module.find('.')); }

}  // namespace

bool is_pure_module(std::string_view module) {
  const std::string_view package = package_of(module);
  const std::string_view rest = module.substr(std::min(package.size() + 1, module.size()));
  return std::ranges::count(kPureModules, package) > 0 && !is_impure(package, package_of(rest));
}

bool is_impure(std::string_view module, std::string_view name) {
  if (module == "tarry" && name.starts_with("set_")) return true;
  if (module == "tarry.onnx") return name == "load";
  const auto* const found = std::ranges::find(kImpure, package_of(module), &Exceptions::module);
  return found != std::end(kImpure) && std::ranges::count(found->names, name) > 0 &&
         !module.starts_with("tarry.");
}

std::string text_attribute(nb::handle object, const char* name) {
  const nb::object found = nb::getattr(object, name, nb::none());
  const char* const text = PyUnicode_Check(found.ptr()) ? PyUnicode_AsUTF8(found.ptr()) : nullptr;
  PyErr_Clear();
  return text != nullptr ? text : "";
}

bool is_pure(nb::handle definition) {
  const std::string module = text_attribute(definition, "__module__");
  return is_pure_module(module) && !is_impure(module, text_attribute(definition, "__name__"));
}

bool hashes_by_value(const PyTypeObject* type) {
  return type->tp_hash != PyObject_HashNotImplemented && type->tp_hash != PyBaseObject_Type.tp_hash &&
         type->tp_richcompare != nullptr && type->tp_richcompare != PyBaseObject_Type.tp_richcompare;
}

bool is_immutable(PyObject* object) {
  const std::string_view type = Py_TYPE(object)->tp_name;
  return object == Py_None || PyType_Check(object) || type == "tarry.DType" ||
         (!is_python_class(Py_TYPE(object)) && hashes_by_value(Py_TYPE(object)));
}

bool is_python_class(const PyTypeObject* type) {
  // All such classes share one function for the garbage collector.
  static const traverseproc shared = [] {
    const nb::object example = nb::handle(&PyType_Type)("Example", nb::tuple(), nb::dict());
    return reinterpret_cast<PyTypeObject*>(example.ptr())->tp_traverse;
  }();
  return type->tp_traverse == shared;
}

PyTypeObject* native_base(PyTypeObject* type) {
  while (is_python_class(type)) type = type->tp_base;
  return type;
}

}  // namespace tarry::python
