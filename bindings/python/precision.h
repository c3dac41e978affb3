#pragma once

#include <functional>

#include "casters.h"
#include "tarry/creation.h"

// A plain list takes the precision of the tensors beside it: in `x * [0.1, 0.2]`, those are float64's 0.1 and
// 0.2 if `x` is float64. nanobind converts each argument alone, so `together` holds the lists back until the
// other arguments are known.

namespace tarry::python {

/// Whether a list of integers holds values, which take the dtype beside them, or perhaps indices or counts.
enum class Integers : bool { Stay, Follow };

/// An argument that is a tensor, a number, None, or plain data that is still to be converted.
struct Argument {
  TensorOrNumber value;
  PyObject* plain = nullptr;
  bool is_none = false;
};

/// Converts the plain data among the arguments, some of which may be null.
///
/// Beside a 16-bit float it becomes float32, so that 65536 does not overflow. That 16-bit dtype is then
/// returned, and a result is rounded to it once.
std::optional<DType> convert_together(std::span<Argument* const> arguments, Integers integers);

inline Tensor rounded_to(std::optional<DType> narrow, Tensor result) {
  return narrow && result.dtype() == DType::Float32 ? astype(result, *narrow, here()) : std::move(result);
}

/// Stands for a parameter of type `T`.
template <class T>
struct Deferred : Argument {
  decltype(auto) get() const {
    if constexpr (std::same_as<T, Tensor>) {
      return (value.tensor);
    } else if constexpr (std::same_as<T, Operand>) {
      return value.operand();
    } else {
      return is_none ? T() : T(value.operand());
    }
  }
};

template <class Parameter, class T = std::remove_cvref_t<Parameter>>
using DeferredIfTensor = std::conditional_t<std::same_as<T, Tensor> || std::same_as<T, Operand> ||
                                                std::same_as<T, std::optional<Operand>>,
                                            Deferred<T>, Parameter>;

/// `function`, with its lists at the precision of its tensors.
template <Integers kIntegers = Integers::Stay, class Function>
auto together(Function function) {
  return [&]<class Result, class... Parameters>(std::function<Result(Parameters...)>*) {
    return [function](DeferredIfTensor<Parameters>... arguments) -> Result {
      const auto deferred = []<class T>(T& each) -> Argument* {
        if constexpr (std::derived_from<T, Argument>) return &each;
        return nullptr;
      };
      const auto converted = []<class T>(T& each) -> decltype(auto) {
        if constexpr (std::derived_from<T, Argument>) {
          return each.get();
        } else {
          return std::move(each);
        }
      };
      const std::optional<DType> narrow = convert_together(std::array{deferred(arguments)...}, kIntegers);
      if constexpr (std::same_as<Result, Tensor>) {
        return rounded_to(narrow, function(converted(arguments)...));
      } else {
        return function(converted(arguments)...);
      }
    };
  }(static_cast<decltype(std::function(function))*>(nullptr));
}

}  // namespace tarry::python

namespace nanobind::detail {

template <class T>
struct type_caster<tarry::python::Deferred<T>> : TarryCaster<tarry::python::Deferred<T>> {
  static constexpr auto Name =
      make_caster<std::conditional_t<std::same_as<T, tarry::Tensor>, T, tarry::Operand>>::Name;

  bool from_python(handle source, uint32_t flags, cleanup_list*) {
    tarry::python::Argument& argument = this->value;
    PyObject* const object = source.ptr();
    constexpr bool kTakesNumbers = !std::same_as<T, tarry::Tensor>;
    if (source.is_none()) return argument.is_none = (flags & cast_flags::accepts_none) != 0;
    if (kTakesNumbers ? tarry::python::is_nesting(object) : tarry::python::is_plain_data(object)) {
      argument.plain = object;
      return true;
    }
    return kTakesNumbers ? argument.value.load(object)
                         : tarry::python::from_python(object, argument.value.tensor);
  }
};

}  // namespace nanobind::detail
