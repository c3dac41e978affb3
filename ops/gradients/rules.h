#pragma once

#include "ops/gradients/tape.h"
#include "ops/selection.h"
#include "streams/record.h"

// The VJP of each primitive. Each function attaches one to `result`. A VJP captures only the tensors that it
// reads, since whatever the tape holds has to be stored: that of `exp` keeps the result, and that of `+`
// nothing.

namespace tarry {

void note_map(Tensor& result, const Op& op, const Operands& operands);
void note_view(Tensor& result, const Tensor& x, const Selection& selection);
void note_reshape(Tensor& result, const Tensor& x);
void note_update(Tensor& result, const Tensor& base, const Tensor& value, const Selection& region);
void note_gather(Tensor& result, const Tensor& source, const Tensor& indices, int dim);
void note_scatter(Tensor& result, ScalarOp combine, const Tensor& base, const Tensor& indices,
                  const Tensor& values, int dim);
void note_reduce(Tensor& result, ScalarOp combine, const Tensor& x, DimSet dims);
void note_scan(Tensor& result, ScalarOp combine, const Tensor& x, int dim);
void note_contract(Tensor& result, const Tensor& a, const Tensor& b);

}  // namespace tarry
