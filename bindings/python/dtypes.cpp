// Dtypes and devices as Python objects, and the questions that the array API asks of dtypes.

#include <array>

#include <fmt/core.h>

#include "casters.h"
#include "scopes.h"
#include "tarry/dtype_info.h"

namespace tarry::python {
namespace {

struct DTypeObject {
  DType value;
};
struct DeviceObject {
  Device value;
};

/// There is one object for each dtype.
std::array<PyObject*, kDTypeCount> dtype_objects;

std::string name_of(const DTypeObject& dtype) { return std::string(to_string(dtype.value)); }

/// The name of the dtype that `object` stands for, which need not be one of ours. None if it stands for none.
nb::object dtype_name(nb::handle object) {
  if (object.is(&PyLong_Type)) return nb::str("int64");
  if (object.is(&PyFloat_Type)) return nb::str("float64");
  if (PyUnicode_Check(object.ptr())) return nb::borrow(object);
  return nb::getattr(object, PyType_Check(object.ptr()) ? "__name__" : "name", nb::none());
}

/// As NumPy's, a dtype equals all that may be given in its place.
nb::object equals(const DTypeObject& self, nb::handle other) {
  if (nb::isinstance<DTypeObject>(other))
    return nb::bool_(self.value == nb::cast<const DTypeObject&>(other).value);
  const nb::object name = dtype_name(other);
  std::string_view text;
  if (!nb::try_cast(name, text)) return nb::not_implemented();
  return nb::bool_(text == to_string(self.value));
}

/// A dtype equals its name, NumPy's dtype and NumPy's scalar type, whose hashes all differ. It takes that of
/// NumPy's dtype, so that either finds the other in a dict.
Py_hash_t hash_of(const DTypeObject& self) {
  static std::array<Py_hash_t, kDTypeCount> hashes{};
  Py_hash_t& hash = hashes[static_cast<int>(self.value)];
  if (hash != 0) return hash;
  try {
    return hash = nb::hash(nb::module_::import_("numpy").attr("dtype")(name_of(self)));
  } catch (const nb::python_error& error) {  // There is no NumPy, or it lacks this dtype.
    if (!error.matches(PyExc_ImportError) && !error.matches(PyExc_TypeError)) throw;
  }
  return hash = nb::hash(nb::cast(name_of(self)));
}

/// For `finfo` and its like, which take a tensor for its dtype.
DType dtype_or_that_of(nb::handle object, const CallSite& site) {
  if (is_tensor(object.ptr())) return handle_of(object.ptr()).dtype();
  DType dtype{};
  if (!from_python(object.ptr(), dtype)) refuse_type(site, "a dtype or a tensor", object.ptr());
  return dtype;
}

bool is_of_kind(DType dtype, nb::handle kind) {
  const CallSite site = here().named("isdtype");
  if (nb::isinstance<nb::tuple>(kind)) {
    bool any = false;
    for (const nb::handle each : kind) any |= is_of_kind(dtype, each);
    return any;
  }
  if (!nb::isinstance<nb::str>(kind)) return dtype == dtype_or_that_of(kind, site);
  const std::array answers = {dtype == DType::Bool, is_signed(dtype), is_unsigned(dtype),
                              is_integer(dtype),    is_float(dtype),  false,
                              dtype != DType::Bool};
  return answers[choice(nb::cast<std::string_view>(kind),
                        {"bool", "signed integer", "unsigned integer", "integral", "real floating",
                         "complex floating", "numeric"},
                        site)];
}

DType common_dtype(const nb::args& operands) {
  const CallSite site = here().named("result_type");
  std::optional<DType> common;
  std::vector<Scalar> numbers;
  for (const nb::handle operand : operands) {
    if (const auto number = number_from(operand.ptr())) {
      numbers.push_back(*number);
    } else {
      const DType dtype = dtype_or_that_of(operand, site);
      common = common ? result_type(*common, dtype) : dtype;
    }
  }
  if (!common) refuse(PyExc_ValueError, site, "expected at least one tensor or dtype");
  for (const Scalar number : numbers) common = result_type(*common, number);
  return *common;
}

void define_limits(nb::module_& module) {
  nb::class_<FloatInfo>(module, "FloatInfo", "The limits of a float dtype.")
      .def_ro("bits", &FloatInfo::bits)
      .def_ro("eps", &FloatInfo::eps)
      .def_ro("max", &FloatInfo::max)
      .def_ro("min", &FloatInfo::min)
      .def_ro("smallest_normal", &FloatInfo::smallest_normal)
      .def_ro("dtype", &FloatInfo::dtype);
  nb::class_<IntegerInfo>(module, "IntegerInfo", "The limits of an integer dtype.")
      .def_ro("bits", &IntegerInfo::bits)
      .def_ro("max", &IntegerInfo::max)
      .def_ro("min", &IntegerInfo::min)
      .def_ro("dtype", &IntegerInfo::dtype);
  module.def(
      "finfo", [](nb::handle type) { return finfo(dtype_or_that_of(type, here().named("finfo")), here()); },
      "type"_a, "The limits of a float dtype, or of a tensor's.");
  module.def(
      "iinfo", [](nb::handle type) { return iinfo(dtype_or_that_of(type, here().named("iinfo")), here()); },
      "type"_a, "The limits of an integer dtype, or of a tensor's.");
}

}  // namespace

bool from_python(PyObject* object, DType& dtype) {
  const auto found = [&](DType which) {
    dtype = which;
    return true;
  };
  for (int index = 0; index < kDTypeCount; ++index) {
    if (dtype_objects[index] == object) return found(static_cast<DType>(index));
  }
  const nb::object name = dtype_name(object);
  std::string_view text;
  if (!nb::try_cast(name, text)) return false;
  for (int index = 0; index < kDTypeCount; ++index) {
    if (to_string(static_cast<DType>(index)) == text) return found(static_cast<DType>(index));
  }
  refuse(PyExc_TypeError, here(), fmt::format("there is no dtype '{}'", text));
}

bool from_python(PyObject* object, Device& device) {
  follow_task();  // The default device, and each device's stream, are the task's.
  std::string_view name;
  if (object == Py_None) {
    device = default_device();
  } else if (nb::isinstance<DeviceObject>(object)) {
    device = nb::cast<const DeviceObject&>(nb::handle(object)).value;
  } else if (nb::try_cast(nb::handle(object), name)) {
    device = Device::parse(name);
  } else {
    return false;
  }
  return true;
}

PyObject* to_python(DType dtype) noexcept { return Py_NewRef(dtype_objects[static_cast<int>(dtype)]); }

PyObject* to_python(Device device) noexcept {
  return guarded([&] { return nb::cast(DeviceObject{device}).release().ptr(); });
}

void define_dtypes(nb::module_& module) {
  nb::class_<DTypeObject>(module, "DType", nb::is_final(),
                          "The type of a tensor's elements, such as `float32`.")
      .def_prop_ro("name", name_of)
      .def_prop_ro(
          "itemsize", [](const DTypeObject& self) { return size_of(self.value); }, "Bytes per element.")
      .def("__eq__", equals, nb::is_operator(), nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__hash__", hash_of)
      .def("__reduce__", name_of)
      .def("__repr__", [](const DTypeObject& self) { return "tarry." + name_of(self); });
  for (int index = 0; index < kDTypeCount; ++index) {
    const DTypeObject dtype{static_cast<DType>(index)};
    dtype_objects[index] = nb::cast(dtype, nb::rv_policy::copy).release().ptr();
    module.attr(name_of(dtype).c_str()) = nb::handle(dtype_objects[index]);
  }

  define_limits(module);
  module.def(
      "can_cast",
      [](nb::handle from, DType to) {
        return can_cast(dtype_or_that_of(from, here().named("can_cast")), to);
      },
      "from_"_a, "to"_a, "Whether promotion within one kind leads from the first dtype to the second.");
  module.def("isdtype", is_of_kind, "dtype"_a, "kind"_a,
             "Whether `dtype` is `kind`: a dtype, a name such as 'integral', or any of a tuple of those.");
  module.def("result_type", common_dtype, "arrays_and_dtypes"_a,
             "The dtype that tensors, dtypes and numbers promote to.");
}

void define_devices(nb::module_& module) {
  const auto name = [](const DeviceObject& self) { return to_string(self.value); };
  nb::class_<DeviceObject>(module, "Device", nb::is_final(), "Where tensors are: 'cpu', 'cuda' or 'cuda:1'.")
      .def(
          "__init__", [](DeviceObject* self, Device device) { new (self) DeviceObject{device}; }, "name"_a)
      .def_prop_ro(
          "kind",
          [](const DeviceObject& self) { return self.value.kind == DeviceKind::Cpu ? "cpu" : "cuda"; })
      .def_prop_ro("index", [](const DeviceObject& self) { return self.value.index; })
      .def(
          "__eq__", [](const DeviceObject& a, const DeviceObject& b) { return a.value == b.value; },
          nb::is_operator(), nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__hash__", [](const DeviceObject& self) { return self.value.index; })
      .def("__reduce__",
           [=](const DeviceObject& self) {
             return nb::make_tuple(nb::type<DeviceObject>(), nb::make_tuple(name(self)));
           })
      .def("__str__", name)
      .def("__repr__",
           [=](const DeviceObject& self) { return fmt::format("tarry.Device('{}')", name(self)); });
  module.def(
      "default_device", [] { return follow_task(), default_device(); },
      "Where new tensors go: the device of this task's innermost stream scope, or else the CPU.");
  module.def("cuda_device_count", cuda_device_count,
             "How many CUDA devices there are: 0 without a usable driver.");
}

}  // namespace tarry::python
