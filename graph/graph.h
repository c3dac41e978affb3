#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "graph/op.h"

namespace tarry {

struct ExternCall;

using OpId = std::int32_t;
inline constexpr OpId kNoOp = -1;

/// An op in its place in a graph.
struct GraphOp : Op {
  std::vector<OpId> operands{};  ///< `arity` of them.
  /// Of a view or an update. A strided input keeps its strides in `map.step`.
  IndexMap map{};
  bool strided = false;
  /// Its value must be in memory after the flush, with no gaps.
  bool output = false;
  /// An output that need not be in row-major order: the plan may put another dimension last.
  bool any_order = false;
  /// An input that nothing outside this graph can see again, so its memory may be written.
  bool donated = false;
  /// An input of int8 or uint8 in memory that others may write, so that no packed copy of it can be kept.
  bool shared_bytes = false;
  /// Where its run of `Graph::parameters` starts: its shape, then its steps, then its starts. A constant's
  /// has `short_bits` after its shape.
  std::int32_t first_parameter = 0;
  /// Of a `Call`.
  std::shared_ptr<const ExternCall> call{};
};

/// The ops of one flush, operands first.
///
/// A plan may rely on all of a graph but its parameters and its constants' bits. Of the parameters it is
/// told which sizes are 1 and which steps are 0, 1 or -1; what more it relies on, it must guard.
struct Graph {
  std::vector<GraphOp> ops;
  std::vector<std::int64_t> parameters;
};

/// Whether an op's shape is among the parameters. The others take theirs from their operands.
constexpr bool has_parameters(OpKind kind) {
  return kind == OpKind::Input || kind == OpKind::Constant || kind == OpKind::Iota || is_view(kind) ||
         kind == OpKind::Update || is_extern(kind);
}

constexpr bool is_known_step(std::int64_t step) { return step >= -1 && step <= 1; }

inline constexpr std::size_t kMostParameters = std::size_t{3} * kMaxRank;

/// Writes the parameters of an op, with `steps` if they are not null, and tells where they end.
inline std::int64_t* write_parameters(const Shape& shape, const std::int64_t* steps, std::int64_t* out) {
  for (const std::int64_t size : shape) *out++ = size;
  return steps == nullptr ? out : std::copy_n(steps, shape.rank(), out);
}

/// The same for a view or an update.
inline std::int64_t* write_parameters(const Shape& shape, const IndexMap& map, const Shape& source,
                                      std::int64_t* out) {
  return std::copy_n(map.start.begin(), source.rank(), write_parameters(shape, map.step.data(), out));
}

/// A constant's last parameter is its bits if they are short, as those of 15 and of 8.0f are, and else
/// `kNotShort`. So a plan can guard on a mask or a zero point, while a learning rate that changes at each
/// step changes no parameter.
inline constexpr std::int64_t kNotShort = -1;
constexpr std::int64_t short_bits(std::uint64_t bits) {
  constexpr std::uint64_t kLowByte = 0xFF;
  constexpr std::uint64_t kTopOfFloat32 = 0xFFF00000;  // The sign, the exponent and three bits more.
  return (bits & ~kLowByte) == 0 || (bits & ~kTopOfFloat32) == 0 ? static_cast<std::int64_t>(bits)
                                                                 : kNotShort;
}

/// Fills in `parameters` and each `first_parameter`, from the ops.
void lay_out_parameters(Graph& graph);

}  // namespace tarry
