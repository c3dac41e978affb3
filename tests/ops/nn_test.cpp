#include <cmath>

#include "tests/ops/support.h"

namespace tarry::testing {
namespace {

constexpr double kClose = 2e-6;

TEST_CASE("activations follow their definitions") {
  const Values points{-100, -14, -2.5, -0.5, 0, 0.75, 4, 100};
  const Tensor x = floats(points);
  const auto check = [&](const Tensor& y, double (*definition)(double),
                         std::source_location where = std::source_location::current()) {
    Values expected = points;
    std::ranges::transform(points, expected.begin(), definition);
    check_values(y, expected, kClose, where);
  };
  check(nn::relu(x), [](double v) { return std::max(v, 0.0); });
  check(nn::leaky_relu(x, 0.1), [](double v) { return v > 0 ? v : v / 10; });
  check(nn::elu(x, 2), [](double v) { return v > 0 ? v : 2 * std::expm1(v); });
  check(nn::selu(x), [](double v) { return 1.05070098 * (v > 0 ? v : 1.67326324 * std::expm1(v)); });
  check(nn::gelu(x), [](double v) { return v * std::erfc(-v / std::sqrt(2)) / 2; });
  check(nn::gelu_tanh(x),
        [](double v) { return v * (1 + std::tanh(0.7978845608 * (v + 0.044715 * v * v * v))) / 2; });
  check(nn::sigmoid(x), [](double v) { return (1 + std::tanh(v / 2)) / 2; });
  check(nn::silu(x), [](double v) { return v * (1 + std::tanh(v / 2)) / 2; });
  check(nn::softplus(x), [](double v) { return std::log1p(std::exp(v)); });
  check(nn::mish(x), [](double v) { return v * std::tanh(std::log1p(std::exp(v))); });
  check(nn::hard_swish(x), [](double v) { return v * std::clamp(v + 3, 0.0, 6.0) / 6; });
}

TEST_CASE("softmax and cross-entropy") {
  const Tensor logits = log(asarray({{1, 3, 0}, {2, 2, 4}}));
  check_values(nn::softmax(logits), {0.25, 0.75, 0, 0.25, 0.25, 0.5}, kClose);
  check_values(exp(nn::log_softmax(logits, 0)), {1.0 / 3, 0.6, 0, 2.0 / 3, 0.4, 1}, kClose);
  check_values(nn::log_softmax(floats({-30, 0, -30}))[1] / std::exp(-30.0), {-2}, kClose);
  const double ln2 = std::log(2);
  expect(nn::cross_entropy(logits, asarray({0, 2})), {}, {1.5 * ln2}, kClose);
  expect(nn::cross_entropy(logits, asarray({0, 2}), {nn::Reduction::None}), {2}, {2 * ln2, ln2}, kClose);
  check_values(nn::cross_entropy(logits, asarray({-100, 2})), {ln2}, kClose);
  check_values(nn::cross_entropy(logits, asarray({{1, 0, 0}, {0.5, 0, 0.5}}), {nn::Reduction::Sum}),
               {3.5 * ln2}, kClose);
  check_values(nn::cross_entropy(logits[1], asarray(2), {.label_smoothing = 0.3}), {1.2 * ln2}, kClose);
  for (const int bad : {-1, 3}) {
    check_error([&] { eval(nn::cross_entropy(logits, asarray({0, bad}))); }, ErrorKind::Index,
                "cross_entropy");
  }
}

TEST_CASE("norms") {
  const Tensor x = asarray({{1.0, 3.0, 10.0, 30.0}, {5.0, 1.0, 2.0, 6.0}});
  const Tensor weight = floats({1, 2, 3, 4});
  const double unit = 1 / std::sqrt(5);
  check_values(nn::layer_norm(counting({4}, DType::Float32, 30000), weight, weight, 0),
               {1 - 3 * unit, 2 - 2 * unit, 3 + 3 * unit, 4 + 12 * unit}, kClose);
  check_values(nn::layer_norm(counting({2, 2}), ones({2, 2}), {}, 0), {-3 * unit, -unit, unit, 3 * unit},
               kClose);
  check_values(nn::rms_norm(floats({1, 7}), floats({1, 2}), 0), {0.2, 2.8}, kClose);
  check_values(nn::group_norm(x, 2, weight, {}, 0), {-1, 2, -3, 4, 1, -2, -3, 4}, kClose);
  check_values(nn::batch_norm(x, {}, {}, {}, weight, 0), {0, 3, 4, 5, 2, 1, 2, 3}, kClose);
  check_values(nn::batch_norm(x, weight, full({4}, 3.0), {}, {}, 1), {0, 0.5, 3.5, 13, 2, -0.5, -0.5, 1},
               kClose);
}

TEST_CASE("linear, embedding and rope") {
  expect(nn::linear(floats({1, 2, 3}), counting({2, 3}), floats({1, -1})), {2}, {9, 25});
  expect(nn::embedding(asarray({{2, 0}}), counting({3, 2})), {1, 2, 2}, {4, 5, 0, 1});
  const Tensor x = asarray({{1.0, 0.0, 0.0, 2.0}});
  check_values(nn::rope(x, 3, 100), {std::cos(3), -2 * std::sin(0.3), std::sin(3), 2 * std::cos(0.3)},
               kClose);
  check_values(nn::rope(x, asarray({3}), 100, nn::RopePairs::Neighbours),
               {std::cos(3), std::sin(3), -2 * std::sin(0.3), 2 * std::cos(0.3)}, kClose);
}

TEST_CASE("attention") {
  const Tensor value = asarray({{3.0}, {6.0}, {12.0}});
  const Tensor key = log(asarray({{1.0}, {2.0}, {3.0}}));
  check_values(nn::attention(ones({1, 1}), key, value), {8.5}, kClose);
  check_values(nn::attention(ones({4, 1}), key, value, {.causal = true}), {0, 3, 5, 8.5}, kClose);
  const Tensor mask = asarray({{true, false, true}, {false, false, false}});
  check_values(nn::attention(ones({2, 1}), key, value, {.mask = mask, .scale = 2}), {11.1, 0}, kClose);
  check_values(nn::attention(ones({2, 1}), key, value, {.mask = log(mask)}), {9.75, 0}, kClose);
  expect(nn::attention(ones({2, 1}), zeros({0, 1}), zeros({0, 3})), {2, 3}, {0});

  const Tensor q = sample({2, 6, 3, 4});
  const Tensor k = sample({2, 2, 5, 4});
  const Tensor v = sample({2, 2, 5, 4});
  const Tensor bias = sample({6, 1, 5});
  const Tensor plain = matmul(nn::softmax(matmul(q, repeat(k, 3, 1).mT()) / 2 + bias), repeat(v, 3, 1));
  expect(nn::attention(q, k, v, {.mask = bias}), plain.shape(), values(plain), 1e-5);
}

TEST_CASE("convolution agrees with plain loops") {
  expect(nn::conv1d(counting({1, 5}), asarray({{{1.0, 10.0}}}), floats({100}), {.stride = 2, .padding = 1}),
         {1, 3}, {100, 121, 143});

  const Tensor x = sample({1, 4, 7, 5}, DType::Float32, {.whole = true});
  const Tensor weight = sample({6, 2, 3, 2}, DType::Float32, {.whole = true});
  const Values image = values(x);
  const Values taps = values(weight);
  Values expected(std::size_t{6} * 4 * 3);
  for (int out = 0; out < std::ssize(expected); ++out) {
    const int channel = out / 12;
    for (int tap = 0; tap < 12; ++tap) {
      const int row = out / 3 % 4 * 2 + tap / 2 % 3 - 1;
      const int column = out % 3 + tap % 2 * 2;
      if (row >= 0 && row < 7)
        expected[out] +=
            taps[channel * 12 + tap] * image[((channel / 3 * 2 + tap / 6) * 7 + row) * 5 + column];
    }
  }
  expect(nn::conv2d(x, weight, {}, {.stride = {2, 1}, .padding = {1, 0}, .dilation = {1, 2}, .groups = 2}),
         {1, 6, 4, 3}, expected, 1e-30);
}

TEST_CASE("a transposed convolution agrees with plain loops") {
  const auto [taps, stride, dilation] =
      GENERATE(table<int, int, int>({{6, 3, 1}, {5, 2, 1}, {4, 4, 6}, {2, 3, 1}}));
  const Tensor x = sample({1, 4, 5}, DType::Float32, {.whole = true});
  const Tensor weight = sample({4, 3, taps}, DType::Float32, {.whole = true});
  const Values inputs = values(x);
  const Values weights = values(weight);
  const int length = 4 * stride + (taps - 1) * dilation + 1 - 3;
  Values expected(std::size_t{6} * length);
  for (int in = 0; in < std::ssize(inputs); ++in) {
    const int channel = in / 5;
    for (int tap = 0; tap < 3 * taps; ++tap) {
      const int place = in % 5 * stride + tap % taps * dilation - 3;
      if (place >= 0)
        expected[(channel / 2 * 3 + tap / taps) * length + place] +=
            inputs[in] * weights[channel * 3 * taps + tap];
    }
  }
  const nn::Padding padding = nn::Padding::uneven(3, 0);
  expect(nn::conv_transpose1d(x, weight, {},
                              {.stride = stride, .padding = padding, .dilation = dilation, .groups = 2}),
         {1, 6, length}, expected, 1e-30);
}

TEST_CASE("pooling") {
  const Tensor x = counting({4, 4}, DType::Float32, -20);
  expect(nn::max_pool2d(x, 3, {.stride = 2, .padding = 1}), {2, 2}, {-15, -13, -7, -5});
  expect(nn::avg_pool2d(x, {4, 2}), {1, 2}, {-13.5, -11.5});
  expect(nn::adaptive_avg_pool2d(x, 1), {1, 1}, {-12.5});
  expect(nn::adaptive_max_pool2d(x, {1, 3}), {1, 3}, {-7, -6, -5});
  const Tensor v = floats({2, 4, 9, 2, 6});
  check_values(nn::max_pool1d(v, 2), {4, 9});
  check_values(nn::avg_pool1d(v, 2, {.padding = 1}), {1, 6.5, 4});
  check_values(nn::avg_pool1d(v, 2, {.padding = 1, .count_include_pad = false}), {2, 6.5, 4});
  check_values(nn::avg_pool1d(v, 2, {.ceil_mode = true}), {3, 5.5, 6});
  check_values(nn::avg_pool1d(v, 2, {.padding = nn::Padding::same()}), {3, 5.5, 3});
  check_values(nn::max_pool1d(v, 2, {.stride = 1, .dilation = 3}), {2, 6});
  check_values(nn::adaptive_avg_pool1d(v, 3), {3, 5, 4});
  check_values(nn::adaptive_max_pool1d(v, 3), {4, 9, 6});
}

}  // namespace
}  // namespace tarry::testing
