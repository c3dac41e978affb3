// Kernels that keep a value on chip in one loop nest, and recall it in another.

#include "tests/faults/common.h"
#include "tests/support/machine_variant.h"

namespace tarry::testing {
namespace {

/// The faults here depend on the widths of the vectors.
void on_each_instruction_set(const std::function<void()>& checks) {
  for (int level = 0; level < MachineVariant::kVectorLevels; ++level) {
    INFO("vector level " << level);
    const MachineVariant variant(level);
    checks();
  }
}

Tensor whole_numbers(const Shape& shape, std::uint64_t seed) {
  return sample(shape, DType::Float32, {-2, 2, seed, true});
}

/// Left pending, the cast makes the kernel that reads it take narrower steps.
Tensor cast_ones(const Shape& shape) { return astype(stored(ones(shape, DType::Float64)), DType::Float32); }

TEST_CASE("an index that all lanes share is recalled by a loop of another width") {
  on_each_instruction_set([] {
    for (const std::int64_t width : {20, 37, 70}) {
      const auto loss = [&](const Tensor& x) {
        const Tensor y = nn::batch_norm(reshape(x, {6, 1, 2, width}));
        return sum(y * cast_ones(y.shape())) + sum(x * cast_ones(x.shape()));
      };
      const Tensor x = stored(reshape(astype(arange(12 * width), DType::Float32), {2, 6, width}));
      check_values(grad(loss)(x), {1}, 1e-6);

      // The passes of that gradient, spelled out, and on data where an index that is merely wrong shows too.
      const Tensor input = whole_numbers({2, 6, width}, 1);
      const Tensor weights = sample({6, 2, width}, DType::Float64, {-2, 2, 2, true});
      check_against_oracle([&] {
        const Tensor rows = reshape(input, weights.shape());
        const Tensor scale = astype(weights, DType::Float32) * 2;
        const Tensor centred = rows - sum(rows, {0, 1, 2}, true);
        const Tensor spread = centred - max(centred * centred, {0, 1, 2}, true);
        const Tensor result = spread - max(spread * scale, {0, 1, 2}, true) - sum(scale, {0, 1, 2}, true);
        return cast_ones(input.shape()) + reshape(result, input.shape());
      });
    }
  });
}

TEST_CASE("so is the condition of a piece, in the second gradient of a strided convolution") {
  const auto second_gradients = [] {
    const Tensor scale = whole_numbers({33, 24, 2}, 1);
    const auto loss = [&](List<Tensor> p) {
      const Tensor y = cumulative_sum(p[0], 2);
      return sum(nn::conv1d((y - sum(y)).mT(), p[1], {}, {.stride = 2, .padding = 1, .groups = 12}) * scale);
    };
    const auto penalty = [&](List<Tensor> p) {
      const Tensors first = value_and_grad(loss, p).gradients;
      return sum(first[0] * first[0]) + sum(first[1] * first[1]);
    };
    return value_and_grad(penalty, {whole_numbers({33, 2, 96}, 2), whole_numbers({24, 8, 2}, 3)}).gradients;
  };
  on_each_instruction_set([&] { check_against_oracle(second_gradients); });
}

TEST_CASE("a held lookup is read by several folds") {
  on_each_instruction_set([] {
    for (const std::int64_t width : {5, 43}) {
      for (const bool flips : {false, true}) {
        const Tensor table = sample({60, width}, DType::Float64, {-2, 2, 0, true});
        check_against_oracle([&] {
          const Tensor rows = take(flips ? flip(table, 1) : table, arange(0, 60, 3), 0);
          const Tensor centre = mean(rows, 0);
          return Tensors{rows, centre, sum(square(rows - centre))};
        });
      }
    }
    const Tensor rows = take(stored(ones({60, 5}, DType::Float64)), arange(0, 60, 3), 0);
    const Tensor centre = mean(rows, 0);
    check_values(sum(pow(rows - centre, 2)), {0});
  });
}

}  // namespace
}  // namespace tarry::testing
