#include "ops/gradients/blockwise.h"

#include "ops/composing.h"
#include "ops/gradients/gradient_sum.h"

namespace tarry {
namespace {

std::vector<Tensor> run_blocks(const BlockFunction& function, const std::vector<Tensor>& inputs,
                               const std::vector<Tiling>& input_tilings,
                               const std::vector<Tiling>& result_tilings) {
  const no_grad scope;
  std::vector<Tensor> results(result_tilings.size());
  for (std::size_t block = 0; block < input_tilings[0].parts.size(); ++block) {
    std::vector<Tensor> parts;
    for (std::size_t input = 0; input < inputs.size(); ++input)
      parts.push_back(primitive::view(inputs[input], input_tilings[input].parts[block]));
    for (std::size_t place = 0; Tensor & piece : function(parts)) {
      const Tiling& tiling = result_tilings[place];
      const Selection& region = tiling.parts[block];
      Tensor& result = results[place++];
      if (block == 0) result = zeros(region.source, piece.dtype(), piece.device());
      if (block > 0 && tiling.overlaps) piece = primitive::view(result, region) + piece;
      // Writes run in order, so each block is finished before the next one starts.
      result = primitive::update(result, piece, region);
    }
  }
  return results;
}

/// The vector-Jacobian product of result number `result`. It takes that result's gradient after the inputs,
/// and gives the gradients of the `wanted` inputs, in the working dtype.
BlockFunction gradient_of(const BlockFunction& function, std::size_t result, const std::vector<int>& wanted) {
  return [=](List<Tensor> parts) {
    std::vector<Tensor> arguments;
    for (const int input : wanted) arguments.push_back(widen(parts[input]));
    const auto weighted = [&](List<Tensor> leaves) {
      std::vector<Tensor> inputs(parts.begin(), parts.end() - 1);
      for (std::size_t place = 0; place < wanted.size(); ++place) inputs[wanted[place]] = leaves[place];
      return sum(function(inputs)[result] * parts.back());
    };
    return value_and_grad(weighted, arguments).gradients;
  };
}

}  // namespace

std::vector<Tensor> blockwise(const BlockFunction& function, const std::vector<Tensor>& inputs,
                              const std::vector<Tiling>& input_tilings,
                              const std::vector<Tiling>& result_tilings) {
  std::vector<Tensor> results = run_blocks(function, inputs, input_tilings, result_tilings);
  std::vector<const Tensor*> sources;
  for (const Tensor& input : inputs) sources.push_back(&input);
  for (std::size_t result = 0; result < results.size(); ++result) {
    std::vector<Tiling> tilings = input_tilings;
    tilings.push_back(result_tilings[result]);
    const auto vjp = [=](GradientSum& own, List<GradientSum*> sums) {
      std::vector<int> wanted;
      std::vector<Tiling> wanted_tilings;
      for (int input = 0; input < std::ssize(sums); ++input) {
        if (sums[input] == nullptr) continue;
        wanted.push_back(input);
        wanted_tilings.push_back(tilings[input]);
      }
      std::vector<Tensor> operands = inputs;
      operands.push_back(own.total());
      const auto gradients =
          blockwise(gradient_of(function, result, wanted), operands, tilings, wanted_tilings);
      for (std::size_t place = 0; place < wanted.size(); ++place) sums[wanted[place]]->add(gradients[place]);
    };
    results[result] = with_gradient(results[result], sources, vjp);
  }
  return results;
}

}  // namespace tarry
