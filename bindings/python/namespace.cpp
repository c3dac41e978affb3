// What makes the module an array API namespace, beyond its functions.

#include <limits>
#include <numbers>

#include "casters.h"
#include "scopes.h"

namespace tarry::python {
namespace {

constexpr const char* kApiVersion = "2024.12";

struct NamespaceInfo {};

nb::dict capabilities(const NamespaceInfo&) {
  nb::dict answer;
  answer["boolean indexing"] = true;
  answer["data-dependent shapes"] = true;
  answer["max dimensions"] = kMaxRank;
  return answer;
}

nb::dict default_dtypes(const NamespaceInfo&, Device) {
  nb::dict answer;
  answer["real floating"] = DType::Float32;
  answer["complex floating"] = nb::none();
  answer["integral"] = DType::Int64;
  answer["indexing"] = DType::Int64;
  return answer;
}

/// The standard forbids listing dtypes that it does not have itself.
nb::dict standard_dtypes(const NamespaceInfo&, Device, nb::handle kind) {
  const nb::object is_of_kind = nb::module_::import_("tarry").attr("isdtype");
  nb::dict answer;
  for (int index = 0; index < kDTypeCount; ++index) {
    const auto dtype = static_cast<DType>(index);
    if (dtype == DType::Float16 || dtype == DType::BFloat16 || is_storage_only(dtype)) continue;
    if (kind.is_none() || nb::cast<bool>(is_of_kind(dtype, kind))) answer[nb::cast(to_string(dtype))] = dtype;
  }
  return answer;
}

nb::list devices(const NamespaceInfo&) {
  nb::list answer;
  answer.append(Device::cpu());
  for (int index = 0; index < cuda_device_count(); ++index) answer.append(Device::cuda(index));
  return answer;
}

Named<"typing.Any"> array_namespace(nb::handle, const std::optional<std::string>& version) {
  if (version) {
    choice(*version, {"2021.12", "2022.12", "2023.12", kApiVersion}, here().named("__array_namespace__"));
  }
  return {nb::module_::import_("tarry")};
}

}  // namespace

void define_namespace(nb::module_& module) {
  module.attr("__array_api_version__") = kApiVersion;
  module.attr("e") = std::numbers::e;
  module.attr("pi") = std::numbers::pi;
  module.attr("inf") = std::numeric_limits<double>::infinity();
  module.attr("nan") = std::numeric_limits<double>::quiet_NaN();
  module.attr("newaxis") = nb::none();

  nb::class_<NamespaceInfo>(module, "NamespaceInfo", "What the array API lets a program ask of a namespace.")
      .def("capabilities", capabilities)
      .def("default_device", [](const NamespaceInfo&) { return follow_task(), default_device(); })
      .def("default_dtypes", default_dtypes, nb::kw_only(), "device"_a = nb::none())
      .def("dtypes", standard_dtypes, nb::kw_only(), "device"_a = nb::none(), "kind"_a = nb::none())
      .def("devices", devices);
  module.def("__array_namespace_info__", [] { return NamespaceInfo(); });
  define_method("__array_namespace__", array_namespace, nb::kw_only(), "api_version"_a = nb::none());

  // The functions that users of NumPy and PyTorch also expect as methods.
  for (const char* const name :
       {"all", "any", "argmax", "argmin", "astype", "clip", "contiguous", "copy", "detach", "flatten", "max",
        "mean", "min", "prod", "squeeze", "std", "sum", "var"}) {
    nb::handle(tensor_type).attr(name) = checked(PyInstanceMethod_New(nb::object(module.attr(name)).ptr()));
  }
}

}  // namespace tarry::python
