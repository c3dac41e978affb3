#pragma once

#include <optional>
#include <vector>

#include "tarry/op_tables.h"
#include "tarry/random.h"
#include "tarry/tensor.h"

// The layers of neural networks, with PyTorch's layouts. An undefined tensor (`{}`) leaves a weight, bias or
// mask out. On 16-bit floats each computes in float32 and rounds once.

namespace tarry::nn {

#define TARRY_DECLARE(name) TARRY_API Tensor name(const Tensor& x, CallSite site = CallSite());
TARRY_ACTIVATIONS(TARRY_DECLARE)
#undef TARRY_DECLARE

TARRY_API Tensor leaky_relu(const Tensor& x, double slope = 0.01, CallSite site = CallSite());
TARRY_API Tensor elu(const Tensor& x, double alpha = 1, CallSite site = CallSite());
TARRY_API Tensor softmax(const Tensor& x, int axis = -1, CallSite site = CallSite());
TARRY_API Tensor log_softmax(const Tensor& x, int axis = -1, CallSite site = CallSite());
/// Zeroes each element with probability `p`, and scales the others by `1 / (1 - p)`.
TARRY_API Tensor dropout(const Tensor& x, double p, const std::optional<random::Generator>& generator = {},
                         CallSite site = CallSite());

/// Over the last axis, or as many last axes as `weight` has.
TARRY_API Tensor layer_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {},
                            double eps = 1e-5, CallSite site = CallSite());
TARRY_API Tensor rms_norm(const Tensor& x, const Tensor& weight = {}, double eps = 1e-6,
                          CallSite site = CallSite());
/// `x` is `[batch, channels, ...]`.
TARRY_API Tensor group_norm(const Tensor& x, std::int64_t groups, const Tensor& weight = {},
                            const Tensor& bias = {}, double eps = 1e-5, CallSite site = CallSite());
/// `x` is `[batch, channels, spatial...]`. Each channel of each example is normalised by itself.
TARRY_API Tensor instance_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {},
                               double eps = 1e-5, CallSite site = CallSite());
/// `x` is `[batch, channels, ...]`. Without `mean` and `variance`, uses those of the batch.
TARRY_API Tensor batch_norm(const Tensor& x, const Tensor& mean = {}, const Tensor& variance = {},
                            const Tensor& weight = {}, const Tensor& bias = {}, double eps = 1e-5,
                            CallSite site = CallSite());

/// `x` is `[..., in]` and `weight` is `[out, in]`. The result has the dtype that the two promote to.
TARRY_API Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        CallSite site = CallSite());
/// The rows of `table` at `indices`, which do not count from the end.
TARRY_API Tensor embedding(const Tensor& indices, const Tensor& table, CallSite site = CallSite());

/// Which features a rotary embedding turns together: `i` and `i + features / 2`, or `2i` and `2i + 1`.
enum class RopePairs : std::uint8_t { Halves, Neighbours };
/// `x` is `[..., tokens, features]`. `positions` is the first token's position, or a tensor that broadcasts
/// to the shape of `x` without its last axis.
TARRY_API Tensor rope(const Tensor& x, const Operand& positions = 0, double base = 10000,
                      RopePairs pairs = RopePairs::Halves, CallSite site = CallSite());

struct AttentionOptions {
  /// Broadcasts to `[..., heads, queries, keys]`. Bool: true where a key is allowed. Float: added to the
  /// scores.
  Tensor mask{};
  /// The last query sees every key, and each one before it a key fewer.
  bool causal = false;
  std::optional<double> scale{};  ///< By default `1 / sqrt(features)`.
};
/// `query` is `[..., heads, queries, features]`, and `key` and `value` are `[..., heads, keys, features]`,
/// where their heads may divide the query's. A query that may see no key gives 0.
TARRY_API Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value,
                           const AttentionOptions& options = {}, CallSite site = CallSite());

/// A size for each spatial axis (`{3, 1}`), or one for them all (`3`).
struct Extent : Shape {
  Extent(std::integral auto size) : Shape{static_cast<std::int64_t>(size)} {}
  Extent(std::initializer_list<std::int64_t> sizes) : Shape(sizes) {}
  Extent(const Shape& sizes) : Shape(sizes) {}
};

/// The widths added at both ends of each spatial axis (`1` or `{1, 0}`), or else `uneven` or `same`.
struct Padding : Extent {
  Padding(std::integral auto width) : Extent(width) {}
  Padding(std::initializer_list<std::int64_t> widths) : Extent(widths) {}
  Padding(const Shape& widths) : Extent(widths) {}

  static Padding uneven(const Extent& before, const Extent& after) {
    Padding padding = before;
    padding.after = after;
    return padding;
  }
  /// As much as gives `ceil(length / stride)` windows, with an odd element at the end. A transposed
  /// convolution then gives `length * stride` elements.
  static Padding same() {
    Padding padding = 0;
    padding.is_same = true;
    return padding;
  }

  std::optional<Extent> after;  ///< By default as much as before.
  bool is_same = false;
};

struct ConvOptions {
  Extent stride = 1;
  Padding padding = 0;
  Extent dilation = 1;
  std::int64_t groups = 1;
};
#define TARRY_DECLARE(name)                                                             \
  TARRY_API Tensor name(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, \
                        const ConvOptions& options = {}, CallSite site = CallSite());
TARRY_CONVOLUTIONS(TARRY_DECLARE)
#undef TARRY_DECLARE

struct ConvTransposeOptions {
  Extent stride = 1;
  Padding padding = 0;        ///< It is cut from the result.
  Extent output_padding = 0;  ///< How much less is cut from the end of each axis.
  Extent dilation = 1;
  std::int64_t groups = 1;
};
#define TARRY_DECLARE(name)                                                             \
  TARRY_API Tensor name(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, \
                        const ConvTransposeOptions& options = {}, CallSite site = CallSite());
TARRY_TRANSPOSED_CONVOLUTIONS(TARRY_DECLARE)
#undef TARRY_DECLARE

struct PoolOptions {
  std::optional<Extent> stride{};  ///< By default the window.
  Padding padding = 0;             ///< Narrower than the window.
  Extent dilation = 1;
  /// Keeps a last window that runs past the padding, unless it starts after the input's end.
  bool ceil_mode = false;
  bool count_include_pad = true;  ///< Whether an average counts the padding, as zeros.
};
#define TARRY_DECLARE(name)                                                                     \
  TARRY_API Tensor name(const Tensor& x, const Extent& window, const PoolOptions& options = {}, \
                        CallSite site = CallSite());
TARRY_POOLS(TARRY_DECLARE)
#undef TARRY_DECLARE

#define TARRY_DECLARE(name) \
  TARRY_API Tensor name(const Tensor& x, const Extent& size, CallSite site = CallSite());
TARRY_ADAPTIVE_POOLS(TARRY_DECLARE)
#undef TARRY_DECLARE

/// `Nearest` takes the pixel under each new pixel's first corner, and `NearestExact` that under its centre.
enum class Interpolation : std::uint8_t { Nearest, NearestExact, Linear, Cubic };
struct InterpolateOptions {
  std::optional<Extent> size{};
  std::vector<double>
      scale_factor{};  ///< In place of `size`: one for each spatial axis, or one for them all.
  Interpolation mode = Interpolation::Nearest;
  bool align_corners = false;  ///< The centres of the corner pixels meet, and not their outer edges.
  bool antialias = false;      ///< Widens the filter along axes that shrink.
};
/// Resizes the spatial axes of `[batch, channels, ...]`. The nearest modes keep any dtype.
TARRY_API Tensor interpolate(const Tensor& x, const InterpolateOptions& options, CallSite site = CallSite());

/// What lies outside an image.
enum class GridPadding : std::uint8_t { Zeros, Border, Reflection };
struct GridSampleOptions {
  Interpolation mode = Interpolation::Linear;  ///< Any but `NearestExact`.
  GridPadding padding_mode = GridPadding::Zeros;
  bool align_corners = false;  ///< -1 and 1 are the centres of the corner pixels, and not their outer edges.
};
/// `[batch, channels, ...]` at the points of `grid`, which is `[batch, ..., axes]`. A point is (x, y) or
/// (x, y, z), where x is along the last axis. The image spans -1 to 1, and NaN counts as -1.
TARRY_API Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options = {},
                             CallSite site = CallSite());
/// The grid of the affine maps `theta`, which is `[batch, axes, axes + 1]`, for a result of shape `size`.
TARRY_API Tensor affine_grid(const Tensor& theta, const Shape& size, bool align_corners = false,
                             CallSite site = CallSite());

enum class Reduction : std::uint8_t { Mean, Sum, None };
struct LossOptions {
  Reduction reduction = Reduction::Mean;
  std::optional<std::int64_t> ignore_index = -100;  ///< Targets with this class count for nothing.
  double label_smoothing = 0;
};
/// Classes are on the last axis of `logits`. `targets` holds class indices and lacks that axis, or holds
/// probabilities and has it.
TARRY_API Tensor cross_entropy(const Tensor& logits, const Tensor& targets, const LossOptions& options = {},
                               CallSite site = CallSite());

}  // namespace tarry::nn
