// Operators, and the functions of one or two operands. They are most of what a program records, so they
// bypass nanobind's dispatch.

#include "tarry/elementwise.h"

#include <fmt/core.h>

#include "precision.h"
#include "slots.h"
#include "tarry/creation.h"
#include "tarry/nn.h"
#include "tarry/products.h"
#include "views.h"

namespace tarry::python {
namespace {

using UnaryOp = Tensor (*)(const Tensor&, CallSite);
using BinaryOp = Tensor (*)(const Operand&, const Operand&, CallSite);

[[gnu::noinline]] PyObject* call_unary(UnaryOp op, PyObject* x, const char* name = nullptr) noexcept {
  return guarded([&] {
    if (is_tensor(x)) return wrap(op(value_of(x), here()));
    Tensor converted;
    if (!from_python(x, converted)) refuse_type(here().named(name), "a tensor", x);
    return wrap(op(converted, here()));
  });
}

bool holds_floats(PyObject* object) { return is_tensor(object) && is_float(handle_of(object).dtype()); }

/// Whether a list operand is rounded to the tensor's dtype first: `half == [0.1]` compares with float16's
/// 0.1.
bool needs_one_dtype(BinaryOp op) {
  constexpr BinaryOp kOps[] = {less, less_equal, equal, not_equal, greater, greater_equal, nextafter};
  return std::ranges::count(kOps, op) > 0;
}

[[gnu::noinline]] Tensor apply_to_lists(BinaryOp op, PyObject* a, PyObject* b, const CallSite& site) {
  Argument left{.plain = is_nesting(a) ? a : nullptr};
  Argument right{.plain = is_nesting(b) ? b : nullptr};
  if ((left.plain == nullptr && !left.value.load(a)) || (right.plain == nullptr && !right.value.load(b)))
    return {};
  const std::optional<DType> narrow = convert_together(std::array{&left, &right}, Integers::Follow);
  if (needs_one_dtype(op)) {
    Tensor& list = (left.plain != nullptr ? left : right).value.tensor;
    list = rounded_to(narrow, list);
  }
  return rounded_to(narrow, op(left.value.operand(), right.value.operand(), site));
}

/// Undefined if one of the two is neither a tensor nor a number.
Tensor apply(BinaryOp op, PyObject* a, PyObject* b, const CallSite& site) {
  if (is_tensor(a) && is_tensor(b)) return op(value_of(a), value_of(b), site);
  if (is_nesting(a) || is_nesting(b)) return apply_to_lists(op, a, b, site);
  TensorOrNumber left;
  TensorOrNumber right;
  if (!left.load(a, PyLong_Check(a) && holds_floats(b)) ||
      !right.load(b, PyLong_Check(b) && holds_floats(a))) {
    return {};
  }
  return op(left.operand(), right.operand(), site);
}

[[gnu::noinline]] PyObject* call_operator(BinaryOp op, PyObject* a, PyObject* b) noexcept {
  return guarded([&] {
    Tensor result = apply(op, a, b, here());
    return result.defined() ? wrap(std::move(result)) : Py_NewRef(Py_NotImplemented);
  });
}

[[gnu::noinline]] PyObject* call_in_place(BinaryOp op, PyObject* self, PyObject* other) noexcept {
  return guarded([&] {
    const CallSite site = here();
    bool is_operand = true;
    modify(self, [&](Tensor& version) {
      const Tensor result = apply(op, self, other, site);
      is_operand = result.defined();
      if (is_operand) version.assign(result, site);
    });
    return Py_NewRef(is_operand ? self : Py_NotImplemented);
  });
}

[[gnu::noinline]] PyObject* call_binary(BinaryOp op, PyObject* const* arguments, Py_ssize_t count,
                                        const char* name) noexcept {
  return guarded([&] {
    const CallSite site = here().named(name);
    if (count != 2) refuse(PyExc_TypeError, site, fmt::format("expected 2 operands, not {}", count));
    Tensor result = apply(op, arguments[0], arguments[1], site);
    if (result.defined()) return wrap(std::move(result));
    refuse_type(site, "a tensor or a number", arguments[TensorOrNumber().load(arguments[0]) ? 1 : 0]);
  });
}

Tensor matrix_product(const Operand& a, const Operand& b, CallSite site) {
  if (a.tensor() != nullptr && b.tensor() != nullptr) return matmul(*a.tensor(), *b.tensor(), site);
  refuse(PyExc_TypeError, site.named("matmul"), "both operands must be tensors");
}

template <UnaryOp kOp>
PyObject* unary_operator(PyObject* x) {
  return call_unary(kOp, x);
}

template <BinaryOp kOp>
void add_operator(Slots& slots, int plain, int in_place) {
  slots.push_back(slot(plain, +[](PyObject* a, PyObject* b) { return call_operator(kOp, a, b); }));
  slots.push_back(slot(in_place, +[](PyObject* a, PyObject* b) { return call_in_place(kOp, a, b); }));
}

template <auto kCall>
PyObject* power(PyObject* base, PyObject* exponent, PyObject* modulus) {
  return modulus == Py_None ? kCall(pow, base, exponent) : Py_NewRef(Py_NotImplemented);
}

PyObject* compare(PyObject* a, PyObject* b, int relation) {
  static_assert(Py_LT == 0 && Py_LE == 1 && Py_EQ == 2 && Py_NE == 3 && Py_GT == 4 && Py_GE == 5);
  static constexpr BinaryOp kOps[] = {less, less_equal, equal, not_equal, greater, greater_equal};
  return call_operator(kOps[relation], a, b);
}

}  // namespace

void add_operator_slots(Slots& slots) {
  add_operator<add>(slots, Py_nb_add, Py_nb_inplace_add);
  add_operator<subtract>(slots, Py_nb_subtract, Py_nb_inplace_subtract);
  add_operator<multiply>(slots, Py_nb_multiply, Py_nb_inplace_multiply);
  add_operator<divide>(slots, Py_nb_true_divide, Py_nb_inplace_true_divide);
  add_operator<floor_divide>(slots, Py_nb_floor_divide, Py_nb_inplace_floor_divide);
  add_operator<remainder>(slots, Py_nb_remainder, Py_nb_inplace_remainder);
  add_operator<bitwise_and>(slots, Py_nb_and, Py_nb_inplace_and);
  add_operator<bitwise_or>(slots, Py_nb_or, Py_nb_inplace_or);
  add_operator<bitwise_xor>(slots, Py_nb_xor, Py_nb_inplace_xor);
  add_operator<bitwise_left_shift>(slots, Py_nb_lshift, Py_nb_inplace_lshift);
  add_operator<bitwise_right_shift>(slots, Py_nb_rshift, Py_nb_inplace_rshift);
  add_operator<matrix_product>(slots, Py_nb_matrix_multiply, Py_nb_inplace_matrix_multiply);
  slots.insert(slots.end(), {
                                slot(Py_nb_power, &power<call_operator>),
                                slot(Py_nb_inplace_power, &power<call_in_place>),
                                slot(Py_nb_negative, &unary_operator<negative>),
                                slot(Py_nb_positive, &unary_operator<positive>),
                                slot(Py_nb_absolute, &unary_operator<abs>),
                                slot(Py_nb_invert, &unary_operator<bitwise_invert>),
                                slot(Py_tp_richcompare, compare),
                            });
}

#define TARRY_UNARY(name, op, doc) \
  {name, [](PyObject*, PyObject* x) { return call_unary(op, x, name); }, METH_O, name "(x, /)\n--\n\n" doc},
#define TARRY_BINARY(name, op, doc)                                                                          \
  fast_function(                                                                                             \
      name, [](PyObject*, PyObject* const* x, Py_ssize_t count) { return call_binary(op, x, count, name); }, \
      name "(x1, x2, /)\n--\n\n" doc),

void define_elementwise(nb::module_& module) {
#define TARRY_UNARY_ROW(name) TARRY_UNARY(#name, name, "`" #name "` of each element.")
#define TARRY_BINARY_ROW(name) TARRY_BINARY(#name, name, "`" #name "` of each pair of elements, broadcast.")
#define TARRY_ACTIVATION_ROW(name) TARRY_UNARY(#name, nn::name, "The activation `" #name "` of each element.")
  // clang-format off
  static PyMethodDef functions[] = {
      TARRY_UNARY_OPS(TARRY_UNARY_ROW)
      TARRY_BINARY_OPS(TARRY_BINARY_ROW)
      TARRY_UNARY("contiguous", contiguous, "`x`, dense and row-major once computed. Free where it already is.")
      TARRY_BINARY("matmul", matrix_product, "Multiplies the last two axes, and broadcasts the others.")
      {},
  };
  static PyMethodDef activations[] = {TARRY_ACTIVATIONS(TARRY_ACTIVATION_ROW) {}};
  // clang-format on
  define_functions(module, functions);
  nb::module_ layers = module.def_submodule("nn", "The layers of neural networks, with PyTorch's layouts.");
  define_functions(layers, activations);

  module.def("where", together<Integers::Follow>(located(where)), "condition"_a, "x1"_a, "x2"_a,
             "`x1` where `condition` holds, and else `x2`.");
  module.def("fma", together<Integers::Follow>(located(fma)), "a"_a, "b"_a, "c"_a,
             "`a * b + c`, rounded once.");
  module.def("clip", together<Integers::Follow>(located(clip)), "x"_a, "min"_a = nb::none(),
             "max"_a = nb::none(), "`x` held between the bounds. NaN in any of the three is passed on.");
  module.def("isclose", together<Integers::Follow>(located(isclose)), "a"_a, "b"_a, "rtol"_a = 1e-5,
             "atol"_a = 1e-8, "equal_nan"_a = false, "Whether `abs(a - b) <= atol + rtol * abs(b)`.");
  module.def("allclose", together<Integers::Follow>(located(allclose)), "a"_a, "b"_a, "rtol"_a = 1e-5,
             "atol"_a = 1e-8, "equal_nan"_a = false,
             "Whether `isclose` holds everywhere. Computes its operands.");
}

}  // namespace tarry::python
