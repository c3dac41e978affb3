#include "tests/random/recipes.h"

#include <algorithm>
#include <numeric>

#include "tests/random/pantry.h"

namespace tarry::testing {
namespace {

class Cook : private Pantry {
 public:
  explicit Cook(Ingredients ingredients) : Pantry(std::move(ingredients)) {}

  Expression input() {
    Shape sizes;
    for (int rank = dice.pick({0, 1, 1, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5}); rank > 0; --rank) {
      sizes.insert(below(sizes.rank() + 1), size_within(kMostElements / sizes.elements()));
    }
    // Near the limit on rank, composites merge axes. Short ones leave room for all to be longer than 1.
    if (sizes.rank() == 5 && !dice.one_in(4)) {
      sizes = Shape::filled(kMaxRank - below(2), 1);
      for (std::int64_t& size : sizes) size = dice.pick({1, 2, 2, 2, 3, 4});
    }
    return fresh(sizes, any_dtype());
  }
  Expression stand_in() { return fresh(shape(), dtype()); }

  Expression gradient() {
    if (!x.tensor.requires_grad()) return x;
    const Expression by =
        other.tensor.requires_grad() && dice.one_in(3) ? other : leaves[below(std::ssize(leaves))];
    return CALL(gradient_of, x, by, CALL(data, shape(), dtype(), Data::Whole, below(100)));
  }

  /// The first or second gradient of a loss on both operands, by every input so far.
  Expression loss_gradient() {
    if (!x.tensor.requires_grad()) return x;
    const auto weighted = [&](const Expression& y) {
      return CALL(sum, CALL(multiply, y, cast_data(y.tensor.shape(), y.tensor.dtype())));
    };
    Expression loss = weighted(x);
    if (other.tensor.requires_grad()) loss = CALL(add, loss, weighted(other));
    if (dice.one_in(2)) loss = CALL(add, loss, weighted(leaves.front()));
    Tensors inputs;
    for (const Expression& leaf : leaves) inputs.push_back(leaf.tensor);
    const int order = 1 + below(2);
    const Tensors found = loss_gradients(loss.tensor, inputs, order);
    side_results.insert(side_results.end(), found.begin() + 1, found.end());
    return {found.front(), fmt::format("loss_gradients({}, each_trainable, {})[0]", loss.text, order)};
  }

  /// Several reductions that wait for each other, over a reshape or a lookup, and in one kernel if it can be.
  Expression moments() {
    if (rank() > 0 && dice.one_in(3)) {
      const int along = dice.one_in(2) ? 0 : axis();
      x = CALL(take, x, CALL(arange, 0, shape()[along], 1 + below(3)), along);
      if (!dice.one_in(3)) side_results.push_back(x.tensor);
    }
    const Expression whole = x;
    if (!dice.one_in(3)) x = CALL(reshape, x, regrouped(shape()));
    if (dice.one_in(4)) x = permuted();
    for (int rounds = 1 + below(3); rounds > 0; --rounds) {
      Shape axes;
      for (int dim = 0; dim < rank(); ++dim) axes.push_back(dim);
      const Expression term = dice.one_in(2) ? x : CALL(multiply, x, cast_data(shape(), dtype()));
      const Expression total = dice.one_in(4) ? CALL(max, term, some_axes(), true)
                                              : CALL(sum, term, dice.one_in(2) ? axes : some_axes(), true);
      if (dice.one_in(4)) side_results.push_back(total.tensor);
      x = CALL(subtract, x, total);
    }
    if (dice.one_in(4)) return CALL(sum, x);
    return dice.one_in(3) ? x : CALL(add, CALL(reshape, x, whole.tensor.shape()), whole);
  }

  /// A loop that adds up terms which each go through memory.
  Expression accumulated() {
    if (dtype() == DType::Bool) return x;
    return CALL(running_total, as_matrix(64, 64), 40, static_cast<Term>(below(3)), dice.one_in(2));
  }

  Expression generated() {
    const Expression made = dice.one_in(2)   ? CALL(reshape, CALL(arange, x.tensor.size()), shape())
                            : dice.one_in(2) ? CALL(uniform, shape(), below(100))
                                             : CALL(full, shape(), below(5), dtype());
    return CALL(add, x, made);
  }

  Expression unary() {
    using Function = Tensor (*)(const Tensor&, CallSite);
#define ROW(name) {#name, name},
    using namespace nn;
    static constexpr std::pair<const char*, Function> kAll[] = {TARRY_UNARY_OPS(ROW) TARRY_ACTIVATIONS(ROW)};
    static constexpr std::pair<const char*, Function> kCommon[] = {ROW(negative) ROW(abs) ROW(exp) ROW(tanh)
                                                                       ROW(relu) ROW(square)};
    const auto [name, function] = dice.one_in(2) ? dice.pick(kAll) : dice.pick(kCommon);
    return {function(x.tensor, CallSite()), fmt::format("{}({})", name, x.text)};
  }

  Expression binary() {
    using Function = Tensor (*)(const Operand&, const Operand&, CallSite);
    static constexpr std::pair<const char*, Function> kAll[] = {TARRY_BINARY_OPS(ROW)};
    static constexpr std::pair<const char*, Function> kCommon[] = {ROW(add) ROW(subtract) ROW(multiply)
                                                                       ROW(maximum)};
#undef ROW
    const auto [name, function] =
        dice.one_in(is_float(dtype()) ? 3 : 2) ? dice.pick(kAll) : dice.pick(kCommon);
    const auto with = [&, name = name, function = function](const auto& y) {
      const auto apply = [&](const auto& a, const auto& b) { return function(a, b, CallSite()); };
      return dice.one_in(2) ? call(name, apply, x, y) : call(name, apply, y, x);
    };
    if (!dice.one_in(4)) return with(partner(shape()));
    return is_float(dtype()) ? with(dice.pick({0.0, 1.0, -1.0, 0.5, 2.0, 1.0 / 3})) : with(below(6));
  }

  Expression ternary() {
    if (dice.one_in(4)) return CALL(fma, x, partner(shape()), partner(shape()));
    return CALL(where, CALL(less, partner(shape()), 1), x, partner(shape()));
  }

  Expression cast() {
    // Differences cannot check the gradient of a rounding so coarse.
    if (!script.differentiable && dice.one_in(8))
      return CALL(astype, CALL(astype, x, dice.pick(kStorageOnlyDTypes)), any_dtype());
    return dice.one_in(6) ? CALL(bitcast, x, dice.pick(kAllDTypes)) : CALL(astype, x, any_dtype());
  }

  Expression permuted() {
    Shape order;
    for (int dim = 0; dim < rank(); ++dim) order.insert(below(dim + 1), dim);
    return CALL(permute_dims, x, order);
  }

  Expression sliced() {
    const auto [along, start, stop, step] = range();
    return dice.one_in(4) ? CALL(flip, x, along) : CALL(slice, x, along, start, stop, step);
  }

  /// Deals the prime factors out to new dimensions, or only splits or merges neighbours.
  Expression reshaped() {
    Shape sizes = shape();
    if (const int dim = axis(); dice.one_in(2) && dim + 1 < rank()) {
      sizes[dim + 1] *= sizes[dim];
      sizes.erase(dim);
    } else if (dice.one_in(2) && rank() > 0) {
      sizes.insert(dim, std::gcd(sizes[dim], dice.pick<std::int64_t>({1, 2, 3, 4, 5, 16, 77})));
      sizes[dim + 1] /= sizes[dim];
    } else {
      sizes = regrouped(sizes);
    }
    return CALL(reshape, x, sizes);
  }

  Expression broadcast() {
    const int dim = below(rank() + 1);
    Shape sizes = shape();
    sizes.insert(dim, size_within(kMostElements / x.tensor.size()));
    return CALL(broadcast_to, CALL(expand_dims, x, dim), sizes);
  }

  Expression rearranged() {
    switch (below(10)) {
      case 0: return CALL(roll, x, Shape{below(9) - 4}, axis());
      case 1: return CALL(repeat, x, 2 + below(2), axis());
      case 2: return CALL(repeat_dim, x, axis(), 2 + below(2));
      case 3: return CALL(unfold, x, axis(), 1 + below(4), 1 + below(3));
      case 4: return CALL(fold, x, axis(), 0, 1 + below(3));
      case 5: return CALL(diagonal, x, below(3) - 1);
      case 6: return CALL(tril, x, below(3) - 1);
      case 7: return CALL(pad_all, x, 1 + below(2), static_cast<PadMode>(below(4)));
      case 8: return CALL(nn::adaptive_max_pool1d, x, 1 + below(5));
      default: return CALL(pad_last, x, below(4), below(4), static_cast<PadMode>(below(4)));
    }
  }

  Expression joined() {
    const int along = axis();
    Shape sizes = shape();
    if (dice.one_in(2)) sizes[along] = 1 + below(5);
    const Expression y =
        dice.one_in(3) ? CALL(take, x, indices_along(along, {sizes[along]}), along) : exactly(sizes);
    return dice.one_in(2) ? CALL(join, x, y, along) : CALL(join, y, x, along);
  }

  /// The value is often read from the target, which is where writing in place goes wrong.
  Expression updated() {
    const auto [along, start, stop, step] = range();
    const Expression old = CALL(slice, x, along, start, stop, step);
    const std::int64_t length = old.tensor.shape(along);
    const Expression value = dice.one_in(2) ? partner(old.tensor.shape())
                             : dice.one_in(2)
                                 ? CALL(add, old, 1)
                                 : CALL(slice, dice.one_in(2) ? x : CALL(flip, x, axis()), along, 0, length);
    return write(along, start, stop, step, value);
  }

  Expression gathered() {
    const int along = axis();
    if (dice.one_in(2)) return CALL(take, x, indices_along(along, {size_within(64)}), along);
    if (dice.one_in(4))
      return CALL(take_along_axis, x, CALL(argmax, exactly(shape(), DType::Int32), along, true), along);
    Shape sizes = thinned(shape());
    sizes[along] = size_within(64);
    return CALL(take_along_axis, x, indices_along(along, sizes), along);
  }

  Expression scattered() {
    const int along = axis();
    Shape sizes = shape();
    if (dice.one_in(2)) sizes[along] = size_within(kMostElements / x.tensor.size() + 1);
    if (dice.one_in(3))
      return CALL(index_add, x, indices_along(along, {sizes[along]}), partner(sizes), along);
    return CALL(scatter, x, indices_along(along, sizes), partner(sizes), along,
                static_cast<ScatterMode>(below(5)));
  }

  Expression reduced() { return reduction(x, some_axes(), dice.one_in(2)); }

  /// Uses a reduction beside its own operand, as norms do.
  Expression centred() {
    const Shape axes = dice.one_in(2) ? Shape{-1} : some_axes();
    switch (below(7)) {
      case 0: return CALL(nn::softmax, x, axis());
      case 1: return CALL(nn::log_softmax, x, axis());
      case 2: return dice.one_in(2) ? CALL(nn::layer_norm, x) : CALL(nn::rms_norm, x);
      case 3: return CALL(var, x, axes);
      case 4: return CALL(add, reduction(partner(shape()), axes, false), x);
      default: return CALL(subtract, x, reduction(x, axes, true));
    }
  }

  Expression scanned() {
    switch (below(6)) {
      case 0: return CALL(cummax, x, axis());
      case 1: return CALL(cummin, x, axis());
      case 2: return CALL(cumulative_prod, x, axis());
      case 3: return CALL(logcumsumexp, x, axis());
      default: return CALL(cumulative_sum, x, axis());
    }
  }

  Expression sorted() {
    if (dice.one_in(3)) return CALL(largest, x, 1 + below(3), axis());
    return dice.one_in(2) ? CALL(sort, x, axis(), dice.one_in(2)) : CALL(argsort, x, axis(), dice.one_in(2));
  }

  /// A call with up to five operands and as many results. Some are dropped, and some are read beside this
  /// one.
  Expression called() {
    std::vector<Expression> operands{x};
    for (int more = below(5); more > 0; --more)
      operands.insert(operands.begin() + below(2), dice.one_in(3) ? other : partner(shape()));
    Tensors tensors;
    std::vector<std::string> texts;
    for (const auto& [tensor, text] : operands) {
      tensors.push_back(tensor);
      texts.push_back(text);
    }
    const int shift = below(3);
    const Tensors results = rotate_each(tensors, shift);
    const int chosen = below(std::ssize(results));
    if (dice.one_in(2)) side_results.push_back(results[below(std::ssize(results))]);
    return {results[chosen],
            fmt::format("rotate_each({{{}}}, {})[{}]", fmt::join(texts, ", "), shift, chosen)};
  }

  Expression product() {
    if (rank() == 0) return x;
    const std::int64_t depth = shape().back();
    const std::int64_t width = size_within(std::min(kMostTerms / x.tensor.size(), kMostElements / depth));
    switch (below(9)) {
      case 0: return CALL(vecdot, x, exactly(shape()), axis());
      case 1: return CALL(matmul, x, exactly({depth}));
      case 2: return CALL(matmul, exactly({width, shape()[std::max(rank() - 2, 0)]}), x);
      case 3: return CALL(nn::linear, x, exactly({width, depth}), fresh({width}, dtype()));
      case 4:
        return CALL(einsum_of, dice.pick({"...ij,...kj->...ik", "...ij,...ij->...j", "i...j,k...j->ik"}),
                    small_rows(x), small_rows(x));
      case 5: return CALL(matmul, x, CALL(matrix_transpose, exactly(with_rows(width))));
      default: return CALL(matmul, x, exactly({depth, width}));
    }
  }

  /// Attention runs in stages if it has many more queries and keys than features.
  Expression attended() {
    const bool is_tall = rank() < 2 || dice.one_in(4);
    if (is_tall) x = as_matrix(100 + below(40), 5 + below(8));
    if (dice.one_in(2)) x = CALL(slice, x, -1, 0, 1 + below(16));
    const std::int64_t most_keys =
        std::min(kMostTerms / 8 / x.tensor.size(), kMostElements / with_rows(1).elements());
    const Shape keys = with_rows(is_tall ? 17 + below(30) : size_within(most_keys));
    const Expression key = exactly(keys);
    const Expression value = fresh(keys, dtype());
    if (rank() > 2 && dice.one_in(2)) return CALL(attend, x, key, value, dice.one_in(2));
    const Expression scores = CALL(multiply, CALL(matmul, x, CALL(matrix_transpose, key)), 0.25);
    switch (below(5)) {
      case 0: return CALL(matmul, CALL(nn::relu, scores), value);
      case 1: return reduction(CALL(add, scores, partner(scores.tensor.shape())), {-1}, false);
      case 2: return CALL(matmul, CALL(nn::softmax, scores), value);
      default:
        return CALL(matmul, CALL(nn::softmax, CALL(mask_late_keys, scores, below(8), dice.one_in(2))), value);
    }
  }

  /// Folds over all pairs of rows, as in distances and forces.
  Expression paired() {
    if (rank() != 2) return x;
    if (dice.one_in(2)) x = CALL(slice, x, 1, 0, 2 + below(7));
    const Expression y = exactly(with_rows(size_within(kMostElements / x.tensor.size())));
    const Expression apart = CALL(subtract, CALL(expand_dims, x, 1), y);
    const Expression distance = CALL(sum, CALL(square, apart), -1, true);
    return dice.one_in(2) ? reduction(distance, {below(2)}, false)
                          : CALL(sum, CALL(multiply, apart, distance), 1);
  }

  /// A few layers of a small image network. What passes between them is laid out as the optimizer likes.
  Expression image_layers() {
    const std::int64_t channels = 2 + below(4);
    const std::int64_t width = std::min<std::int64_t>(size_within(20), x.tensor.size() / channels);
    if (!is_float(dtype()) || width == 0) return x;
    const std::int64_t height = std::min<std::int64_t>(x.tensor.size() / (channels * width), 3 + below(8));
    const Expression pixels = CALL(slice, CALL(flatten, x), 0, 0, channels * height * width);
    x = CALL(reshape, pixels, Shape{1, channels, height, width});
    if (dice.one_in(3)) x = CALL(join, x, fresh(shape(), dtype()), 0);
    for (int layers = 2 + below(2); layers > 0; --layers) {
      const int side = dice.pick({1, 3, 3});
      const std::int64_t outputs =
          dice.one_in(2) ? shape()[1] : dice.pick({2, 3, 7, shape()[1] > 7 ? 5 : 33});
      const Expression filter = fresh({outputs, shape()[1], side, side}, dtype());
      Expression y = CALL(convolve, x, filter, dice.one_in(4) ? 2 : 1, side / 2, 1);
      if (y.tensor.shape() == shape() && dice.one_in(2)) y = CALL(add, y, x);
      x = dice.one_in(2) ? CALL(nn::relu, CALL(add, y, fresh({outputs, 1, 1}, dtype()))) : y;
      if (dice.one_in(outputs > 7 ? 1 : 4)) x = depthwise_layer();
      if (dice.one_in(4) && shape()[2] > 1 && shape()[3] > 1) x = CALL(nn::max_pool2d, x, 2);
    }
    return dice.one_in(4) ? CALL(mean, x, Shape{2, 3}) : x;
  }

  /// A 3 x 3 convolution with enough channels and pixels for Winograd's transform.
  Expression deep_image() {
    const Shape shape{1, 8 + below(2), 8 + below(2), 32 + below(3)};
    const Expression pixels = CALL(astype, as_matrix(shape[1] * shape[2], shape[3]), DType::Float32);
    const Expression image = CALL(moveaxis, CALL(reshape, pixels, shape), 3, 1);
    return CALL(convolve, image, fresh({16 + below(2), shape[3], 3, 3}, DType::Float32), 1, below(2), 1);
  }

  Expression depthwise_layer() {
    const int side = dice.pick({2, 3, 3, 5});
    const int dilation = dice.one_in(5) ? 2 : 1;
    const int stride = dice.pick({1, 1, 2, 3});
    const Expression filter = fresh({shape()[1], 1, side, side}, dtype());
    return CALL(convolve, x, filter, stride, side / 2 * dilation, dilation);
  }

  /// A small product over a long depth, which threads share.
  Expression deep_product() {
    const std::int64_t rows = 2 + below(3);
    const std::int64_t depth = dice.pick({400, 1700, 3500, 9500});
    const Expression left = as_matrix(rows, depth);
    return CALL(matmul, left, fresh({depth, 2 + below(3)}, dtype()));
  }

  /// A product with a weight that is stored in panels, as wide as one instruction set's or another's.
  Expression panelled_product() {
    const std::int64_t depth = dice.pick({3, 20, 900});
    const Expression left = CALL(astype, as_matrix(1 + below(8), depth), DType::Float32);
    const Expression panels = fresh({2 + below(2), depth, dice.pick({16, 64})}, DType::Float32);
    const Expression weight = CALL(reshape, CALL(swap_axes, panels, 0, 1), Shape{depth, -1});
    const std::int64_t first = dice.one_in(5) ? 3 : 0;
    return CALL(matmul, left, CALL(slice, weight, 1, first, weight.tensor.shape(1) - below(9)));
  }

  /// Bytes of either signedness, with sums in 32 bits.
  Expression byte_product() {
    const std::int64_t depth = dice.pick({7, 16, 36, 131});
    const auto bytes = [&](const Expression& given) {
      return CALL(astype, CALL(astype, given, dice.pick({DType::UInt8, DType::Int8})), DType::Int32);
    };
    const Expression left = bytes(as_matrix(2 + below(12), depth));
    return CALL(matmul, left, bytes(fresh({depth, 2 + below(70)}, DType::Int8)));
  }

  /// Combines slices that are shifted against each other, or that take turns.
  Expression stencil() {
    if (rank() == 0) return x;
    const int along = axis();
    const int step = dice.pick({1, 1, 1, 2, 3, 4});
    const int reach = step == 1 ? 1 + below(3) : step - 1;
    const auto shifted = [&](int by) { return CALL(slice, x, along, by, shape()[along] - reach + by, step); };
    const Expression first = shifted(0);
    const Expression last = shifted(reach);
    const Expression between = shifted(below(reach));
    const Expression mixed = CALL(add, CALL(subtract, first, last), between);
    if (dice.one_in(3)) return write(along, reach, shape()[along], step, mixed);
    return dice.one_in(3) ? CALL(interleave, mixed, last) : mixed;
  }

  /// A long batch of tiny matrices.
  Expression tiny_products() {
    const std::int64_t rows = 1 + below(4);
    const std::int64_t depth = 2 + below(3);
    const std::int64_t batch = x.tensor.size() / (rows * depth);
    const Expression left =
        CALL(reshape, CALL(slice, CALL(flatten, x), 0, 0, batch * rows * depth), Shape{batch, rows, depth});
    return CALL(matmul, left, exactly({dice.one_in(3) ? 1 : batch, depth, 1 + below(4)}));
  }

  /// Cuts the last axis of `x` to whole blocks, and chooses the columns of a weight for it. Mostly they are
  /// enough for the quantised microkernels.
  std::int64_t fit_to_blocks(std::int64_t length) {
    if (shape().back() < length) x = CALL(repeat_dim, x, rank() - 1, length / shape().back() + 1);
    x = CALL(slice, x, -1, 0, shape().back() / length * length);
    const std::int64_t most = std::min(kMostTerms / 16 / x.tensor.size(), kMostElements / shape().back());
    return dice.one_in(4) ? size_within(most) : std::clamp<std::int64_t>(most, 1, 32 + below(40));
  }

  Expression quantized() {
    if (rank() == 0 || !is_float(dtype())) return x;
    const auto format = static_cast<BlockFormat>(below(std::ssize(detail::kBlockLayouts)));
    const int length = detail::layout_of(format).values;
    const std::int64_t columns = fit_to_blocks(length);
    const Expression bytes = CALL(block_data, columns, shape().back() / length, format, below(100));
    return CALL(linear_in_blocks, x, CALL(fenced, bytes, true), format, dice.one_in(2));
  }

  /// One structure with several constants and block lengths, so that cached plans meet those of others.
  Expression own_decoding() {
    if (rank() == 0 || !is_float(dtype())) return x;
    const auto length = dice.pick<std::int64_t>({32, 32, 32, 16, 64});
    const std::int64_t columns = fit_to_blocks(length);
    const std::int64_t blocks = shape().back() / length;
    const Expression bytes = CALL(any_bytes, Shape({columns, blocks, 1, length / 2}), below(100));
    const DType scale_dtype = dice.one_in(2) ? DType::Float16 : DType::Float32;
    const Expression scales =
        CALL(data, Shape({columns, blocks, 1, 1}), scale_dtype, Data::Whole, below(100));
    const int zero_point = dice.one_in(4) ? 7 : 8;
    const bool selects = dice.one_in(2);
    return CALL(linear_in_nibbles, x, CALL(fenced, bytes, true), scales, zero_point, selects, dice.one_in(3));
  }

  /// Resizes or warps up to two spatial axes.
  Expression resampled() {
    Shape image = shape();
    while (image.rank() < 3) image.insert(0, 1);
    if (image.rank() > 4 || x.tensor.size() > kMostTerms / 200) return x;
    const Expression pixels = CALL(reshape, x, image);
    Shape size;
    for (int dim = 2; dim < image.rank(); ++dim)
      size.push_back(image[dim] = dice.one_in(3) ? 2 * image[dim] : 1 + below(2 * image[dim]));
    if (dice.one_in(3)) {
      const Expression theta = fresh({image[0], size.rank(), size.rank() + 1}, DType::Float32);
      return CALL(warped, pixels, theta, image, dice.pick({0, 2, 2, 3}), below(3), dice.one_in(2));
    }
    const int mode = below(4);
    return CALL(resized, pixels, size, mode, mode > 1 && dice.one_in(2), mode > 1 && dice.one_in(3));
  }

  /// More steps would be computed at the call, and the oracle would take them on trust.
  Expression recurrent() {
    const Shape state{size_within(40), size_within(40)};
    const Expression input = as_matrix(state[0], state[1]);
    const Expression hidden = exactly(state);
    const Expression weight = exactly({dice.pick({1, 3, 4}) * state[1], state[1]});
    return CALL(recurrent_step, input, hidden, weight, dice.one_in(3));
  }

  /// More than one kernel takes.
  Expression long_chain() { return x.tensor.size() > 300 || dice.one_in(2) ? x : CALL(churn, x, 60); }

  /// Over one, two or three spatial axes.
  Expression windowed_in_any_rank() {
    if (x.tensor.size() > kMostTerms / 2000 || x.tensor.size() == 0) return x;
    Shape image = shape();
    for (const int least = 3 + below(3); image.rank() < least;) image.insert(below(image.rank() + 1), 1);
    const Expression pixels = CALL(reshape, x, image);
    const int groups = image[1] % 2 == 0 && dice.one_in(2) ? 2 : 1;
    const auto filters = [&](Shape sizes) {
      while (sizes.rank() < image.rank()) sizes.push_back(1 + below(image.rank() == 3 ? 8 : 3));
      return exactly(sizes);
    };
    switch (below(image.rank() > 5 ? 3 : 6)) {
      case 0: return CALL(pool_volume, pixels, dice.one_in(2), 1 + below(2), below(2));
      case 1: return CALL(nn::adaptive_max_pool3d, pixels, 1 + below(2));
      case 2: return CALL(nn::instance_norm, pixels);
      case 3: return CALL(convolve_same, pixels, filters({1 + below(5), image[1]}), 1 + below(2));
      default:
        return CALL(convolve_transposed, pixels, filters({image[1], 1 + below(3)}), 1 + below(3), below(3),
                    1 + below(2), groups);
    }
  }

  Expression windowed() {
    if (dice.one_in(3)) return windowed_in_any_rank();
    Shape image = shape();
    while (image.rank() < 4) image.insert(0, 1);
    if (x.tensor.size() > kMostTerms / 200) return x;
    const Expression pixels = CALL(reshape, x, image);
    if (dice.one_in(3))
      return dice.one_in(2) ? CALL(nn::max_pool2d, pixels, 2) : CALL(nn::avg_pool2d, pixels, 2);
    const std::int64_t groups = dice.one_in(4) ? std::gcd(image[1], dice.pick<std::int64_t>({0, 2, 3})) : 1;
    const Shape filter{groups * size_within(20 / groups), image[1] / groups, 1 + below(3), 1 + below(3)};
    return CALL(convolve, pixels, exactly(filter), 1 + below(2), below(3), 1 + below(2));
  }
};

struct Recipe {
  Expression (Cook::*record)();
  int weight;
};
constexpr Recipe kRecipes[] = {
    {&Cook::input, 1},         {&Cook::stand_in, 0},      {&Cook::gradient, 0},
    {&Cook::loss_gradient, 0}, {&Cook::moments, 9},       {&Cook::accumulated, 1},
    {&Cook::generated, 2},     {&Cook::unary, 9},         {&Cook::binary, 18},
    {&Cook::ternary, 3},       {&Cook::cast, 5},          {&Cook::permuted, 7},
    {&Cook::sliced, 6},        {&Cook::reshaped, 7},      {&Cook::broadcast, 3},
    {&Cook::rearranged, 5},    {&Cook::joined, 3},        {&Cook::updated, 5},
    {&Cook::gathered, 3},      {&Cook::scattered, 3},     {&Cook::reduced, 5},
    {&Cook::centred, 7},       {&Cook::scanned, 3},       {&Cook::sorted, 1},
    {&Cook::product, 8},       {&Cook::attended, 4},      {&Cook::windowed, 3},
    {&Cook::paired, 3},        {&Cook::quantized, 3},     {&Cook::long_chain, 1},
    {&Cook::stencil, 5},       {&Cook::resampled, 2},     {&Cook::image_layers, 3},
    {&Cook::deep_product, 1},  {&Cook::tiny_products, 1}, {&Cook::called, 2},
    {&Cook::own_decoding, 2},  {&Cook::recurrent, 1},     {&Cook::panelled_product, 1},
    {&Cook::deep_image, 1},    {&Cook::byte_product, 1}};

}  // namespace

int random_recipe(Dice& dice) {
  std::vector<int> lots;
  for (int recipe = 0; recipe < std::ssize(kRecipes); ++recipe)
    lots.insert(lots.end(), kRecipes[recipe].weight, recipe);
  return lots[dice.below(std::ssize(lots))];
}

Expression record_line(int recipe, Ingredients ingredients) {
  Expression unchanged = ingredients.x;
  try {
    Expression result = (Cook(std::move(ingredients)).*kRecipes[recipe].record)();
    if (result.tensor.size() > 0 && result.tensor.size() <= 2 * kMostElements) return result;
  } catch (const Error& error) {
    if (error.kind() > ErrorKind::Index) throw;
  }
  return unchanged;
}

}  // namespace tarry::testing
