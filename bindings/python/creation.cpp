#include "tarry/creation.h"

#include "casters.h"
#include "tarry/shaping.h"

namespace tarry::python {
namespace {

/// An argument that is a number or a tensor of rank 0, as it was given.
class Number : public nb::object {
  static bool is_anything(PyObject*) { return true; }
  NB_OBJECT(Number, nb::object, "tarry._TensorLike", is_anything)
};

/// A fill value that has a dtype of its own, and perhaps a gradient. Undefined for a plain number.
Tensor typed_value(nb::handle value, const CallSite& site) {
  if (is_plain_data(value.ptr()) && !is_nesting(value.ptr())) return {};
  if (!nb::hasattr(value, "dtype") && number_from(value.ptr())) return {};
  Tensor tensor;
  if (!from_python(value.ptr(), tensor) || tensor.ndim() != 0)
    refuse_type(site, "a number or a tensor of rank 0", value.ptr());
  return tensor;
}

Tensor filled(const Shape& shape, nb::handle value, std::optional<DType> dtype, Device device,
              const CallSite& site) {
  const Tensor typed = typed_value(value, site);
  if (typed.defined() && !dtype) dtype = typed.dtype();
  if (!is_tensor(value.ptr()) || (dtype != typed.dtype() && !is_float(*dtype))) {
    // As a number it is checked against the range of an integer dtype, which has no gradient to lose.
    const std::optional<Scalar> number = number_from(value.ptr(), dtype && is_float(*dtype));
    return full(shape, number ? *number : typed.item(site), dtype, device, site);
  }
  const Tensor element = astype(typed.to_device(device, site), *dtype, site);
  return copy(broadcast_to(element, shape, site), site);
}

/// The bound of a range. One that is float64 makes the range float64.
struct Bound {
  Bound(nb::handle object, const CallSite& site) {
    std::optional<Scalar> found;
    if (!from_python(object.ptr(), found)) refuse_type(site, "a number", object.ptr());
    number = found.value_or(0);
    const Tensor typed = is_float(number.dtype()) ? typed_value(object, site) : Tensor();
    is_float64 = typed.defined() && typed.dtype() == DType::Float64;
  }

  Scalar number = 0;
  bool is_float64 = false;
};

Tensor range(const Number& start, const std::optional<Number>& stop, const Number& step,
             std::optional<DType> dtype, Device device) {
  const CallSite site = here().named("arange");
  const Bound first(start, site);
  const Bound last(stop.value_or(start), site);
  const Bound stride(step, site);
  if (!dtype && (first.is_float64 || last.is_float64 || stride.is_float64)) dtype = DType::Float64;
  return arange(first.number, stop ? std::optional(last.number) : std::nullopt, stride.number, dtype, device,
                site);
}

Tensor evenly_spaced(const Number& start, const Number& stop, std::int64_t count, std::optional<DType> dtype,
                     Device device, bool endpoint) {
  const CallSite site = here().named("linspace");
  const Bound first(start, site);
  const Bound last(stop, site);
  const DType implied = first.is_float64 || last.is_float64 ? DType::Float64 : DType::Float32;
  return linspace(first.number.to_double(), last.number.to_double(), count, endpoint, dtype.value_or(implied),
                  device, site);
}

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
  module.def(
      "full",
      [](const Shape& shape, const Number& value, std::optional<DType> dtype, Device device) {
        return filled(shape, value, dtype, device, here().named("full"));
      },
      "shape"_a, "fill_value"_a, "dtype"_a = nb::none(), nb::kw_only(), "device"_a = nb::none(),
      "A tensor of one value. One that is a tensor or a NumPy scalar gives it its dtype.");
  module.def(
      "full_like",
      [](const Tensor& x, const Number& value, std::optional<DType> dtype, std::optional<Device> device) {
        return filled(x.shape(), value, dtype.value_or(x.dtype()), device.value_or(x.device()),
                      here().named("full_like"));
      },
      "x"_a, "fill_value"_a, "dtype"_a = nb::none(), nb::kw_only(), "device"_a = nb::none(),
      "A tensor of one value.");
}

void define_patterns(nb::module_& module) {
  module.def("arange", range, "start"_a, "stop"_a = nb::none(), "step"_a = 1, nb::kw_only(),
             "dtype"_a = nb::none(), "device"_a = nb::none(),
             "`start`, `start + step`, ... short of `stop`. With no `stop`, from 0 up to `start`.");
  module.def("linspace", evenly_spaced, "start"_a, "stop"_a, "num"_a, nb::kw_only(), "dtype"_a = nb::none(),
             "device"_a = nb::none(), "endpoint"_a = true, "`num` evenly spaced values.");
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
  if (is_tensor(object.ptr()) && !copied) {
    const Tensor& x = handle_of(object.ptr());
    if (dtype == x.dtype() && device.value_or(x.device()) == x.device()) return {nb::borrow(object)};
  }
  // Plain floats are read in full, so that they are rounded once.
  Tensor x = import_array(object.ptr(), {.beside = {.real = DType::Float64}}, site);
  if (!x.defined()) refuse_type(site, "a tensor", object.ptr());
  const bool is_copy_of_shared = copied && sharing(x) != Sharing::None;
  x = astype(device ? x.to_device(*device, site) : x, dtype, site);
  return {nb::cast(is_copy_of_shared ? snapshot(std::move(x), site) : std::move(x))};
}

Named<"tarry.Tensor"> to_device(nb::handle self, Device device, nb::handle stream) {
  const CallSite site = here().named("to_device");
  if (!stream.is_none()) refuse(PyExc_ValueError, site, "choose the stream with a `with` statement");
  if (is_tensor(self.ptr()) && handle_of(self.ptr()).device() == device) return {nb::borrow(self)};
  return {nb::cast(nb::cast<Tensor>(self).to_device(device, site))};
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
  define_method("to_device", to_device, "device"_a, nb::kw_only(), "stream"_a = nb::none(),
                "The same values on `device`: this very tensor, if it is there.");
}

}  // namespace tarry::python
