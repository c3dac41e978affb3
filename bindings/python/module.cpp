#include "casters.h"

namespace tarry::python {

void join_interpreter();
void define_call_sites(nb::module_& module);
void define_tensor(nb::module_& module);
void define_dtypes(nb::module_& module);
void define_devices(nb::module_& module);
void define_imports(nb::module_& module);
void define_exports(nb::module_& module);
void define_pickling(nb::module_& module);
void define_foreign_calls(nb::module_& module);
void define_scopes(nb::module_& module);
void define_creation(nb::module_& module);
void define_elementwise(nb::module_& module);
void define_shaping(nb::module_& module);
void define_view_functions(nb::module_& module);
void define_indexing(nb::module_& module);
void define_reductions(nb::module_& module);
void define_random(nb::module_& module);
void define_nn(nb::module_& module);
void define_resampling(nb::module_& module);
void define_windows(nb::module_& tarry);
void define_recurrent(nb::module_& module);
void define_quantized(nb::module_& module);
void define_custom(nb::module_& module);
void define_gradients(nb::module_& module);
void define_leaves(nb::module_& module);
void define_streams(nb::module_& module);
void define_capture(nb::module_& module);
void define_settings(nb::module_& module);
void define_files(nb::module_& module);
void define_onnx(nb::module_& tarry);
void define_inspect(nb::module_& module);
void define_namespace(nb::module_& module);

nb::handle define_named_tuple(nb::module_& module, const char* name, const char* fields) {
  nb::object type =
      nb::module_::import_("collections").attr("namedtuple")(name, fields, "module"_a = "tarry");
  module.attr(name) = type;
  return type.release();
}

}  // namespace tarry::python

NB_MODULE(_core, module) {
  using namespace tarry::python;
  // Functions, types and submodules take their `__module__` from this name, and reprs and pickles show it. So
  // the extension goes by its package's name, as CPython's `_decimal` goes by `decimal`.
  module.attr("__name__") = "tarry";
  module.attr("__version__") = TARRY_VERSION;
  nb::set_leak_warnings(false);  // The dtypes, and so the types, last as long as the process.
  join_interpreter();

  define_call_sites(module);
  define_tensor(module);
  define_dtypes(module);
  define_devices(module);
  define_imports(module);
  define_exports(module);
  define_pickling(module);
  define_foreign_calls(module);
  define_scopes(module);
  define_creation(module);
  define_elementwise(module);
  define_shaping(module);
  define_view_functions(module);
  define_indexing(module);
  define_reductions(module);
  define_random(module);
  define_nn(module);
  define_resampling(module);
  define_windows(module);
  define_recurrent(module);
  define_quantized(module);
  define_custom(module);
  define_gradients(module);
  define_leaves(module);
  define_streams(module);
  define_capture(module);
  define_settings(module);
  define_files(module);
  define_onnx(module);
  define_inspect(module);
  define_namespace(module);
}
