#include "tests/ops/support.h"

namespace tarry::testing {
namespace {

using X = const Tensors&;
using enum Usage::Takes;

Tensor picks() { return asarray({2, 0, -1, 2}); }
Tensor row_picks() { return asarray({{2, 0, 2, -1}}); }

Usage scattering(const char* name, ScatterMode mode) {
  return {name, {{5, 3}, {5, 4}}, [mode](X x) { return scatter(x[0], row_picks(), x[1], 1, mode); }};
}

Tensor assigned(Tensor x, const Subscript& subscript, const Tensor& value) {
  slice_assign(x, subscript, value);
  return x;
}

void add_shaping(std::vector<Usage>& all) {
  const auto add = [&](const char* name, Tensor (*call)(const Tensor&)) {
    all.push_back({name, {{5, 3, 4}}, [call](X x) { return call(x[0]); }});
  };
  using T = const Tensor&;
  add("copy", [](T x) { return copy(x); });
  add("contiguous", [](T x) { return contiguous(x.mT()); });
  add("astype", [](T x) { return astype(x, DType::Float64); });
  add("reshape", [](T x) { return reshape(x.mT(), {-1, 6}); });
  add("flatten", [](T x) { return flatten(x, 0, 1); });
  add("squeeze", [](T x) { return squeeze(expand_dims(x, {0, -1}), 0); });
  add("broadcast_to", [](T x) { return broadcast_to(x[{Slice{}, Slice{1, 2}}], {2, x.shape(0), 3, 4}); });
  add("permute_dims", [](T x) { return permute_dims(x, {1, 2, 0}); });
  add("permute_inverse", [](T x) { return permute_inverse(x, {1, 2, 0}); });
  add("moveaxis", [](T x) { return swap_axes(moveaxis(reverse_axes(x), 0, 1), 0, 2); });
  add("broadcast_like",
      [](T x) { return broadcast_like(x[{ellipsis, Slice{0, 1}}], broadcast_arrays({x, picks()})[1]); });
  add("fliplr and flipud", [](T x) { return flipud(fliplr(x)); });
  add("repeat_dim", [](T x) { return repeat_dim(x, 1, 2); });
  add("hstack of hsplit", [](T x) { return hstack(hsplit(x, {1})); });
  add("vstack of vsplit", [](T x) { return vstack(vsplit(x, {2})); });
  add("dstack of dsplit", [](T x) { return dstack({dsplit(x, 2)[1], chunk(x, 4, 2)[0]}); });
  add("one_hot", [](T x) { return one_hot(argsort(x), 4); });
  add("full_like", [](T x) { return where(eye(3, 4, 1, DType::Bool), x, full_like(x, true)); });
  add("flip", [](T x) { return flip(x, {0, 2}); });
  add("roll", [](T x) { return roll(x, {1, -2}, {0, 2}); });
  add("diagonal", [](T x) { return diagonal(x, 1); });
  add("tril", [](T x) { return tril(x, 1); });
  add("triu", [](T x) { return triu(x); });
  add("tile", [](T x) { return tile(x, {2, 1, 2}); });
  add("repeat", [](T x) { return repeat(x, 3, 1); });
  add("unfold", [](T x) { return unfold(x, 2, 3, 1); });
  add("fold", [](T x) { return fold(x, 1, 0, 2); });
  add("fold of wide windows", [](T x) { return fold(tile(x, {2}), 1, 0, 3); });
  add("split", [](T x) { return split(x, {1, 3}, 2)[1]; });
  add("unstack", [](T x) { return unstack(x, 1)[2]; });
  add("pad", [](T x) { return pad(x, {{1, 0}, {2, 1}}, PadMode::Constant, 1); });
  add("pad reflect", [](T x) { return pad(x, {{2, 5}}, PadMode::Reflect); });
  add("pad a little", [](T x) { return pad(pad(x, {{3, 0}}, PadMode::Reflect), {{1, 2}}, PadMode::Edge); });
  add("pad edge", [](T x) { return pad(x, {{1, 2}, {0, 0}}, PadMode::Edge); });
  add("pad wrap", [](T x) { return pad(x, {{1, 2}, {9, 0}}, PadMode::Wrap); });
  add("slice", [](T x) { return x[{Slice{1}, -1, new_axis, Slice{.step = -2}}]; });
  add("take", [](T x) { return take(x, reshape(picks(), {2, 2}), 1); });
  add("take_along_axis", [](T x) { return take_along_axis(x, expand_dims(row_picks()), 2); });
  add("two index tensors", [](T x) { return x[{Slice{}, picks(), picks()}]; });
  add("sort", [](T x) { return sort(x, 1, true); });
  add("topk", [](T x) { return topk(x, 2).values; });
  all.insert(
      all.end(),
      {
          {"concat", {{5, 3}, {5, 2}}, [](X x) { return concat({x[0], x[1], x[0]}, 1); }},
          {"stack", {{5, 3}, {5, 3}}, [](X x) { return stack(x, 1); }},
          {"meshgrid", {{5}, {3}}, [](X x) { return meshgrid(x)[0]; }},
          {"slice_assign",
           {{5, 3, 4}, {2}},
           [](X x) { return assigned(x[0], {Slice{}, 1, Slice{.step = -2}}, x[1]); }},
          {"assign by tensor", {{5, 3}, {4}}, [](X x) { return assigned(x[0], {Slice{1}, picks()}, x[1]); }},
          {"assign by mask", {{5, 3}, {}}, [](X x) { return assigned(x[0], x[0] > false, x[1]); }},
          {"index_add", {{5, 3}, {5, 4}}, [](X x) { return index_add(x[0], picks(), x[1], 1); }},
          scattering("scatter assign", ScatterMode::Assign),
          scattering("scatter add", ScatterMode::Add),
          scattering("scatter multiply", ScatterMode::Multiply),
          scattering("scatter min", ScatterMode::Min),
          scattering("scatter max", ScatterMode::Max),
      });
}

void add_reductions(std::vector<Usage>& all) {
#define TARRY_USAGE(name) all.push_back({#name, {{5, 3, 4}}, [](X x) { return tarry::name(x[0], {1, 2}); }});
  TARRY_REDUCTIONS(TARRY_USAGE)
#undef TARRY_USAGE
  for (const double p : {0.0, 1.0, 2.0, 3.0, -1.5, kInf, -kInf}) {
    all.push_back({"norm " + std::to_string(p), {{5, 3}}, [p](X x) { return norm(x[0], p, 1); }, Floats});
  }
  all.insert(
      all.end(),
      {
          {"sum of all", {{5, 3}}, [](X x) { return sum(x[0]); }},
          {"var", {{5, 3}}, [](X x) { return var(x[0], 1, 1); }},
          {"std", {{5, 3}}, [](X x) { return stddev(x[0], 1, 0, true); }},
          {"sum_to_shape", {{5, 6}}, [](X x) { return sum_to_shape(x[0], {2}); }},
          {"cumulative_sum", {{5, 3}}, [](X x) { return cumulative_sum(x[0], 0, {}, true); }},
          {"cumulative_prod", {{5, 3}}, [](X x) { return cumulative_prod(x[0], 1); }},
          {"cummax", {{5, 3}}, [](X x) { return cummax(x[0], 0); }},
          {"cummin", {{5, 3}}, [](X x) { return cummin(x[0]); }},
          {"logcumsumexp", {{5, 3}}, [](X x) { return logcumsumexp(x[0], 0); }},
          {"diff", {{5, 3}, {}}, [](X x) { return diff(x[0], 1, 2, x[1]); }},
          {"searchsorted", {{5}, {3}}, [](X x) { return searchsorted(sort(x[0]), x[1]); }},
          {"matmul", {{5, 2, 3}, {3, 4}}, [](X x) { return matmul(x[0], x[1]); }},
          {"matmul by a vector", {{5, 3}, {5}}, [](X x) { return matmul(x[1], x[0]); }},
          {"tensordot", {{5, 2, 3}, {3, 4, 2}}, [](X x) { return tensordot(x[0], x[1], {1, 2}, {2, 0}); }},
          {"vecdot", {{5, 3}, {3}}, [](X x) { return vecdot(x[0], x[1]); }},
          {"outer", {{5}, {3}}, [](X x) { return outer(x[0], x[1]); }},
          {"trace", {{5, 3, 4}}, [](X x) { return trace(x[0]); }},
          {"einsum", {{5, 3, 3}, {3, 2}, {2, 4}}, [](X x) { return einsum("...ii,ij,jk->k...", x); }},
      });
}

void add_layers(std::vector<Usage>& all) {
  const auto add = [&](const char* name, std::vector<Shape> shapes, Tensor (*call)(X)) {
    all.push_back({name, std::move(shapes), call, Floats});
  };
  add("softmax", {{5, 3}}, [](X x) { return nn::softmax(x[0]); });
  add("log_softmax", {{5, 3}}, [](X x) { return nn::log_softmax(x[0], 0); });
  add("dropout", {{5, 3}}, [](X x) { return nn::dropout(x[0], 0.3, random::Generator(1)); });
  add("layer_norm", {{5, 4}, {4}, {4}}, [](X x) { return nn::layer_norm(x[0], x[1], x[2]); });
  add("rms_norm", {{5, 4}, {4}}, [](X x) { return nn::rms_norm(x[0], x[1]); });
  add("group_norm", {{5, 4, 3}, {4}, {4}}, [](X x) { return nn::group_norm(x[0], 2, x[1], x[2]); });
  add("batch_norm", {{5, 4, 3}, {4}}, [](X x) { return nn::batch_norm(x[0], {}, {}, x[1]); });
  add("batch_norm with statistics", {{5, 4}, {4}}, [](X x) { return nn::batch_norm(x[0], x[1], exp(x[1])); });
  add("linear", {{5, 3}, {4, 3}, {4}}, [](X x) { return nn::linear(x[0], x[1], x[2]); });
  add("embedding", {{5, 3}}, [](X x) { return nn::embedding(abs(picks()), x[0].mT()); });
  add("rope", {{5, 3, 4}}, [](X x) { return nn::rope(x[0], 2); });
  add("rope of neighbours", {{5, 4, 6}},
      [](X x) { return nn::rope(x[0], picks(), 100, nn::RopePairs::Neighbours); });
  add("attention", {{5, 3}, {4, 3}, {4, 2}, {4}},
      [](X x) { return nn::attention(x[0], x[1], x[2], {.mask = x[3]}); });
  add("grouped causal attention", {{5, 4, 3, 2}, {5, 2, 2, 2}, {5, 2, 2, 3}},
      [](X x) { return nn::attention(x[0], x[1], x[2], {.causal = true}); });
  add("conv1d", {{5, 2, 7}, {3, 2, 2}, {3}},
      [](X x) { return nn::conv1d(x[0], x[1], x[2], {.dilation = 2}); });
  add("conv2d", {{5, 4, 4, 3}, {6, 2, 3, 2}},
      [](X x) { return nn::conv2d(x[0], x[1], {}, {.stride = {2, 1}, .padding = 1, .groups = 2}); });
  add("conv2d at stride 2", {{5, 2, 7, 6}, {3, 2, 3, 2}},
      [](X x) { return nn::conv2d(x[0], x[1], {}, {.stride = 2, .padding = {0, 3}}); });
  add("conv1d at stride 3", {{5, 2, 10}, {3, 2, 4}},
      [](X x) { return nn::conv1d(x[0], x[1], {}, {.stride = 3, .padding = 1}); });
  add("conv1d of wide, spread windows", {{5, 1, 24}, {2, 1, 9}},
      [](X x) { return nn::conv1d(x[0], x[1], {}, {.stride = 2, .dilation = 2}); });
  add("conv2d at stride 1", {{5, 4, 4, 3}, {6, 2, 3, 2}},
      [](X x) { return nn::conv2d(x[0], x[1], {}, {.padding = 1, .dilation = {1, 2}, .groups = 2}); });
  add("conv3d", {{5, 2, 3, 2, 3}, {2, 1, 2, 2, 2}, {2}}, [](X x) {
    return nn::conv3d(x[0], x[1], x[2], {.stride = {2, 1, 2}, .padding = nn::Padding::same(), .groups = 2});
  });
  add("conv_transpose1d", {{5, 2, 3}, {2, 2, 4}, {2}}, [](X x) {
    return nn::conv_transpose1d(x[0], x[1], x[2], {.stride = 2, .padding = 3, .output_padding = 1});
  });
  add("conv_transpose2d", {{5, 2, 2, 3}, {2, 1, 3, 2}}, [](X x) {
    return nn::conv_transpose2d(x[0], x[1], {}, {.stride = 2, .dilation = {1, 2}, .groups = 2});
  });
  add("conv_transpose3d", {{5, 1, 2, 2, 2}, {1, 2, 2, 1, 2}},
      [](X x) { return nn::conv_transpose3d(x[0], x[1], {}, {.stride = {1, 2, 2}}); });
  add("instance_norm", {{5, 2, 4}, {2}, {2}}, [](X x) { return nn::instance_norm(x[0], x[1], x[2]); });
  add("max_pool3d", {{5, 3, 3, 4}},
      [](X x) { return nn::max_pool3d(x[0], 2, {.dilation = {1, 1, 2}, .ceil_mode = true}); });
  add("avg_pool3d", {{5, 2, 3, 4}}, [](X x) {
    return nn::avg_pool3d(
        x[0], 2, {.padding = nn::Padding::uneven(1, 0), .ceil_mode = true, .count_include_pad = false});
  });
  add("adaptive_avg_pool3d", {{5, 3, 2, 4}}, [](X x) { return nn::adaptive_avg_pool3d(x[0], 2); });
  add("adaptive_max_pool3d", {{5, 2, 2, 4}}, [](X x) { return nn::adaptive_max_pool3d(x[0], 2); });
  add("max_pool2d", {{5, 4, 6}}, [](X x) { return nn::max_pool2d(x[0], 3, {.stride = 2, .padding = 1}); });
  add("max_pool1d", {{5, 7}}, [](X x) { return nn::max_pool1d(x[0], 2); });
  add("avg_pool2d", {{5, 4, 6}}, [](X x) { return nn::avg_pool2d(x[0], 2, {.stride = 1, .padding = 1}); });
  add("adaptive_avg_pool1d", {{5, 6}}, [](X x) { return nn::adaptive_avg_pool1d(x[0], 3); });
  add("adaptive_max_pool2d", {{5, 4, 7}}, [](X x) { return nn::adaptive_max_pool2d(x[0], {2, 3}); });
  add("avg_pool1d", {{5, 7}}, [](X x) { return nn::avg_pool1d(x[0], 2); });
  add("adaptive_avg_pool2d", {{5, 4, 7}}, [](X x) { return nn::adaptive_avg_pool2d(x[0], 3); });
  add("adaptive_max_pool1d", {{5, 7}}, [](X x) { return nn::adaptive_max_pool1d(x[0], 3); });
  add("cross_entropy", {{5, 3}}, [](X x) {
    return nn::cross_entropy(x[0], arange(x[0].shape(0)) % 3, {.ignore_index = 1, .label_smoothing = 0.1});
  });
  add("cross_entropy of probabilities", {{5, 3}, {5, 3}}, [](X x) { return nn::cross_entropy(x[0], x[1]); });
}

void add_resampling(std::vector<Usage>& all) {
  using enum nn::Interpolation;
  const auto resize = [&](const std::string& name, const Shape& shape,
                          const nn::InterpolateOptions& options) {
    const auto call = [options](X x) { return nn::interpolate(x[0], options); };
    all.push_back({"interpolate " + name, {shape}, call, options.mode < Linear ? Anything : Floats});
  };
  resize("nearest", {5, 2, 3, 4}, {.scale_factor = {2, 0.75}});
  resize("linear", {5, 2, 3, 4}, {.size = nn::Extent{4, 3}, .mode = Linear});
  resize("cubic", {5, 2, 4}, {.size = 7, .mode = Cubic, .align_corners = true});
  resize("with antialias", {5, 2, 7, 3}, {.size = nn::Extent{3, 4}, .mode = Cubic, .antialias = true});
  resize("on 8 axes", {5, 2, 1, 2, 1, 1, 1, 4},
         {.scale_factor = {1, 1, 1, 1, 1, 0.5}, .mode = Linear, .antialias = true});
  const auto read = [&](const std::string& name, const Shape& image, const Shape& grid,
                        nn::GridSampleOptions options) {
    const auto call = [options](X x) { return nn::grid_sample(x[0], x[1], options); };
    all.push_back({"grid_sample " + name, {image, grid}, call, Floats});
  };
  read("linear", {5, 2, 3, 4}, {5, 2, 3, 2}, {});
  read("cubic", {5, 2, 4}, {5, 3, 1}, {Cubic, nn::GridPadding::Reflection});
  read("nearest", {5, 2, 2, 3, 4}, {5, 1, 2, 3, 3}, {Nearest, nn::GridPadding::Border, true});
  all.push_back({"affine_grid",
                 {{5, 2, 3}},
                 [](X x) { return nn::affine_grid(x[0], {x[0].shape(0), 1, 3, 4}); },
                 Floats});
}

/// The composites that have no dimension to spare at this rank. tests/python/test_ranks.py has the other ops.
void add_eight_axes(std::vector<Usage>& all) {
  const Shape shape{5, 2, 1, 2, 1, 4, 3, 2};
  const Shape keys{2, 1, 1, 1, 2, 3, 2};
  const auto add = [&](const std::string& name, std::vector<Shape> shapes, Tensor (*call)(X)) {
    all.push_back({name + " on 8 axes", std::move(shapes), call, Floats});
  };
  add("matmul", {shape, {2, 1, 1, 2, 1, 2, 3}}, [](X x) { return matmul(x[0], x[1]); });
  add("einsum", {shape, keys}, [](X x) { return einsum("abcdefgh,bijklgh->lafdb", x); });
  add("repeat", {shape}, [](X x) { return repeat(tile(x[0], {2, 1}), 2, 3); });
  add("sum_to_shape", {shape}, [](X x) { return sum_to_shape(x[0], {1, 2, 1, 1}); });
  add("a subscript", {shape}, [](X x) { return x[0][{new_axis, ellipsis, picks(), picks(), Slice{}}]; });
  add("rope", {shape}, [](X x) { return nn::rope(x[0], 2); });
  add("group_norm", {shape, {2}}, [](X x) { return nn::group_norm(x[0], 2, x[1]); });
  add("grouped attention", {shape, keys, keys}, [](X x) { return nn::attention(x[0], x[1], x[2]); });
  add("avg_pool2d", {shape}, [](X x) { return nn::avg_pool2d(x[0], 2, {.stride = 1}); });
  add("adaptive_max_pool2d", {shape}, [](X x) { return nn::adaptive_max_pool2d(x[0], 2); });
}

}  // namespace

Tensor counting(const Shape& shape, DType dtype, int first) {
  std::vector<Scalar> numbers;
  while (std::ssize(numbers) < shape.elements()) numbers.emplace_back(first++);
  return from_numbers(numbers, shape, dtype);
}

Tensor floats(const Values& values, DType dtype) {
  return from_numbers(std::vector<Scalar>(values.begin(), values.end()), {std::ssize(values)}, dtype);
}

void expect(const Tensor& tensor, const Shape& shape, const Values& expected, double tolerance,
            std::source_location where) {
  INFO("line " << where.line());
  CHECK(tensor.shape() == shape);
  check_values(tensor, expected, tolerance, where);
}

std::vector<Usage> elementwise_usages() {
  std::vector<Usage> all;
#define TARRY_USAGE(name) all.push_back({#name, {{5, 3}}, [](X x) { return name(x[0]); }});
  TARRY_UNARY_OPS(TARRY_USAGE)
#undef TARRY_USAGE
#define TARRY_USAGE(name) \
  all.push_back({#name, {{5, 3}}, [](X x) { return nn::name(x[0]); }, Anything, {-4, 4}});
  TARRY_ACTIVATIONS(TARRY_USAGE)
  TARRY_USAGE(elu)
  TARRY_USAGE(leaky_relu)
#undef TARRY_USAGE
#define TARRY_USAGE(name) all.push_back({#name, {{5, 3}, {3}}, [](X x) { return name(x[0], x[1]); }});
  TARRY_BINARY_OPS(TARRY_USAGE)
#undef TARRY_USAGE
  all.insert(all.end(), {
                            {"where", {{5, 3}, {3}}, [](X x) { return where(x[0] < x[1], x[0], x[1]); }},
                            {"fma", {{5, 3}, {3}, {5, 1}}, [](X x) { return fma(x[0], x[1], x[2]); }},
                            {"clip", {{5, 3}, {3}}, [](X x) { return clip(x[0], x[1], true); }},
                            {"isclose", {{5, 3}, {3}}, [](X x) { return isclose(x[0], x[1], 0.25); }},
                            {"cube", {{5, 3}}, [](X x) { return pow(x[0], 3); }, Numbers},
                        });
  for (Usage& usage : all) {
    const auto among = [&](std::string_view names) {
      return names.find(" " + usage.name + " ") != std::string_view::npos;
    };
    if (among(" log log2 log10 log1p sqrt rsqrt acosh pow reciprocal divide ")) usage.spread = {1.2, 3};
    if (among(" acos asin atanh tan ")) usage.spread = {-0.9, 0.9};
    if (among(" negative subtract floor_divide remainder pow bitwise_left_shift bitwise_right_shift "))
      usage.takes = Numbers;
  }
  return all;
}

std::vector<Usage> structured_usages() {
  std::vector<Usage> all;
  add_shaping(all);
  add_reductions(all);
  add_layers(all);
  add_resampling(all);
  add_eight_axes(all);
  return all;
}

}  // namespace tarry::testing
