// Operators that rearrange, repeat and join whole tensors.

#include "onnx/operators/operands.h"
#include "onnx/operators/operator.h"
#include "ops/composing.h"

namespace tarry::onnx {
namespace {

Outputs reshape_to(Invocation& node) {
  Shape shape = to_shape(node.integers(1));
  const Tensor x = node.tensor(0);
  const bool zero_copies = !node.attributes.flag("allowzero");
  for (int dim = 0; dim < shape.rank(); ++dim) {
    if (shape[dim] != 0 || !zero_copies) continue;
    if (dim >= x.ndim())
      reject(ErrorKind::Value, "shape {} has no axis {} to copy the size of", x.shape(), dim);
    shape[dim] = x.shape(dim);
  }
  return reshape(x, shape);
}

Outputs flatten_to_matrix(Invocation& node) {
  const Tensor x = node.tensor(0);
  const std::int64_t axis = node.attributes.integer("axis", 1);
  const DimSet rows = DimSet::below(axis == x.ndim() ? x.ndim() : dim_of(axis, x.shape()));
  return reshape(x, {count_over(x.shape(), rows), count_over(x.shape(), DimSet::below(x.ndim()) - rows)});
}

Outputs squeeze_axes(Invocation& node) {
  const Shape axes = to_shape(node.integers(1, "axes"));
  return squeeze(node.tensor(0), node.has(1) || axes.rank() > 0 ? Axes(axes) : Axes());
}

Outputs unsqueeze(Invocation& node) {
  if (!node.has(1) && !node.attributes.has("axes")) reject(ErrorKind::Value, "it needs axes");
  const Shape axes = to_shape(node.integers(1, "axes"));
  return expand_dims(node.tensor(0), axes);
}

Outputs transpose(Invocation& node) {
  const Tensor x = node.tensor(0);
  return node.attributes.has("perm") ? permute_dims(x, to_shape(node.attributes.integers("perm")))
                                     : reverse_axes(x);
}

Outputs expand(Invocation& node) {
  const Shape shape = to_shape(node.integers(1));
  const Tensor x = node.tensor(0);
  return broadcast_to(x, broadcast_shapes(x.shape(), shape));
}

Outputs tile_axes(Invocation& node) {
  const Shape repeats = to_shape(node.integers(1));
  const Tensor x = node.tensor(0);
  if (repeats.rank() != x.ndim())
    reject(ErrorKind::Value, "the repeats {} do not match shape {}", repeats, x.shape());
  return tile(x, repeats);
}

Outputs concatenate(Invocation& node) {
  const std::vector<Tensor> parts = node.tensors();
  if (parts.empty()) reject(ErrorKind::Value, "needs at least one tensor");
  const int dim = axis_of(node, parts[0], std::nullopt);
  for (int input = 1; input < node.input_count(); ++input) require_dtype(node, input, parts[0].dtype());
  return parts.size() == 1 ? parts[0] : concat(parts, dim);
}

/// How the pixels of a square block lie among the channels of `[batch, channels, height, width]`.
struct Blocks {
  Blocks(const Invocation& node, const Tensor& x)
      : side(node.attributes.integer("blocksize")),
        area(multiply_sizes(side, side)),
        channel_is_last(node.attributes.choice("mode", {"DCR", "CRD"}) == 0) {
    require_at_least(side, 1, "the block size");
    require_rank(x, 4);
  }

  /// The order that takes the channels, split in three, to `[batch, channel, y, block y, x, block x]`.
  Shape to_space() const { return channel_is_last ? Shape{0, 3, 4, 1, 5, 2} : Shape{0, 1, 4, 2, 5, 3}; }

  std::int64_t side;
  std::int64_t area;
  bool channel_is_last;
};

Outputs depth_to_space(Invocation& node) {
  const Tensor x = node.tensor(0);
  const Blocks blocks(node, x);
  const std::int64_t side = blocks.side;
  if (x.shape(1) % blocks.area != 0)
    reject(ErrorKind::Value, "the channels of shape {} do not fill blocks of {}", x.shape(), side);
  Shape split{x.shape(0), side, side, x.shape(2), x.shape(3)};
  split.insert(blocks.channel_is_last ? 3 : 1, x.shape(1) / blocks.area);
  return flatten(flatten(permute_dims(reshape(x, split), blocks.to_space()), 4, 5), 2, 3);
}

Outputs space_to_depth(Invocation& node) {
  const Tensor x = node.tensor(0);
  const Blocks blocks(node, x);
  const std::int64_t side = blocks.side;
  if (x.shape(2) % side != 0 || x.shape(3) % side != 0)
    reject(ErrorKind::Value, "the images of shape {} do not split into blocks of {}", x.shape(), side);
  const Shape split{x.shape(0), x.shape(1), x.shape(2) / side, side, x.shape(3) / side, side};
  return flatten(permute_inverse(reshape(x, split), blocks.to_space()), 1, 3);
}

Outputs triangle(Invocation& node) {
  const Tensor x = node.tensor(0);
  const bool upper = node.attributes.flag("upper", true);
  require_dtype(node, 1, DType::Int64);
  const TensorOrNumber k = node.has(1) ? scalar_input(node, 1) : TensorOrNumber(Scalar(0));
  if (const auto& known = k.number()) return upper ? triu(x, known->to_int64()) : tril(x, known->to_int64());
  require_min_rank(x, 2);
  const Tensor diagonals = positions(x, x.ndim() - 1) - positions(x, x.ndim() - 2);
  return where(upper ? diagonals >= k : diagonals <= k, x, false);
}

Outputs reverse_sequence(Invocation& node) {
  const Tensor x = node.tensor(0);
  const Tensor given = node.tensor(1);
  require_min_rank(x, 2);
  require_dtype(node, 1, DType::Int64);
  const std::int64_t time_axis = node.attributes.integer("time_axis", 0);
  const std::int64_t batch_axis = node.attributes.integer("batch_axis", 1);
  if (std::min(time_axis, batch_axis) != 0 || std::max(time_axis, batch_axis) != 1)
    reject(ErrorKind::Value, "the time and batch axes are {} and {}, not 0 and 1", time_axis, batch_axis);
  const auto time_dim = static_cast<int>(time_axis);
  const auto batch_dim = static_cast<int>(batch_axis);
  if (given.shape() != Shape{x.shape(batch_dim)})
    reject(ErrorKind::Value, "lengths of shape {} do not fit shape {}", given.shape(), x.shape());
  // Unsigned, a length that is negative or too long gives an index out of range.
  const Tensor lengths = add_dims(from_start_only(given), batch_dim, x.ndim() - 1 - batch_dim);
  const Tensor time = from_start_only(positions(x, time_dim));
  return primitive::gather(x, where(time < lengths, lengths - 1 - time, time), time_dim);
}

}  // namespace

std::span<const Operator> shaping_operators() {
  static constexpr Operator kRows[] = {
      {"Concat", concatenate},
      {"DepthToSpace", depth_to_space},
      {"Expand", expand},
      {"Flatten", flatten_to_matrix},
      {"Reshape", reshape_to},
      {"ReverseSequence", reverse_sequence},
      {"SpaceToDepth", space_to_depth},
      {"Squeeze", squeeze_axes},
      {"Tile", tile_axes},
      {"Transpose", transpose},
      {"Trilu", triangle},
      {"Unsqueeze", unsqueeze},
  };
  return kRows;
}

}  // namespace tarry::onnx
