#pragma once

#include <functional>
#include <stdexcept>
#include <vector>

#include "tests/random/expression.h"
#include "tests/random/script.h"
#include "tests/support/samples.h"

namespace tarry::testing {

using Tensors = std::vector<Tensor>;
/// It is shown each piece of new data, and gives the tensor that takes its place.
using Supply = std::function<Tensor(const Tensor&)>;

/// What a line of a script is recorded from.
struct Ingredients {
  const Script& script;
  Dice dice;
  Expression x;
  Expression other;
  std::vector<Expression>& leaves;  ///< The inputs so far that require gradients.
  Tensors& side_results;            ///< What the line holds and reads beside its own result.
  const Supply& supply;
  /// Set when recording for the oracle. Writes then check no index, and their results are listed here.
  Tensors* unchecked_writes;
};

/// A write was refused, since it depends on an index that is out of range.
struct BadWrite : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// New data, of any shape.
inline constexpr int kInputRecipe = 0;
/// New data, like the first operand. It replaces a line while a script is shrunk.
inline constexpr int kStandInRecipe = 1;
inline constexpr int kGradientRecipe = 2;
inline constexpr int kLossGradientRecipe = 3;

int random_recipe(Dice& dice);

/// Records one line. If the calls refuse these operands, or the result is too large, gives `x` again.
Expression record_line(int recipe, Ingredients ingredients);

}  // namespace tarry::testing
