// NumPy's and PyTorch's own functions, when one of their arguments is a tensor of ours.
//
// `array + x` is Tarry's op, and gives a tensor. `array += x` must write into `array`, and both libraries
// would leave that to `x.__radd__` too, which only rebinds the name. These hooks tell the two apart.

#include <map>

#include "casters.h"
#include "nests.h"

namespace tarry::python {
namespace {

/// `nest`, with `convert(tensor)` for each tensor in it.
nb::object with_tensors_converted(nb::handle nest, const auto& convert) {
  return map_leaves(nest.ptr(),
                    [&](PyObject* leaf) { return is_tensor(leaf) ? convert(leaf) : nb::borrow(leaf); });
}

struct Operator {
  const char* function;  ///< Ours.
  bool compares = false;
};

/// The operator that NumPy has this ufunc for, or null.
const Operator* operator_of(nb::handle ufunc) {
  static const std::map<std::string_view, Operator> kOperators = {
      {"add", {"add"}},
      {"subtract", {"subtract"}},
      {"multiply", {"multiply"}},
      {"divide", {"divide"}},
      {"floor_divide", {"floor_divide"}},
      {"remainder", {"remainder"}},
      {"power", {"pow"}},
      {"matmul", {"matmul"}},
      {"bitwise_and", {"bitwise_and"}},
      {"bitwise_or", {"bitwise_or"}},
      {"bitwise_xor", {"bitwise_xor"}},
      {"left_shift", {"bitwise_left_shift"}},
      {"right_shift", {"bitwise_right_shift"}},
      {"less", {"less", true}},
      {"less_equal", {"less_equal", true}},
      {"equal", {"equal", true}},
      {"not_equal", {"not_equal", true}},
      {"greater", {"greater", true}},
      {"greater_equal", {"greater_equal", true}},
  };
  const nb::object name = ufunc.attr("__name__");
  const auto found = kOperators.find(nb::cast<std::string_view>(name));
  return found != kOperators.end() ? &found->second : nullptr;
}

/// Whether it is an array or a scalar of NumPy's that could be a tensor. The kind of bfloat16 is 'V'.
bool holds_real_numbers(nb::handle object) {
  if (!nb::hasattr(object.type(), "__array_interface__") || !nb::hasattr(object, "dtype")) return false;
  const nb::str kind(nb::getattr(object.attr("dtype"), "kind", nb::str("O")));
  return std::string_view("biufV").find(kind.c_str()) != std::string_view::npos;
}

nb::object call_ufunc(nb::handle module, nb::handle ufunc, const nb::str& method, const nb::args& inputs,
                      const nb::kwargs& options) {
  const std::string_view how = method.c_str();
  const bool is_reflected = how == "__call__" && options.empty() && inputs.size() == 2 &&
                            is_tensor(inputs[1].ptr()) && holds_real_numbers(inputs[0]);
  if (const Operator* const op = is_reflected ? operator_of(ufunc) : nullptr) {
    nb::object left = inputs[0];
    // A scalar of NumPy's is a plain number, and NumPy has made an array of it if it is to be compared.
    if (op->compares && nb::cast<int>(left.attr("ndim")) == 0) left = left[nb::tuple()];
    return module.attr(op->function)(left, inputs[1]);
  }

  std::vector<Tensor> written;
  if (options.contains("out")) collect_tensors(nb::object(options["out"]).ptr(), written);
  if (!written.empty() || (how == "at" && is_tensor(inputs[0].ptr())))
    refuse(PyExc_TypeError, here().named("numpy"),
           "NumPy cannot write to a tensor; assign the result instead");
  const auto to_numpy = [](nb::handle tensor) { return tensor.attr("numpy")(); };
  return ufunc.attr(method)(*with_tensors_converted(inputs, to_numpy),
                            **with_tensors_converted(options, to_numpy));
}

/// Whether it is a method such as `add_`, `__ior__` or `__setitem__`, or takes its argument as an index.
bool belongs_to_pytorch(nb::handle function) {
  const auto name = nb::cast<std::string>(nb::getattr(function, "__name__", nb::str("")));
  return name.starts_with("__") ? name.starts_with("__i") || name.ends_with("item__") : name.ends_with("_");
}

nb::object call_torch(nb::handle /*type*/, nb::handle function, nb::handle /*types*/, const nb::tuple& args,
                      const std::optional<nb::dict>& kwargs) {
  if (!belongs_to_pytorch(function) || args.empty() || is_tensor(args[0].ptr())) return nb::not_implemented();
  const auto to_torch = [](nb::handle tensor) {
    return nb::module_::import_("torch").attr("from_dlpack")(tensor.attr("__dlpack__")("copy"_a = true));
  };
  return function(*with_tensors_converted(args, to_torch),
                  **with_tensors_converted(kwargs.value_or(nb::dict()), to_torch));
}

}  // namespace

void define_foreign_calls(nb::module_& module) {
  define_method("__array_ufunc__",
                [module = nb::handle(module)](nb::handle /*self*/, nb::handle ufunc, const nb::str& method,
                                              const nb::args& inputs, const nb::kwargs& options) {
                  return call_ufunc(module, ufunc, method, inputs, options);
                });
  const nb::object hook = nb::cpp_function(call_torch, "cls"_a, "func"_a, "types"_a, "args"_a = nb::tuple(),
                                           "kwargs"_a = nb::none());
  nb::handle(tensor_type).attr("__torch_function__") = checked(PyClassMethod_New(hook.ptr()));
}

}  // namespace tarry::python
