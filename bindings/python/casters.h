#pragma once

#include <tuple>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "conversions.h"
#include "tarry/list.h"

// nanobind's type casters for the library's types. Unlike nanobind's own casters these may throw, which is
// how an error comes to name its cause; so they have `optional` forms of their own, and must not go in its
// containers as arguments.

namespace tarry::python {

template <std::size_t kSize>
struct TypeName {
  constexpr TypeName(const char (&name)[kSize]) { std::copy_n(name, kSize, text); }
  char text[kSize]{};
};

/// A result that is a Python object already, and the type that the stubs give it.
template <TypeName kName>
struct Named {
  nb::object object;
};

}  // namespace tarry::python

namespace nanobind::detail {

template <tarry::python::TypeName kName>
struct type_caster<tarry::python::Named<kName>> {
  static constexpr auto Name = const_name(kName.text);

  static handle from_cpp(tarry::python::Named<kName> result, rv_policy, cleanup_list*) noexcept {
    return result.object.release();
  }
};

template <class T>
struct TarryCaster {
  using Value = T;
  template <class Wanted>
  using Cast = movable_cast_t<Wanted>;
  template <class>
  static constexpr bool can_cast() {
    return true;
  }
  explicit operator T&() { return value; }
  explicit operator T&&() { return std::move(value); }

  bool from_python(handle source, uint32_t, cleanup_list*) {
    return tarry::python::from_python(source.ptr(), value);
  }
  static handle from_cpp(const T& result, rv_policy, cleanup_list*) noexcept {
    return tarry::python::to_python(result);
  }

  T value{};
};

/// None stands for an undefined tensor, where an argument allows it.
template <>
struct type_caster<tarry::Tensor> : TarryCaster<tarry::Tensor> {
  static constexpr auto Name = io_name("tarry._TensorLike", "tarry.Tensor");

  bool from_python(handle source, uint32_t flags, cleanup_list*) {
    if (source.is_none()) return (flags & cast_flags::accepts_none) != 0;
    return tarry::python::from_python(source.ptr(), value);
  }
  static handle from_cpp(tarry::Tensor tensor, rv_policy, cleanup_list*) noexcept {
    return tensor.defined() ? tarry::python::wrap(std::move(tensor)) : none().release();
  }
};

template <>
struct type_caster<std::vector<tarry::Tensor>> : TarryCaster<std::vector<tarry::Tensor>> {
  static constexpr auto Name = io_name("collections.abc.Sequence[tarry._TensorLike]", "list[tarry.Tensor]");

  static handle from_cpp(Value tensors, rv_policy, cleanup_list*) noexcept {
    return tarry::python::guarded([&] {
      list result;
      for (auto& tensor : tensors)
        result.append(tarry::python::checked(tarry::python::wrap(std::move(tensor))));
      return result.release().ptr();
    });
  }
};

template <>
struct type_caster<tarry::List<tarry::Tensor>> : type_caster<std::vector<tarry::Tensor>> {
  template <class>
  using Cast = tarry::List<tarry::Tensor>;
  explicit operator tarry::List<tarry::Tensor>() const { return {value}; }
};

template <>
struct type_caster<tarry::Operand> : TarryCaster<tarry::python::TensorOrNumber> {
  static constexpr auto Name = const_name("tarry._TensorLike");
  template <class>
  using Cast = tarry::Operand;

  bool from_python(handle source, uint32_t, cleanup_list*) { return value.load(source.ptr()); }
  explicit operator tarry::Operand() const { return value.operand(); }
};

template <>
struct type_caster<tarry::Scalar> : TarryCaster<std::optional<tarry::Scalar>> {
  static constexpr auto Name = const_name("int | float");
  template <class>
  using Cast = tarry::Scalar;

  explicit operator tarry::Scalar() const { return value.value_or(0); }
  static handle from_cpp(tarry::Scalar number, rv_policy, cleanup_list*) noexcept {
    return tarry::python::to_python(number);
  }
};

/// nanobind's own caster would take a tensor for a number, and silently drop its gradient.
template <>
struct type_caster<double> : TarryCaster<double> {
  static constexpr auto Name = const_name("float");

  static handle from_cpp(double number, rv_policy, cleanup_list*) noexcept {
    return PyFloat_FromDouble(number);
  }
};

template <>
struct type_caster<tarry::Shape> : TarryCaster<tarry::Shape> {
  static constexpr auto Name = io_name("int | collections.abc.Sequence[int]", "tuple[int, ...]");
};
template <>
struct type_caster<tarry::Axes> : TarryCaster<tarry::Axes> {
  static constexpr auto Name = const_name("int | collections.abc.Sequence[int]");
};
template <>
struct type_caster<tarry::DType> : TarryCaster<tarry::DType> {
  static constexpr auto Name = io_name("tarry._DTypeLike", "tarry.DType");
};
template <>
struct type_caster<tarry::Device> : TarryCaster<tarry::Device> {
  static constexpr auto Name = io_name("tarry.Device | str", "tarry.Device");
};

template <class T>
struct TarryOptionalCaster {
  static constexpr auto Name = optional_name(make_caster<T>::Name);
  template <class>
  using Cast = std::optional<T>;
  template <class>
  static constexpr bool can_cast() {
    return true;
  }

  bool from_python(handle source, uint32_t flags, cleanup_list* cleanup) {
    given = !source.is_none();
    return !given || inner.from_python(source, flags, cleanup);
  }
  explicit operator std::optional<T>() {
    return given ? std::optional<T>(inner.operator cast_t<T>()) : std::nullopt;
  }

  make_caster<T> inner;
  bool given = false;
};

template <>
struct type_caster<std::optional<tarry::Operand>> : TarryOptionalCaster<tarry::Operand> {};
template <>
struct type_caster<std::optional<tarry::Scalar>> : TarryOptionalCaster<tarry::Scalar> {};
template <>
struct type_caster<std::optional<double>> : TarryOptionalCaster<double> {};
template <>
struct type_caster<std::optional<tarry::Shape>> : TarryOptionalCaster<tarry::Shape> {};
template <>
struct type_caster<std::optional<tarry::DType>> : TarryOptionalCaster<tarry::DType> {};
template <>
struct type_caster<std::optional<tarry::Device>> : TarryOptionalCaster<tarry::Device> {};

}  // namespace nanobind::detail

namespace tarry::python {

using nb::literals::operator""_a;

/// A function of the library's, with its last parameter bound to the line of Python that calls it.
template <class Result, class... Parameters>
auto located(Result (*function)(Parameters...)) {
  return [function]<std::size_t... kPlace>(std::index_sequence<kPlace...>) {
    return [function](std::tuple_element_t<kPlace, std::tuple<Parameters...>>... arguments) {
      return function(std::move(arguments)..., here());
    };
  }(std::make_index_sequence<sizeof...(Parameters) - 1>());
}

/// Adds a method to `Tensor`.
template <class Function, class... Extra>
void define_method(const char* name, Function function, const Extra&... extra) {
  const nb::handle type(tensor_type);
  nb::cpp_function_def(function, nb::scope(type), nb::name(name), nb::is_method(), extra...);
}

/// The arguments of a function that takes any number of tensors.
inline std::vector<Tensor> tensors_from(const nb::args& arguments, const char* op) {
  return import_each(arguments.ptr(), {}, here().named(op));
}

inline Named<"tuple[tarry.Tensor, ...]"> tuple_of(std::vector<Tensor> tensors) {
  return {nb::tuple(nb::cast(std::move(tensors)))};
}

/// Adds a subclass of `tuple` with these fields, which are separated by spaces.
nb::handle define_named_tuple(nb::module_& module, const char* name, const char* fields);

}  // namespace tarry::python
