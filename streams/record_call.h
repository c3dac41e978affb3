#pragma once

#include <span>
#include <vector>

#include "kernels/extern_function.h"
#include "tarry/custom.h"

namespace tarry {

/// Records an extern call on its operands' device, or with none on the default one, and gives a tensor for
/// each of `results`. Any operand or result may be empty. A call with no effect and nothing to give is not
/// recorded. The caller has checked the shapes and dtypes.
std::vector<Tensor> record_call(const ExternFunction& function, std::span<const Tensor> operands,
                                std::span<const TensorType> results, CallOptions options,
                                const CallSite& site);

/// The same for one result and no effect.
Tensor record_call(const ExternFunction& function, std::span<const Tensor> operands, const TensorType& result,
                   std::vector<Attribute> attributes, const CallSite& site);

}  // namespace tarry
