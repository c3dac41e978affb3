#pragma once

#include "tarry/tensor.h"

// Conversions of the storage-only dtypes (float8 and narrower), as composites of integer and float ops. The
// layers below only move these dtypes and bitcast them, as bytes. graph/scalar.cpp has the host's
// conversions, which give the same bits.

namespace tarry {

/// `astype`, where either dtype is storage-only.
Tensor convert_storage_only(const Tensor& x, DType dtype);

}  // namespace tarry
