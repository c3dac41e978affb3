#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <vector>

#include "graph/layout.h"
#include "graph/scalar_op.h"
#include "tarry/error.h"

namespace tarry {

/// The primitives. Every tensor call is recorded as a few of these.
///
/// Operands broadcast against each other from their last dimension. Ops that work along `dims` take
/// operands of one rank, and keep reduced dimensions at size 1. No recorded tensor is empty.
enum class OpKind : std::uint8_t {
  Input,     ///< A tensor that is in memory already.
  Constant,  ///< `immediate`, in every element.
  Iota,      ///< 0, 1, 2, ... as int64.
  Map,       ///< `scalar` applied to the elements of its operands.
  View,      ///< (source) read through `map`.
  Reshape,   ///< (source) in the same row-major order.
  Update,    ///< (base, value): `base`, with `value` in the region that `map` selects. Steps are positive.
  Gather,    ///< (source, indices): `source`, indexed along `dims` by `indices`.
  Scatter,   ///< (base, indices, values): `values` combined into `base` by `scalar`, in order along `dims`.
  Reduce,    ///< (x) reduced by `scalar` over `dims`, in the op's dtype.
  Contract,  ///< (a, b): the sum of their products over `dims`, in the op's dtype.
  Scan,      ///< (x): the running reduction by `scalar` along `dims`.
  Call,      ///< (any operands, dense): the first result of an extern call. See graph/extern_call.h.
  Result,    ///< (call): a further result of that call.
};

/// The `scalar` of a scatter that overwrites.
inline constexpr ScalarOp kAssign = ScalarOp::Cast;

/// Of any op but a call.
inline constexpr int kMaxOperands = 3;
inline constexpr int kMaxCallOperands = std::numeric_limits<std::uint16_t>::max();

/// One recorded op, apart from its operands.
struct Op {
  OpKind kind = OpKind::Input;
  ScalarOp scalar = ScalarOp::Cast;
  DType dtype = DType::Float32;
  std::uint16_t arity = 0;
  DimSet dims{};
  /// A constant's bits. A map may carry one operand here too, which saves recording an op for it.
  std::uint64_t immediate = 0;
  Shape shape{};
  CallSite site{"", 0};
};

constexpr bool is_view(OpKind kind) { return kind == OpKind::View || kind == OpKind::Reshape; }
constexpr bool is_reduction(OpKind kind) { return kind == OpKind::Reduce || kind == OpKind::Contract; }
constexpr bool is_lookup(OpKind kind) { return kind == OpKind::Gather || kind == OpKind::Scatter; }
constexpr bool is_extern(OpKind kind) { return kind == OpKind::Call || kind == OpKind::Result; }
constexpr bool has_index_map(OpKind kind) { return kind == OpKind::View || kind == OpKind::Update; }

}  // namespace tarry
