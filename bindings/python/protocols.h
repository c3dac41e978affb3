#pragma once

#include "bindings.h"
#include "tarry/dlpack.h"

// What imports and exports agree on.

namespace tarry::python {

/// The `struct` module's code for a dtype, or null if it has none. NumPy then has the dtype from ml_dtypes.
constexpr const char* buffer_format(DType dtype) {
  switch (dtype) {
    case DType::Bool: return "?";
    case DType::Int8: return "b";
    case DType::Int16: return "h";
    case DType::Int32: return "i";
    case DType::Int64: return "l";
    case DType::UInt8: return "B";
    case DType::UInt16: return "H";
    case DType::UInt32: return "I";
    case DType::UInt64: return "L";
    case DType::Float16: return "e";
    case DType::Float32: return "f";
    case DType::Float64: return "d";
    default: return nullptr;
  }
}

/// A `bytes` of the elements in row-major order.
nb::object dense_bytes(const Tensor& x, const CallSite& site);

/// The name of a capsule that holds this kind of DLPack tensor, and its name once a consumer has taken it.
template <class Managed>
struct CapsuleNames {
  static constexpr bool kVersioned = std::same_as<Managed, DLManagedTensorVersioned>;
  static constexpr const char* kFresh = kVersioned ? "dltensor_versioned" : "dltensor";
  static constexpr const char* kUsed = kVersioned ? "used_dltensor_versioned" : "used_dltensor";
};

}  // namespace tarry::python
