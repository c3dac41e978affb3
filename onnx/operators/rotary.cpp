#include "onnx/operators/rotary.h"

#include "onnx/operators/attention_core.h"
#include "onnx/operators/operator.h"
#include "ops/composing.h"
#include "ops/nn/rope.h"

namespace tarry::onnx {
namespace {

/// Applies a rotation to the node's first input, which has `heads` if they are merged.
Tensor turn_input(const Invocation& node, const Rotation& rotation, std::int64_t heads) {
  const bool heads_are_merged = node.tensor(0).ndim() == 3;
  const Tensor x = heads_are_merged ? split_heads(node.tensor(0), heads) : node.tensor(0);
  const Tensor y = rotation.turn(x, node.attributes.flag("interleaved"));
  const std::int64_t given = node.attributes.integer("rotary_embedding_dim", 0);
  if (const std::int64_t turned = given != 0 ? given : x.shape(3); turned != 2 * rotation.cosines.shape(2))
    reject(ErrorKind::Value, "it has {} angles to turn {} features", rotation.cosines.shape(2), turned);
  return heads_are_merged ? merge_heads(y) : y;
}

Outputs rotary_embedding(Invocation& node) {
  const Rotation rotation = node.has(3) ? Rotation::look_up(node.tensor(1), node.tensor(2), node.tensor(3))
                                        : Rotation{node.tensor(1), node.tensor(2)};
  return turn_input(node, rotation, node.attributes.integer("num_heads", 0));
}

Outputs microsoft_rotary_embedding(Invocation& node) {
  const Tensor x = node.tensor(0);
  Tensor positions = node.tensor(1);
  require_min_rank(x, 3, "the input");
  if (positions.ndim() < 2)
    positions = positions_from(batch_vector(positions, 1, "position_ids"), x.shape(-2));
  const Rotation rotation = Rotation::look_up(node.tensor(2), node.tensor(3), positions);
  const std::int64_t turned = 2 * rotation.cosines.shape(2);
  const std::int64_t heads = node.attributes.integer("num_heads", 0);
  return turn_input(node, rotation, heads == 0 && turned > 0 ? x.shape(-1) / turned : heads);
}

std::string lacking_option(const Outline& node) {
  return node.attributes.real("scale", 1) != 1 ? "a scale other than 1" : "";
}

}  // namespace

Rotation Rotation::look_up(const Tensor& cosines, const Tensor& sines, const Tensor& positions) {
  require_rank(positions, 2, "position_ids");
  return {nn::embedding(positions, cosines), nn::embedding(positions, sines)};
}

Tensor Rotation::turn(const Tensor& x, bool is_interleaved) const {
  require_rank(x, 4, "the input");
  require_float(x.dtype());
  require_rank(cosines, 3, "cos_cache");
  const std::int64_t pairs = cosines.shape(2);
  const std::int64_t kept = x.shape(3) - 2 * pairs;
  if (kept < 0 || sines.shape() != cosines.shape()) {
    reject(ErrorKind::Value, "cosines and sines of shapes {} and {} do not fit heads of {} features",
           cosines.shape(), sines.shape(), x.shape(3));
  }
  require_broadcasts_to(cosines.shape(), {x.shape(0), x.shape(2), pairs});

  const Shape dims = is_interleaved ? Shape{0, kNewDim, 1, 2, kNewDim} : Shape{0, kNewDim, 1, kNewDim, 2};
  const auto lined_up = [&](const Tensor& table) { return astype(arrange(table, dims), working(x.dtype())); };
  const Tensor turned =
      nn::turn_pairs(kept > 0 ? range_of(x, 3, 0, 2 * pairs) : x, lined_up(cosines), lined_up(sines),
                     is_interleaved ? nn::RopePairs::Neighbours : nn::RopePairs::Halves);
  return kept > 0 ? concat({turned, range_of(x, 3, 2 * pairs, kept)}, 3) : turned;
}

std::span<const Operator> rotary_operators() {
  static constexpr Operator kRows[] = {
      {"RotaryEmbedding", rotary_embedding},
      {.name = "RotaryEmbedding",
       .run = microsoft_rotary_embedding,
       .domain = kMicrosoft,
       .lacks = lacking_option},
  };
  return kRows;
}

}  // namespace tarry::onnx
