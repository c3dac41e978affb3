// Convolutions that are large enough for their own layouts and strategies, against plain loops. The data is
// whole numbers, so every order of summing gives the same result.

#include "tests/ops/support.h"
#include "tests/support/fences.h"

namespace tarry::testing {
namespace {

Tensor whole(const Shape& shape, DType dtype = DType::Float32) {
  return sample(shape, dtype, {.whole = true});
}

Tensor with_channels_last(const Tensor& image) {
  return moveaxis(stored(contiguous(moveaxis(image, 1, -1))), -1, 1);
}

struct Geometry {
  int stride = 1;
  int padding = 0;
  int dilation = 1;
  std::int64_t groups = 1;
};

Tensor convolved(const Tensor& x, const Tensor& weight, const Geometry& how) {
  return nn::conv2d(x, weight, {}, {how.stride, how.padding, how.dilation, how.groups});
}

Tensor by_plain_loops(const Tensor& x, const Tensor& weight, const Geometry& how) {
  const auto count = [&](int dim) {
    return (x.shape(dim) + 2 * how.padding - (weight.shape(dim) - 1) * how.dilation - 1) / how.stride + 1;
  };
  const Shape shape{x.shape(0), weight.shape(0), count(2), count(3)};
  const Values image = values(x);
  const Values taps = values(weight);
  const std::int64_t depth = weight.size() / shape[1];
  Values sums(shape.elements());
  for (std::int64_t out = 0; out < shape.elements(); ++out) {
    const std::int64_t plane = out / (shape[2] * shape[3]);
    const std::int64_t first =
        (plane / shape[1] * how.groups + plane % shape[1] * how.groups / shape[1]) * weight.shape(1);
    for (std::int64_t tap = 0; tap < depth; ++tap) {
      const std::int64_t row = out / shape[3] % shape[2] * how.stride +
                               tap / weight.shape(3) % weight.shape(2) * how.dilation - how.padding;
      const std::int64_t column =
          out % shape[3] * how.stride + tap % weight.shape(3) * how.dilation - how.padding;
      const std::int64_t channel = first + tap / (weight.shape(2) * weight.shape(3));
      const bool is_inside = row >= 0 && row < x.shape(2) && column >= 0 && column < x.shape(3);
      sums[out] += taps[plane % shape[1] * depth + tap] *
                   (is_inside ? image[(channel * x.shape(2) + row) * x.shape(3) + column] : 0);
    }
  }
  return stored(reshape(floats(sums, x.dtype()), shape));
}

void check_same(const Tensor& found, const Tensor& expected) {
  expect(found, expected.shape(), values(expected), 1e-30);
}

bool is_cpu() { return default_device().kind == DeviceKind::Cpu; }
std::string plan_of(const Tensor& y) { return explain(y).text({.loops = true}); }

TEST_CASE("a convolution to a few channels agrees with plain loops") {
  const std::int64_t outputs = GENERATE(1, 3, 8, 12);
  const Geometry how = GENERATE(Geometry{}, Geometry{1, 2, 2}, Geometry{2, 1});
  const Tensor x = whole({2, 17, 9, 21});
  const Tensor weight = whole({outputs, 17, 3, 2});
  const Tensor expected = by_plain_loops(x, weight, how);
  check_same(convolved(x, weight, how), expected);
  check_same(convolved(with_channels_last(x), weight, how), expected);

  const Tensor line = slice(x, 2, 0, 1);
  const Tensor taps = slice(weight, 2, 0, 1);
  check_same(
      nn::conv1d(squeeze(line, 2), squeeze(taps, 2), {}, {.stride = how.stride, .dilation = how.dilation}),
      squeeze(by_plain_loops(line, taps, {how.stride, 0, how.dilation}), 2));
}

TEST_CASE("an infinite tap of a convolution to a few channels meets the padding") {
  const Tensor weight = stored(where(counting({1, 16, 3, 3}) == 0, kInf, whole({1, 16, 3, 3})));
  const Tensor x = stored(ones({1, 16, 4, 5}));
  check_same(convolved(x, weight, {.padding = 1}), by_plain_loops(x, weight, {.padding = 1}));
}

TEST_CASE("a convolution in groups has its channels last") {
  const Geometry how{.padding = 1, .groups = 3};
  const Tensor x = whole({2, 12, 6, 7});
  const Tensor first = whole({54, 4, 3, 3});
  const Tensor second = whole({5, 54, 1, 1});
  const Tensor y = convolved(nn::relu(convolved(x, first, how)), second, {});
  if (is_cpu()) CHECK(plan_of(y).find("float32[2, 54, 6, 7]  axis 1 last") != std::string::npos);
  const Tensor expected = by_plain_loops(nn::relu(by_plain_loops(x, first, how)), second, {});
  check_same(y, expected);
  // The second launch packs the groups' weights, and the third finds them packed.
  for (int launch = 1; launch < 3; ++launch)
    check_same(convolved(nn::relu(convolved(x, first, how)), second, {}), expected);
}

TEST_CASE("channels stay last along one axis, and through a transposed convolution, a slice and a resize") {
  const Tensor x = whole({1, 4, 40});
  const Tensor first = whole({20, 4, 3});
  const Tensor up = whole({20, 36, 4});
  const Tensor second = whole({16, 18, 3});
  const auto layers = [&] {
    const Tensor longer = nn::conv_transpose1d(nn::conv1d(x, first), up, {}, {.stride = 2, .padding = 1});
    const Tensor half = take(slice(longer, 1, 18, 36), stored(arange(150) >> 1), 2);
    return max(nn::conv1d(half, second, {}, {.padding = 1}), 2);
  };
  if (is_cpu()) CHECK(plan_of(layers()).find("not contiguous vectors") == std::string::npos);
  check_against_oracle(layers);
}

TEST_CASE("a long concat of images is written in place with its channels last") {
  const Tensor x = whole({2, 4, 6, 7});
  const Tensor first = whole({32, 4, 3, 3});
  const Tensor second = whole({20, 224, 1, 1});
  const auto joined = [&] {
    std::vector<Tensor> parts;
    for (int part = 0; part < 7; ++part) parts.push_back(convolved(x + part, first, {}));
    return concat(parts, 1);
  };
  const auto layers = [&] { return max(convolved(joined(), second, {}), 2); };
  if (is_cpu()) CHECK(plan_of(layers()).find("float32[2, 224, 4, 5]  row-major") == std::string::npos);
  check_against_oracle(layers);
  check_against_oracle(joined);
  check_same(sort(joined(), -1), sort(stored(joined()), -1));
}

TEST_CASE("a write in place has its base's layout, whatever reads that base later") {
  const Tensor x = whole({2, 4, 6, 7});
  const Tensor weight = whole({32, 4, 3, 3});
  const int sorted_version = GENERATE(4, 5, 6);
  const auto after_writes = [&](Tensor image) {
    Tensor to_sort;
    for (int version = 0; version < 7; ++version) {
      if (version == sorted_version) to_sort = image;
      slice_assign(image, {Slice(), Slice(version, version + 2)}, version);
    }
    return image * 2 + sort(to_sort, -1);
  };
  const Tensor expected = stored(after_writes(stored(convolved(x, weight, {}))));
  check_same(after_writes(convolved(x, weight, {})), expected);
}

bool plan_has(const Tensor& y, std::string_view text) { return plan_of(y).find(text) != std::string::npos; }
constexpr std::string_view kOnMicrokernel = "strategy: depthwise microkernel";

TEST_CASE("a depthwise convolution agrees with plain loops, and stores no padding") {
  const auto [height, width, stride, padding, dilation] =
      GENERATE(table<int, int, int, int, int>({{3, 3, 1, 1, 1},
                                               {3, 3, 2, 1, 1},
                                               {7, 7, 1, 3, 1},
                                               {5, 5, 2, 0, 1},
                                               {3, 3, 1, 4, 2},
                                               {2, 9, 3, 5, 1},
                                               {3, 1, 1, 1, 1},
                                               {2, 2, 5, 1, 1}}));
  const Shape shape = GENERATE(Shape{1, 16, 7, 7}, Shape{2, 37, 6, 19}, Shape{1, 150, 5, 70});
  const Geometry how{stride, padding, dilation, shape[1]};
  const FencedMemory fences;
  const Tensor x = with_channels_last(whole(shape));
  const Tensor weight = whole({shape[1], 1, height, width});
  const Tensor expected = by_plain_loops(x, weight, how);
  // The second launch packs the weight, and the third finds it packed.
  for (int launch = 0; launch < 3; ++launch) {
    const Tensor y = convolved(x, weight, how);
    if (is_cpu() && launch == 0) {
      CHECK(plan_has(y, kOnMicrokernel));
      CHECK(kernels_for(y) == 1);
    }
    check_same(y, expected);
  }
}

TEST_CASE("a depthwise convolution takes any float, any fill, and views of its operands") {
  const DType dtype = GENERATE(DType::Float32, DType::Float64, DType::Float16, DType::BFloat16);
  const Tensor x = with_channels_last(whole({2, 40, 9, 11}, dtype));
  const Tensor weight = whole({20, 1, 3, 3}, dtype);
  const Tensor half = slice(x, 1, 17, 37);
  const Geometry how{.groups = 20};
  const auto filled = [&] {
    return convolved(pad(half, {{2, 1}, {0, 3}}, PadMode::Constant, 3), flip(weight, 3) * 2, how);
  };
  if (is_cpu()) CHECK(plan_has(filled(), kOnMicrokernel));
  check_against_oracle(filled);
  check_against_oracle([&] { return convolved(swap_axes(flip(half, 3), 2, 3), weight, {2, 1, 1, 20}); });
  check_against_oracle([&] { return convolved(flip(pad(half, {{1, 2}, {2, 1}}), 3), weight, how); });
  check_against_oracle([&] { return convolved(pad(half, {{1, 1}, {1, 1}}, PadMode::Reflect), weight, how); });
  check_against_oracle(
      [&] { return swap_axes(reshape(convolved(half, weight, how), {2, 4, 5, 7, 9}), 1, 2) + 1; });
  check_against_oracle([&] { return convolved(slice(half, 0, 0, 0), weight, how); });
}

TEST_CASE("an infinite tap of a depthwise convolution meets the padding") {
  const Tensor weight = stored(where(counting({16, 1, 3, 3}) == 9, kInf, whole({16, 1, 3, 3})));
  const Tensor x = with_channels_last(ones({1, 16, 4, 5}));
  const Geometry how{.padding = 1, .groups = 16};
  check_same(convolved(x, weight, how), by_plain_loops(x, weight, how));
}

TEST_CASE("an inverted residual block is one kernel at any thread count, and a new size compiles nothing") {
  const int stride = GENERATE(1, 2);
  const Tensor expand = whole({40, 4, 1, 1});
  const Tensor filter = whole({40, 1, 3, 3});
  const Tensor project = whole({16, 40, 1, 1});
  const auto block = [&](const Tensor& x, auto convolve) {
    const Tensor wide = clip(convolve(x, expand, {}), 0, 6);
    return convolve(clip(convolve(wide, filter, {stride, 1, 1, 40}), 0, 6), project, {});
  };
  const auto run = [&](const Tensor& x) { return contiguous(moveaxis(block(x, convolved), 1, -1)); };
  const SettingsGuard guard;
  const FencedMemory fences;
  for (const Shape& shape : {Shape{2, 4, 61, 90}, Shape{3, 4, 75, 58}}) {
    const Tensor x = with_channels_last(whole(shape));
    const Tensor expected = stored(moveaxis(block(x, by_plain_loops), 1, -1));
    for (const int count : {1, 2, 5}) {
      set_threads(count);
      const Tensor y = run(x);
      const Stats stats = stats_during([&] { eval(y); });
      if (is_cpu()) CHECK(stats.kernels_launched == 1);
      if (is_cpu() && shape[0] == 3) CHECK(stats.kernels_compiled == 0);
      check_same(y, expected);
    }
  }
}

}  // namespace
}  // namespace tarry::testing
