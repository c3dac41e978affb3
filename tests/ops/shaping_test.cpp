// Making, rearranging, indexing and printing tensors.

#include "tests/ops/support.h"

namespace tarry::testing {
namespace {

constexpr std::int64_t kLongest = std::numeric_limits<std::int64_t>::max();

TEST_CASE("making tensors") {
  expect(asarray({{1, 2, 3}, {4, 5, 6}}), {2, 3}, {1, 2, 3, 4, 5, 6});
  CHECK(asarray({true, 2}).dtype() == DType::Int64);
  CHECK(asarray({1, 2.5}).dtype() == DType::Float32);
  expect(asarray(7), {}, {7});
  expect(from_vector<bool>({true, false}, {2, 1}), {2, 1}, {1, 0});
  CHECK(from_scalar(1.0, default_device(), true).requires_grad());
  expect(full_like(ones({2}, DType::Int8), -3), {2}, {-3, -3});
  expect(arange(4), {4}, {0, 1, 2, 3});
  expect(arange(5, -1, -2), {3}, {5, 3, 1});
  expect(arange(1, 2, 0.25), {4}, {1, 1.25, 1.5, 1.75});
  CHECK(arange(3, 1).size() == 0);
  CHECK(arange(-kLongest, kLongest, kLongest).to_vector<std::int64_t>() ==
        std::vector<std::int64_t>{-kLongest, 0});
  expect(linspace(0, 1, 5), {5}, {0, 0.25, 0.5, 0.75, 1});
  expect(linspace(0, 1, 4, false), {4}, {0, 0.25, 0.5, 0.75});
  expect(linspace(-1e308, 1e308, 3, true, DType::Float64), {3}, {-1e308, 0, 1e308});
  expect(linspace(3, 9, 1), {1}, {3});
  expect(eye(2, 3, 1), {2, 3}, {0, 1, 0, 0, 0, 1});
  check_values(tril(counting({2, 3}, DType::Float32, 1)), {1, 0, 0, 4, 5, 0});
  check_values(triu(counting({2, 3}, DType::Float32, 1), 1), {0, 2, 3, 0, 0, 6});
  expect(meshgrid({arange(3), arange(2)})[1], {2, 3}, {0, 0, 0, 1, 1, 1});
  expect(meshgrid({arange(3), arange(2)}, "ij")[1], {3, 2}, {0, 1, 0, 1, 0, 1});
  expect(one_hot(asarray({2, 5}), 3), {2, 3}, {0, 0, 1, 0, 0, 0});
  check_values(astype(floats({-1.9, 300, kNaN}), DType::Int8), {-1, 127, 0});
  check_values(bitcast(floats({1}), DType::Int32), {0x3F800000});
  check_values(bitcast(floats({1}) * 2, DType::Int32), {0x40000000});
  Tensor source = floats({1, 2});
  const Tensor bits = bitcast(source, DType::Int32);
  CHECK(stats_during([&] { eval(bits); }).kernels_launched == 0);
  eval(source += 1);
  check_values(bits, {0x3F800000, 0x40000000});
}

TEST_CASE("views") {
  const Tensor x = counting({2, 3});
  expect(reshape(x.mT(), {-1}), {6}, {0, 3, 1, 4, 2, 5});
  expect(fliplr(x), {2, 3}, {2, 1, 0, 5, 4, 3});
  expect(flipud(x), {2, 3}, {3, 4, 5, 0, 1, 2});
  expect(broadcast_like(counting({2, 1}), counting({2})), {2, 2}, {0, 0, 1, 1});
  expect(diagonal(x, 1), {2}, {1, 5});
  expect(diagonal(x, -1), {1}, {3});
  CHECK(diagonal(x, 9).size() == 0);
  expect(unfold(counting({6}), 0, 3, 2), {2, 3}, {0, 1, 2, 2, 3, 4});
  expect(fold(asarray({{1, 2, 3}, {3, 4, 5}}), 0, 3, 2), {5}, {1, 2, 6, 4, 5});
  expect(fold(asarray({{1, 2}, {3, 4}}), -1, 0, 3), {5}, {1, 2, 0, 3, 4});

  const Tensor cube = zeros({2, 3, 4});
  CHECK(permute_dims(cube, {1, 2, 0}).shape() == Shape{3, 4, 2});
  CHECK(permute_inverse(cube, {1, 2, 0}).shape() == Shape{4, 2, 3});
  CHECK(moveaxis(cube, 0, -1).shape() == Shape{3, 4, 2});
  CHECK(swap_axes(cube, 0, 1).shape() == Shape{3, 2, 4});
  CHECK(reverse_axes(cube).shape() == Shape{4, 3, 2});
  CHECK(flatten(cube, 1).shape() == Shape{2, 12});
  CHECK(expand_dims(cube, {-1, 1}).shape() == Shape{2, 1, 3, 4, 1});
  CHECK(squeeze(zeros({1, 2, 1})).shape() == Shape{2});

  Tensor y = x;
  y.reshape_in_place({6})
      .astype_in_place(DType::Int8)
      .broadcast_in_place({2, 6})
      .to_device_in_place(Device::cpu());
  expect(y, {2, 6}, {0, 1, 2, 3, 4, 5, 0, 1, 2, 3, 4, 5});
  CHECK(x.shape() == Shape{2, 3});
}

TEST_CASE("joining, splitting, repeating and padding") {
  const Tensor v = asarray({1, 2});
  const Tensor x = counting({2, 3});
  expect(concat({x, expand_dims(v, 1), zeros({2, 0})}, -1), {2, 4}, {0, 1, 2, 1, 3, 4, 5, 2});
  expect(concat({x.mT(), v}, std::nullopt), {8}, {0, 3, 1, 4, 2, 5, 1, 2});
  expect(stack({v, v * 3}, 1), {2, 2}, {1, 3, 2, 6});
  expect(hstack({v, asarray(7)}), {3}, {1, 2, 7});
  expect(vstack({v, v * 3}), {2, 2}, {1, 2, 3, 6});
  expect(dstack({v, v * 3}), {1, 2, 2}, {1, 3, 2, 6});
  expect(hsplit(x, 3)[1], {2, 1}, {1, 4});
  expect(vsplit(x, {1, 5})[1], {1, 3}, {3, 4, 5});
  expect(dsplit(counting({1, 1, 4}), 2)[1], {1, 1, 2}, {2, 3});
  expect(chunk(counting({5}), 3)[2], {1}, {4});
  expect(unstack(x, 1)[2], {2}, {2, 5});
  expect(tile(v, {2, 2}), {2, 4}, {1, 2, 1, 2, 1, 2, 1, 2});
  expect(repeat_dim(v, 0, 2), {4}, {1, 2, 1, 2});
  expect(repeat(v, 2), {4}, {1, 1, 2, 2});
  expect(repeat(x, asarray({2, 0, 1}), 1), {2, 3}, {0, 0, 2, 3, 3, 5});
  expect(roll(x, {1}), {2, 3}, {5, 0, 1, 2, 3, 4});
  expect(roll(x, {-4}, 1), {2, 3}, {1, 2, 0, 4, 5, 3});
  expect(pad(v, {{1, 2}}, PadMode::Constant, 9), {5}, {9, 1, 2, 9, 9});
  expect(pad(counting({3}), {{3, 4}}, PadMode::Reflect), {10}, {1, 2, 1, 0, 1, 2, 1, 0, 1, 2});
  expect(pad(counting({3}), {{2, 1}}, PadMode::Reflect), {6}, {2, 1, 0, 1, 2, 1});
  expect(pad(v, {{1, 2}}, PadMode::Edge), {5}, {1, 1, 2, 2, 2});
  expect(pad(counting({3}), {{2, 1}}, PadMode::Wrap), {6}, {1, 2, 0, 1, 2, 0});
  expect(pad(v, {{3, 1}}, PadMode::Wrap), {6}, {2, 1, 2, 1, 2, 1});
  const Tensor gappy = asarray({0, 1, 0, 2, 0, 0});
  expect(trim_zeros(gappy), {3}, {1, 0, 2});
  expect(trim_zeros(gappy, "f"), {5}, {1, 0, 2, 0, 0});
  expect(trim_zeros(gappy, "b"), {4}, {0, 1, 0, 2});
  CHECK(trim_zeros(gappy * 0).size() == 0);
}

TEST_CASE("subscripts read as in NumPy") {
  const Tensor v = counting({5});
  expect(v[Slice{-2}], {2}, {3, 4});
  expect(v[Slice{3, -9, -2}], {2}, {3, 1});
  expect(v[Slice{-kLongest - 1, kLongest, kLongest}], {1}, {0});
  expect(v[Slice{.step = -kLongest - 1}], {1}, {4});
  CHECK(slice(v, 0, 4, 2).size() == 0);

  const Tensor x = counting({2, 3, 4});
  const Tensor i = asarray({1, 0});
  expect(x[{ellipsis, new_axis, -1}], {2, 3, 1}, {3, 7, 11, 15, 19, 23});
  expect(x[{Slice{}, i, -i}], {2, 2}, {7, 0, 19, 12});
  expect(x[{i, Slice{}, i}], {2, 3}, {13, 17, 21, 0, 4, 8});
  expect(x[{1, Slice{}, i}], {2, 3}, {13, 17, 21, 12, 16, 20});
  expect(x[{expand_dims(i, 1), i, 0}], {2, 2}, {16, 12, 4, 0});
  expect(x[x > 21], {2}, {22, 23});
  expect(x[{1, asarray({true, false, true}), Slice{0, 1}}], {2, 1}, {12, 20});
  CHECK(x[asarray(true)].shape() == Shape{1, 2, 3, 4});
  CHECK(x[asarray(false)].shape() == Shape{0, 2, 3, 4});
}

TEST_CASE("subscripts write as in NumPy") {
  const auto written = [](const Subscript& subscript, const Operand& value) {
    Tensor x = counting({2, 3});
    slice_assign(x, subscript, value);
    return x;
  };
  check_values(written({1, Slice{.step = -2}}, asarray({{7, 8}})), {0, 1, 2, 8, 4, 7});
  check_values(written({new_axis, ellipsis, 0}, 9), {9, 1, 2, 9, 4, 5});
  check_values(written(Slice{1, 1}, 9), {0, 1, 2, 3, 4, 5});
  check_values(written({Slice{1}, asarray({2, 0, 2})}, asarray({7, 8, 9})), {0, 1, 2, 8, 4, 9});
  check_values(written({asarray({1, 0}), asarray({0, -1})}, asarray({7, 8})), {0, 1, 8, 7, 4, 5});
  check_values(written(asarray({false, true}), 9), {0, 1, 2, 9, 9, 9});
  check_values(written(counting({2, 3}) % 3 == 1, asarray({7, 8})), {0, 7, 2, 3, 8, 5});
}

TEST_CASE("gathers and scatters") {
  const Tensor x = counting({2, 3});
  expect(take(x, asarray({{-1}, {0}}), 1), {2, 2, 1}, {2, 0, 5, 3});
  expect(take(x, asarray(4)), {}, {4});
  expect(take_along_axis(x, asarray({{2, 2}, {0, 1}})), {2, 2}, {2, 2, 3, 4});
  const auto scattered = [](ScatterMode mode) {
    return scatter(floats({2, 4, 6}), asarray({0, 0, 2}), floats({3, 1, 5}), 0, mode);
  };
  check_values(scattered(ScatterMode::Assign), {1, 4, 5});
  check_values(scattered(ScatterMode::Add), {6, 4, 11});
  check_values(scattered(ScatterMode::Multiply), {6, 4, 30});
  check_values(scattered(ScatterMode::Min), {1, 4, 5});
  check_values(scattered(ScatterMode::Max), {3, 4, 6});
  check_values(index_add(x, asarray({1, 1}), x), {0, 1, 2, 6, 9, 12});
  check_values(index_add(zeros({1}, DType::BFloat16), zeros({512}, DType::Int32), 1), {512});
  expect(bincount(asarray({1, 3, 1}), {}, 5), {5}, {0, 2, 0, 1, 0});
  expect(bincount(asarray({1, 0, 1}), floats({0.5, 2, 0.25})), {2}, {2, 0.75});
  const Tensors places = nonzero(asarray({{0, 7, 0}, {kNaN, 0, 1}}));
  check_values(places[0], {0, 1, 1});
  check_values(places[1], {1, 0, 2});
  check_values(nonzero(counting({200}) % 63 == 1)[0], {1, 64, 127, 190});
}

TEST_CASE("shape, bool and cast ops fuse with their neighbours") {
  using T = const Tensor&;
  const std::vector<std::pair<const char*, Tensor (*)(T)>> ops = {
      {"reshape", [](T x) { return reshape(x.mT(), {3, -1}); }},
      {"flatten", [](T x) { return flatten(x, 1, 2); }},
      {"squeeze", [](T x) { return squeeze(expand_dims(x, {0, 2}), 0); }},
      {"broadcast_to", [](T x) { return broadcast_to(x, {2, 4, 6, 8}); }},
      {"swap_axes", [](T x) { return swap_axes(x, 0, 1); }},
      {"permute_dims", [](T x) { return permute_dims(x, {2, 0, 1}); }},
      {"permute_inverse", [](T x) { return permute_inverse(x, {2, 0, 1}); }},
      {"reverse_axes", [](T x) { return reverse_axes(x); }},
      {"flip", [](T x) { return flip(x); }},
      {"tile", [](T x) { return tile(x, {2, 1, 2}); }},
      {"repeat_dim", [](T x) { return repeat_dim(x, 1, 2); }},
      {"repeat", [](T x) { return repeat(x, 2, 2); }},
      {"split", [](T x) { return dsplit(x, 2)[0] * dsplit(x, 2)[1]; }},
      {"concat", [](T x) { return concat({x, x + 1}, 1); }},
      {"stack", [](T x) { return stack({x, x + 1}, -1); }},
      {"slice", [](T x) { return x[{Slice{1}, 2, Slice{.step = -3}}]; }},
      {"slice_assign",
       [](T x) {
         Tensor y = x;
         slice_assign(y, {Slice{}, Slice{1, 5, 2}}, 7);
         return y;
       }},
      {"unfold", [](T x) { return unfold(x, 1, 3, 2); }},
      {"pad", [](T x) { return pad(x, {{1, 1}, {2, 0}}); }},
      {"roll", [](T x) { return roll(x, {3}, 2); }},
      {"equal", [](T x) { return (x > 0) == (x < 2); }},
      {"logical_not", [](T x) { return !(x > 0); }},
      {"casts", [](T x) { return astype(astype(x > 0, DType::Int32), DType::Float16); }},
  };
  const Tensor x = sample({4, 6, 8});
  for (const auto& [name, op] : ops) {
    INFO(name);
    const Tensor y = op(x * 2) + 1;
    CHECK(kernels_for(y) == 1);
  }
  CHECK(kernels_for(contiguous(x), astype(x, DType::Float32), x.to_device(x.device()), x.mT()[1]) == 0);
}

TEST_CASE("maps keep the order of transposed operands, unless a dense result was asked for") {
  const Tensor x = counting({2, 3});
  const auto strides = [](const Tensor& tensor) { return export_read_only(tensor).strides; };
  const Tensor kept = stored(x.mT() * 2 + x.mT());
  CHECK(strides(kept) == Shape{1, 3});
  check_values(kept, {0, 9, 3, 12, 6, 15});
  check_values(stored(kept > 7), {0, 1, 0, 1, 0, 1});
  check_values(stored(kept + counting({3, 2})), {0, 10, 5, 15, 10, 20});
  CHECK(strides(contiguous(kept + 1)) == Shape{2, 1});
  CHECK(strides(copy(kept)) == Shape{2, 1});
  const Tensor shared = kept + 1;
  const Tensor flat = contiguous(flatten(shared));
  eval(shared);
  check_values(flat, {1, 10, 4, 13, 7, 16});
}

TEST_CASE("so do joins, updates and scans, while nothing else leaves row-major order") {
  const Tensor x = stored(counting({5, 4}).mT());
  const Tensor plain = counting({4, 5});
  const auto is_transposed = [](const Tensor& tensor) { return export_read_only(tensor).strides[0] == 1; };
  const auto results = [&] {
    return Tensors{x + counting({5}), concat({x, x}, 1), pad(x, {{1, 1}, {2, 0}}, PadMode::Reflect),
                   roll(x, {1}, 0),   diff(x),           cumulative_sum(x, 0),
                   nn::softmax(x),    (plain * 2).mT()};
  };
  for (const Tensor& result : results()) CHECK(is_transposed(result));
  check_against_oracle(results);

  CHECK_FALSE(is_transposed(x + plain));
  CHECK_FALSE(is_transposed((x + plain) * 2));
  CHECK(export_read_only(expand_dims(plain, 2) * sum(x, 0)).strides == Shape{25, 5, 1});
}

TEST_CASE("a view that was promised dense is, whichever of its sources is stored first") {
  const Tensor turned = (counting({2, 3}) + counting({3, 2}).mT()).mT();
  const Tensor promised = contiguous(turned.mT());
  REQUIRE(export_read_only(turned).strides == Shape{2, 1});
  CHECK(export_read_only(promised).strides == Shape{3, 1});
}

TEST_CASE("an empty tensor takes memory only when that is wanted") {
  Tensor x = empty({100, 100});
  CHECK(stats_during([&] { eval(x); }).allocations == 0);
  check_values(capture([](const Tensor& given) { return given + 1; })(x), {1});
  CHECK(export_read_only(empty_like(x)).strides == Shape{100, 1});
  x = empty({3});
  slice_assign(x, 1, 5);
  check_values(x, {0, 5, 0});
}

TEST_CASE("many layers of a computed tensor are views of it") {
  const Tensor x = stored(flip(counting({100, 3}), 0).mT());
  Tensors layers;
  CHECK(stats_during([&] { eval(layers = unstack(x, 1)); }).allocations == 0);
  check_values(stack(layers, 1), values(x));
}

TEST_CASE("windows of any width fold into their sum") {
  const std::int64_t count = GENERATE(1, 2, 5, 37);
  const std::int64_t width = GENERATE(3, 8, 65);
  const std::int64_t step = GENERATE(1, 2, 8, 70);
  CAPTURE(count, width, step);
  Values expected((count - 1) * step + width);
  for (std::int64_t place = 0; place < count * width; ++place)
    expected[place / width * step + place % width] += static_cast<double>(place);
  check_values(fold(counting({count, width}), 0, 0, step), expected);
}

TEST_CASE("new lengths and positions make no new plan") {
  const auto step = [](std::int64_t start, std::int64_t count) {
    Tensor cache = sample({2, 16, 4});
    const Tensor fresh = nn::rope(sample({2, count, 4}), start);
    slice_assign(cache, {Slice{}, Slice{start, start + count}}, fresh);
    const Tensor keys = slice(cache, 1, 0, start + count);
    eval(nn::attention(fresh, keys, keys, {.causal = true}), arange(start, start + count));
  };
  step(3, 5);
  CHECK(stats_during([&] {
          step(0, 6);
          step(8, 7);
        }).kernels_compiled == 0);
}

TEST_CASE("printing") {
  const auto text = [](const Tensor& x) { return to_string(x.to_device(Device::cpu())); };
  CHECK(text(asarray({{1, -20}, {3, 4}})) ==
        "tensor([[  1, -20],\n        [  3,   4]], shape=[2, 2], dtype=int64)");
  CHECK(text(floats({0.1, kNaN, -kInf})) == "tensor([ 0.1,  nan, -inf], shape=[3], dtype=float32)");
  CHECK(text(asarray(true)) == "tensor(true, shape=[], dtype=bool)");
  CHECK(text(zeros({2, 0})) == "tensor([], shape=[2, 0], dtype=float32)");
  CHECK(text(flip(arange(2000))) ==
        "tensor([1999, 1998, 1997, ...,    2,    1,    0], shape=[2000], dtype=int64)");
  CHECK(fmt::format("{}", from_scalar(2.0, Device::cpu(), true)) ==
        "tensor(2, shape=[], dtype=float64, requires_grad=true)");
}

}  // namespace
}  // namespace tarry::testing
