#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "tarry/c.h"
#include "tarry/tarry.h"

// What crosses between C and C++. The conversions throw, so they are used inside `guarded`.

struct tarry_tensor {
  std::variant<tarry::Tensor, tarry::Scalar, tarry::QuantizedTensor, std::vector<tarry::Tensor>> value;
  /// What `tarry_export_memory` gave for this value. Whoever changes the value resets it.
  mutable std::shared_ptr<const tarry::ExportedMemory> exported{};
};

namespace tarry::c {

/// C has no way to give its caller's line.
inline constexpr CallSite kNoSite("", 0);

[[noreturn]] void refuse(std::string_view problem, ErrorKind kind = ErrorKind::Value);

/// Notes the exception that is being handled, for `tarry_last_error`.
tarry_status note_exception(const char* function) noexcept;

tarry_status guarded(const auto& body, const char* function = __builtin_FUNCTION()) noexcept {
  try {
    body();
    return TARRY_OK;
  } catch (...) {
    return note_exception(function);
  }
}

template <class T>
T* required(T* pointer) {
  if (pointer == nullptr) refuse("an argument is NULL");
  return pointer;
}

/// Stores what `make` returns in a handle: a new one, or the one that is there.
template <class Handle>
tarry_status produce(Handle** out, const auto& make, const char* function = __builtin_FUNCTION()) noexcept {
  return guarded(
      [&] {
        required(out);
        Handle made{make()};
        if (*out == nullptr) {
          *out = std::make_unique<Handle>(std::move(made)).release();
        } else {
          **out = std::move(made);
        }
      },
      function);
}

const Tensor& tensor(tarry_in x);
/// Undefined for NULL.
Tensor optional_tensor(tarry_in x);
Operand operand(tarry_in x);
/// Null if it is anything else.
const QuantizedTensor* quantized(tarry_in x);
std::vector<Tensor> tensors(const tarry_in* list, std::size_t count);
/// As `tensors`, with the scales and the codes for a quantised one.
std::vector<Tensor> parts(const tarry_in* list, std::size_t count);

DType from_c_dtype(tarry_dtype dtype);
Device from_c_device(tarry_device device);
Shape from_c(const tarry_shape& shape);
Axes from_c_axes(const tarry_shape& axes);
MemoryView from_c(const tarry_memory& memory);

tarry_device to_c(Device device);
tarry_shape to_c(const Shape& shape);
tarry_memory to_c(const MemoryView& memory);

}  // namespace tarry::c
