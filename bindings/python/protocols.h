#pragma once

#include <array>

#include "bindings.h"
#include "tarry/dlpack.h"

// What imports and exports agree on.

namespace tarry::python {

/// The `struct` module's code for each dtype. bfloat16 has none.
inline constexpr std::array<const char*, kDTypeCount> kBufferFormats = {"?", "b", "h", "i",     "l", "B", "H",
                                                                        "I", "L", "e", nullptr, "f", "d"};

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
