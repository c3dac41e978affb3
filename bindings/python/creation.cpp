#include "tarry/creation.h"

#include "casters.h"

namespace tarry::python {
namespace {

void define_constants(nb::module_& module) {
  const auto define = [&](const char* name, const char* like_name, decltype(&zeros) make,
                          decltype(&zeros_like) make_like, const char* doc) {
    module.def(
        name,
        [make](const Shape& shape, std::optional<DType> dtype, Device device) {
          return make(shape, dtype.value_or(DType::Float32), device, here());
        },
        "shape"_a, "dtype"_a = nb::none(), nb::kw_only(), "device"_a = nb::none(), doc);
    module.def(like_name, located(make_like), "x"_a, "dtype"_a = nb::none(), nb::kw_only(),
               "device"_a = nb::none(), doc);
  };
  define("empty", "empty_like", empty, empty_like,
         "The same as zeros: a constant costs nothing until it is stored.");
  define("zeros", "zeros_like", zeros, zeros_like, "A tensor of zeros.");
  define("ones", "ones_like", ones, ones_like, "A tensor of ones.");
  module.def("full", located(full), "shape"_a, "fill_value"_a, "dtype"_a = nb::none(), nb::kw_only(),
             "device"_a = nb::none(), "A tensor of one value.");
  module.def("full_like", located(full_like), "x"_a, "fill_value"_a, "dtype"_a = nb::none(), nb::kw_only(),
             "device"_a = nb::none(), "A tensor of one value.");
}

void define_patterns(nb::module_& module) {
  module.def("arange", located(arange), "start"_a, "stop"_a = nb::none(), "step"_a = 1, nb::kw_only(),
             "dtype"_a = nb::none(), "device"_a = nb::none(),
             "`start`, `start + step`, ... short of `stop`. With no `stop`, from 0 up to `start`.");
  module.def(
      "linspace",
      [](double start, double stop, std::int64_t count, std::optional<DType> dtype, Device device,
         bool endpoint) {
        return linspace(start, stop, count, endpoint, dtype.value_or(DType::Float32), device, here());
      },
      "start"_a, "stop"_a, "num"_a, nb::kw_only(), "dtype"_a = nb::none(), "device"_a = nb::none(),
      "endpoint"_a = true, "`num` evenly spaced values.");
  module.def(
      "eye",
      [](std::int64_t rows, std::optional<std::int64_t> columns, nb::handle k, std::optional<DType> dtype,
         Device device) {
        const std::int64_t clamped = PyNumber_AsSsize_t(k.ptr(), nullptr);
        if (PyErr_Occurred() != nullptr) throw nb::python_error();
        return eye(rows, columns, clamped, dtype.value_or(DType::Float32), device, here());
      },
      "n_rows"_a, "n_cols"_a = nb::none(), "k"_a = 0, nb::kw_only(), "dtype"_a = nb::none(),
      "device"_a = nb::none(), "Ones on diagonal `k`, which counts upwards from the main one.");
  module.def("tril", located(tril), "x"_a, "k"_a = 0, "Zeros above diagonal `k` of the last two axes.");
  module.def("triu", located(triu), "x"_a, "k"_a = 0, "Zeros below diagonal `k` of the last two axes.");
  module.def(
      "meshgrid",
      [](const nb::args& vectors, std::string_view indexing) {
        return meshgrid(tensors_from(vectors, "meshgrid"), indexing, here());
      },
      "arrays"_a, "indexing"_a = "xy", "Each vector, broadcast over the grid of them all.");
  module.def(
      "one_hot",
      [](const Tensor& indices, std::int64_t classes, std::optional<DType> dtype) {
        return one_hot(indices, classes, dtype.value_or(DType::Int64), here());
      },
      "indices"_a, "classes"_a, "dtype"_a = nb::none(),
      "Adds a last axis. An index outside `range(classes)` gives a row of zeros.");
}

Named<"tarry.Tensor"> as_type(nb::handle object, DType dtype, bool copied, std::optional<Device> device) {
  const CallSite site = here().named("astype");
  Tensor x;
  if (!from_python(object.ptr(), x)) refuse_type(site, "a tensor", object.ptr());
  const bool same = dtype == x.dtype() && device.value_or(x.device()) == x.device();
  if (same && !copied && is_tensor(object.ptr())) return {nb::borrow(object)};
  return {nb::cast(astype(device ? x.to_device(*device, site) : x, dtype, site))};
}

}  // namespace

void define_creation(nb::module_& module) {
  define_constants(module);
  define_patterns(module);
  module.def("astype", as_type, "x"_a, "dtype"_a, nb::kw_only(), "copy"_a = true, "device"_a = nb::none(),
             "Converts each element. Floats saturate on their way to integers, and NaN gives 0.");
  module.def("bitcast", located(bitcast), "x"_a, "dtype"_a,
             "The same bits as another dtype of the same width.");
  module.def("copy", located(copy), "x"_a,
             "The values in memory of their own, apart from anything borrowed, exported or larger.");
  define_method(
      "to_device",
      [](const Tensor& x, Device device, nb::handle stream) {
        const CallSite site = here().named("to_device");
        if (!stream.is_none()) refuse(PyExc_ValueError, site, "choose the stream with a `with` statement");
        return x.to_device(device, site);
      },
      "device"_a, nb::kw_only(), "stream"_a = nb::none(), "The same values on `device`.");
}

}  // namespace tarry::python
