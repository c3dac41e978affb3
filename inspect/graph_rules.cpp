#include "inspect/graph_rules.h"

#include <algorithm>

#include "graph/dtype_traits.h"
#include "graph/immediate.h"
#include "graph/wide_integer.h"
#include "io/byte_size.h"

namespace tarry::inspect {
namespace {

bool is_modest(std::int64_t number) { return number >= -kMostBytes && number <= kMostBytes; }

bool has_arity(const GraphOp& op) {
  switch (op.kind) {
    case OpKind::Input:
    case OpKind::Constant:
    case OpKind::Iota: return op.arity == 0;
    case OpKind::Map: return op.arity == info(op.scalar).arity;
    case OpKind::View:
    case OpKind::Reshape:
    case OpKind::Reduce:
    case OpKind::Result:
    case OpKind::Scan: return op.arity == 1;
    case OpKind::Update:
    case OpKind::Gather:
    case OpKind::Contract: return op.arity == 2;
    case OpKind::Scatter: return op.arity == 3;
    case OpKind::Call: return true;
  }
  return false;
}

/// Whether every index of `part` leads to one of `source`.
bool stays_inside(const IndexMap& map, const Shape& part, const Shape& source) {
  if (!map.whole.within(DimSet::below(part.rank()))) return false;
  std::array<Wide, kMaxRank> least{};
  std::array<Wide, kMaxRank> most{};
  for (int dim = 0; dim < part.rank(); ++dim) {
    const int along = map.along[dim];
    if (along == IndexMap::kBroadcast) continue;
    if (along < 0 || along >= source.rank() || (map.whole.has(dim) && part[dim] != source[along]))
      return false;
    (map.step[dim] < 0 ? least : most)[along] += Wide{map.step[dim]} * (part[dim] - 1);
  }
  for (int dim = 0; dim < source.rank(); ++dim) {
    if (map.start[dim] + least[dim] < 0 || map.start[dim] + most[dim] >= source[dim]) return false;
  }
  return true;
}

bool has_modest_extent(const GraphOp& input) {
  Wide extent = 0;
  for (int dim = 0; dim < input.shape.rank(); ++dim)
    extent += Wide{std::abs(input.map.step[dim])} * (input.shape[dim] - 1);
  return extent < kMostBytes / size_of(input.dtype);
}

bool is_defined_on(ScalarOp op, DType dtype) {
  using enum ScalarOp;
  if ((op >= Sqrt && op <= Atanh) || op == CopySign || op == Atan2 || op == Hypot) return is_float(dtype);
  if (op == Philox) return dtype == DType::UInt64;
  return !is_float(dtype) || (op != Not && (op < And || op > ShiftRight));
}

Shape with_ones(Shape shape, DimSet dims) {
  for (const int dim : dims) shape[dim] = 1;
  return shape;
}

class OpCheck {
 public:
  OpCheck(const Graph& graph, const GraphOp& op) : graph_(graph), op_(op) {}

  bool has_axes() const {
    const int rank = op_.shape.rank();
    const bool takes_one =
        op_.kind == OpKind::Gather || op_.kind == OpKind::Scatter || op_.kind == OpKind::Scan;
    if (!takes_one && !is_reduction(op_.kind)) return op_.dims.empty();
    return all_operands([&](const GraphOp& each) { return each.shape.rank() == rank; }) &&
           op_.dims.within(DimSet::below(rank)) && (takes_one ? op_.dims.size() == 1 : !op_.dims.empty());
  }

  bool has_shape() const {
    switch (op_.kind) {
      case OpKind::Input: return !op_.strided || has_modest_extent(op_);
      case OpKind::Iota: return op_.shape.rank() == 1;
      case OpKind::View: return stays_inside(op_.map, op_.shape, shape(0));
      case OpKind::Reshape: return op_.shape.elements() == shape(0).elements();
      case OpKind::Update: return op_.shape == shape(0) && is_region();
      case OpKind::Gather: return broadcast(with_ones(shape(0), op_.dims), shape(1)) == op_.shape;
      case OpKind::Scatter: {
        const auto writes = broadcast(shape(1), shape(2));
        return op_.shape == shape(0) && writes &&
               broadcast(with_ones(*writes, op_.dims), shape(0)) == shape(0);
      }
      case OpKind::Scan: return op_.shape == shape(0);
      case OpKind::Map:
      case OpKind::Reduce:
      case OpKind::Contract: {
        std::optional<Shape> common = shape(0);
        for (int place = 1; common && place < op_.arity; ++place) common = broadcast(*common, shape(place));
        return common && byte_size(*common, DType::Bool) && with_ones(*common, op_.dims) == op_.shape;
      }
      default: return true;
    }
  }

  bool has_dtype() const {
    const auto is_own = [&](const GraphOp& each) { return each.dtype == op_.dtype; };
    const auto is_own_or_number = [&](const GraphOp& each) {
      return is_own(each) ||
             (each.kind == OpKind::Constant && each.dtype == immediate_dtype(op_.scalar, op_.dtype));
    };
    switch (op_.kind) {
      case OpKind::Iota: return op_.dtype == DType::Int64;
      case OpKind::View:
      case OpKind::Reshape:
      case OpKind::Update: return all_operands(is_own);
      case OpKind::Gather: return is_own(operand(0)) && is_integer(operand(1).dtype);
      case OpKind::Scatter: return is_own(operand(0)) && is_integer(operand(1).dtype) && is_own(operand(2));
      case OpKind::Map:
        if (op_.scalar == ScalarOp::Cast) return true;
        if (op_.scalar == ScalarOp::Bitcast) return size_of(operand(0).dtype) == size_of(op_.dtype);
        if (is_comparison(op_.scalar))
          return op_.dtype == DType::Bool && operand(0).dtype == operand(1).dtype;
        if (op_.scalar != ScalarOp::Where) return all_operands(is_own_or_number);
        return operand(0).dtype == DType::Bool && is_own(operand(1)) && is_own(operand(2));
      default: return true;
    }
  }

  /// Whether it does no more with storage-only dtypes than to move them.
  bool has_arithmetic() const {
    const auto computes = [](const GraphOp& each) { return !is_storage_only(each.dtype); };
    const bool only_computes = computes(op_) && all_operands(computes);
    switch (op_.kind) {
      case OpKind::Map:
        return only_computes || op_.scalar == ScalarOp::Bitcast || op_.scalar == ScalarOp::Where ||
               (op_.scalar == ScalarOp::Cast && operand(0).dtype == op_.dtype);
      case OpKind::Gather: return computes(operand(1));
      case OpKind::Scatter: return op_.scalar == kAssign ? computes(operand(1)) : only_computes;
      case OpKind::Reduce:
      case OpKind::Scan:
      case OpKind::Contract: return only_computes;
      default: return true;
    }
  }

  bool has_scalar() const {
    const bool reduces = op_.kind == OpKind::Reduce || op_.kind == OpKind::Scan ||
                         (op_.kind == OpKind::Scatter && op_.scalar != kAssign);
    // Totals of 16-bit floats are recorded in float32, and no back end accumulates in anything narrower.
    if ((reduces || op_.kind == OpKind::Contract) && is_16_bit_float(op_.dtype)) return false;
    return !reduces || (info(op_.scalar).arity == 2 && !is_comparison(op_.scalar));
  }

 private:
  const GraphOp& operand(int place) const { return graph_.ops[op_.operands[place]]; }
  const Shape& shape(int place) const { return operand(place).shape; }

  bool all_operands(const auto& holds) const {
    return std::all_of(op_.operands.begin(), op_.operands.begin() + op_.arity,
                       [&](OpId id) { return holds(graph_.ops[id]); });
  }

  bool is_region() const {
    if (shape(1).rank() != op_.shape.rank()) return false;
    for (int dim = 0; dim < op_.shape.rank(); ++dim) {
      if (op_.map.along[dim] != dim || op_.map.step[dim] <= 0) return false;
    }
    return stays_inside(op_.map, shape(1), op_.shape);
  }

  const Graph& graph_;
  const GraphOp& op_;
};

}  // namespace

std::optional<Shape> broadcast(const Shape& first, const Shape& second) {
  if (first.rank() < second.rank()) return broadcast(second, first);
  Shape common = first;
  for (int from = 0, dim = first.rank() - second.rank(); from < second.rank(); ++from, ++dim) {
    if (common[dim] == 1) common[dim] = second[from];
    if (second[from] != 1 && second[from] != common[dim]) return std::nullopt;
  }
  return common;
}

const char* problem_with(const Graph& graph, OpId id) {
  const GraphOp& op = graph.ops[id];
  if (!has_arity(op)) return "has the wrong number of operands";
  if (std::any_of(op.operands.begin(), op.operands.begin() + op.arity, [&](OpId each) { return each >= id; }))
    return "uses an op that does not come before it";
  if (byte_size(op.shape, op.dtype).value_or(0) == 0) return "has an impossible shape";
  if (!std::ranges::all_of(op.map.step, is_modest)) return "has an impossible step";
  const bool is_input = op.kind == OpKind::Input;
  if (is_input ? op.output : op.strided || op.donated) return "has a flag that its kind cannot have";
  const OpCheck check(graph, op);
  if (!check.has_axes()) return "has axes that do not fit its operands";
  if (!check.has_shape()) return "has a shape that does not fit its operands";
  if (!is_defined_on(op.scalar, op.dtype) || !check.has_arithmetic()) return "is not defined on its dtype";
  if (!check.has_dtype()) return "has a dtype that does not fit its operands";
  return check.has_scalar() ? nullptr : "reduces by an op that cannot reduce";
}

}  // namespace tarry::inspect
