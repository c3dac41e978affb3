// 3 x 3 convolutions by Winograd's transform.

#include <cmath>

#include "tests/ops/support.h"
#include "tests/support/machine_variant.h"

namespace tarry::testing {
namespace {

/// An NCHW view of an image that has its channels last in memory.
Tensor channels_last(const Tensor& nhwc) { return moveaxis(nhwc, 3, 1); }

bool is_by_winograd(const Tensor& y) {
  return explain({y}).text({.loops = true}).find(", Winograd") != std::string::npos;
}

TEST_CASE("Winograd's transform agrees with the oracle", "[cpu]") {
  const MachineVariant machine(GENERATE(0, 1, 2));
  machine.run_as_large();
  // Odd and even sides, channels that fill no whole vector, and several blocks of tiles and of channels.
  const auto [image, outputs, whole] = GENERATE(table<Shape, int, bool>(
      {{{2, 9, 8, 35}, 17, false}, {{1, 8, 9, 70}, 66, true}, {{1, 8, 61, 32}, 16, true}}));
  const Tensor x = channels_last(sample(image, DType::Float32, {.whole = whole}));
  const Tensor weight = sample({outputs, image[3], 3, 3}, DType::Float32, {.seed = 1, .whole = whole});
  const Tensor bias = sample({outputs}, DType::Float32, {.seed = 2, .whole = whole});
  const auto layer = [&] { return nn::relu(nn::conv2d(x, weight, bias)); };
  CHECK(is_by_winograd(layer()));
  check_against_oracle(layer);
}

TEST_CASE("an infinity or a NaN reaches only the windows that hold it", "[cpu]") {
  const Tensor weight = abs(sample({16, 32, 3, 3}, DType::Float32, {.whole = true})) + 1;
  const Tensor place = reshape(arange(10 * 10 * 32), {1, 10, 10, 32});
  const Tensor pixels = sample(place.shape(), DType::Float32, {.whole = true});
  const Tensor x = stored(where(place == 44 * 32, INFINITY, where(place == 99 * 32, NAN, pixels)));
  const Tensor y = nn::conv2d(channels_last(x), stored(weight));
  CHECK(is_by_winograd(y));
  check_values(y,
               values(nn::conv2d(astype(channels_last(x), DType::Float64), astype(weight, DType::Float64))));
  check_values(sum(isinf(y)), {9 * 16});
}

TEST_CASE("Winograd's transform gives the same bits on any threads, and once its weight is packed", "[cpu]") {
  const SettingsGuard guard;
  const Tensor x = channels_last(sample({2, 20, 21, 48}));
  const Tensor weight = sample({130, 48, 3, 3});
  const Values first = values(nn::conv2d(x, weight));
  for (const int count : {1, 3, 2}) {
    set_threads(count);
    CHECK((values(nn::conv2d(x, weight)) == first));
  }
}

TEST_CASE("other windows are a plain GEMM", "[cpu]") {
  const Tensor x = channels_last(sample({1, 16, 16, 32}));
  const Tensor weight = sample({16, 32, 3, 3});
  CHECK_FALSE(is_by_winograd(nn::conv2d(x, weight, {}, {.stride = {2, 1}})));
  CHECK_FALSE(is_by_winograd(nn::conv2d(x, weight, {}, {.dilation = {1, 2}})));
  CHECK_FALSE(is_by_winograd(nn::conv2d(slice(x, 1, 0, 31), slice(weight, 1, 0, 31))));
  CHECK_FALSE(is_by_winograd(nn::conv2d(slice(x, 2, 0, 7), weight)));
}

}  // namespace
}  // namespace tarry::testing
