#pragma once

#include <vector>

#include "tests/random/expression.h"
#include "tests/random/script.h"
#include "tests/support/samples.h"

namespace tarry::testing {

/// What a line of a script is recorded from.
struct Ingredients {
  const Script& script;
  Dice dice;
  Expression x;
  Expression other;
  std::vector<Expression>& leaves;  ///< The inputs so far that require gradients.
  Tensor given;                     ///< If defined, it takes the place of new data.
};

/// New data, of any shape.
inline constexpr int kInputRecipe = 0;
/// New data, like the first operand. It replaces a line while a script is shrunk.
inline constexpr int kStandInRecipe = 1;
inline constexpr int kGradientRecipe = 2;

int random_recipe(Dice& dice);

/// Records one line. If the calls refuse these operands, or the result is too large, gives `x` again.
Expression record_line(int recipe, Ingredients ingredients);

}  // namespace tarry::testing
