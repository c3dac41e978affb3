#pragma once

#include <optional>

#include "graph/program.h"

namespace tarry::cuda {

/// A row program that stores `exp(score - shift)`, scaled by something that is the same for the whole row.
/// Such a row can be weighed in one pass, by rescaling what has been summed whenever the peak rises.
struct SoftmaxForm {
  ValueId score;
  ValueId running_max;  ///< The maximum of the scores.
  ValueId shift;        ///< The peak, or a floor under it.
  ValueId exp;          ///< `exp(score - shift)`.
  ValueId total;        ///< The sum of the powers.
};

/// `along` is the axis that the program's folds run over.
std::optional<SoftmaxForm> find_softmax_form(const Program& program, AxisId along);

}  // namespace tarry::cuda
