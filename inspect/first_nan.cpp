// Most infinities are harmless: masks, and those that `where` or a division drops again. So nothing is looked
// at until a stored result has one. Then every float op gets a shadow, which says for each element how it
// came not to be finite, and the shadows flow through the same views, gathers and reductions as the values.

#include "inspect/first_nan.h"

#include <algorithm>
#include <limits>

#include "graph/fail.h"
#include "inspect/graph_rules.h"
#include "inspect/wording.h"

namespace tarry::inspect {
namespace {

// A shadow's values. Above these comes the blame of an op, the greater the earlier it is, so that the maximum
// of several shadows is the one to report.
constexpr int kFinite = 0;
constexpr int kInfinite = 1;
constexpr int kNaN = 2;

class Shadows {
 public:
  Shadows(Rerun& rerun, OpId count) : rerun_(rerun), count_(count) {
    for (OpId id = 0; id < count; ++id) shadows_.push_back(shadow_for(id));
  }

  OpId operator[](OpId id) const { return shadows_[id]; }
  OpId blamed(int shadow) const { return count_ - (shadow - 1) / 2; }
  static bool is_nan(int shadow) { return shadow % 2 == 0; }

  /// The greatest of a shadow's elements, at rank 0.
  OpId greatest(OpId shadow) {
    const OpId reduced = greatest_over(shadow, DimSet::below(rerun_[shadow].shape.rank()));
    return add({.kind = OpKind::Reshape}, {reduced});
  }

 private:
  OpId add(Op op, std::initializer_list<OpId> operands, DType dtype = DType::Int32,
           const IndexMap& map = {}) {
    GraphOp added{op};
    added.dtype = dtype;
    added.map = map;
    added.arity = static_cast<std::uint8_t>(operands.size());
    added.operands = operands;
    return rerun_.add(added);
  }

  OpId number(Scalar value, DType dtype = DType::Int32) {
    return add({.kind = OpKind::Constant, .immediate = value.bits_as(dtype)}, {}, dtype);
  }

  OpId map(ScalarOp scalar, std::initializer_list<OpId> operands) {
    Op op{.kind = OpKind::Map, .scalar = scalar};
    for (const OpId operand : operands) op.shape = *broadcast(op.shape, rerun_[operand].shape);
    return add(op, operands, is_comparison(scalar) ? DType::Bool : rerun_[*(operands.end() - 1)].dtype);
  }

  OpId greatest_over(OpId shadow, DimSet dims) {
    Op op{.kind = OpKind::Reduce, .scalar = ScalarOp::Maximum, .shape = rerun_[shadow].shape};
    for (const int dim : dims) {
      if (std::exchange(op.shape[dim], 1) > 1) op.dims.add(dim);
    }
    return op.dims.empty() ? shadow : add(op, {shadow});
  }

  /// The greatest shadow among the elements that each element of the op was computed from.
  OpId inherited(const GraphOp& op) {
    const auto shadow = [&](int place) { return shadows_[op.operands[place]]; };
    if (op.kind == OpKind::Scatter) {
      Op scatter = op;
      if (op.scalar != kAssign) scatter.scalar = ScalarOp::Maximum;
      return add(scatter, {map(ScalarOp::Cast, {shadow(0)}), op.operands[1], shadow(2)});
    }
    if (op.kind == OpKind::Scan && shadow(0) != kNoOp)
      return add({.kind = op.kind, .scalar = ScalarOp::Maximum, .dims = op.dims, .shape = op.shape},
                 {shadow(0)});
    OpId most = number(kFinite);
    for (int place = 0; place < op.arity; ++place) {
      if (shadow(place) == kNoOp) continue;
      const bool is_opaque = op.kind == OpKind::Call;
      most = map(ScalarOp::Maximum,
                 {most, is_opaque ? greatest(shadow(place)) : greatest_over(shadow(place), op.dims)});
    }
    return most;
  }

  OpId shadow_for(OpId id) {
    const GraphOp op = rerun_[id];
    const auto shadow = [&](int place) { return shadows_[op.operands[place]]; };
    if (!is_float(op.dtype)) return kNoOp;
    // These only move elements.
    if (is_view(op.kind)) return add(op, {shadow(0)}, DType::Int32, op.map);
    if (op.kind == OpKind::Update) return add(op, {shadow(0), shadow(1)}, DType::Int32, op.map);
    if (op.kind == OpKind::Gather) return add(op, {shadow(0), op.operands[1]});
    if (op.kind == OpKind::Map && op.scalar == ScalarOp::Where)
      return map(ScalarOp::Where, {op.operands[0], shadow(1), shadow(2)});

    const OpId infinity = number(std::numeric_limits<double>::infinity(), op.dtype);
    const OpId is_infinite = map(ScalarOp::Equal, {map(ScalarOp::Abs, {id}), infinity});
    const OpId state =
        map(ScalarOp::Where, {map(ScalarOp::NotEqual, {id, id}), number(kNaN),
                              map(ScalarOp::Where, {is_infinite, number(kInfinite), number(kFinite)})});
    if (op.kind == OpKind::Constant) return state;
    const GraphOp computed_by = op.kind == OpKind::Result ? rerun_[op.operands[0]] : op;
    const OpId given = op.kind == OpKind::Input ? number(kInfinite) : inherited(computed_by);
    const OpId blame = map(ScalarOp::Add, {state, number(2 * (count_ - id))});
    const OpId passed_on =
        map(ScalarOp::Where, {map(ScalarOp::Equal, {state, number(kFinite)}), state, given});
    return map(ScalarOp::Where, {map(ScalarOp::Less, {given, state}), blame, passed_on});
  }

  Rerun& rerun_;
  OpId count_;
  std::vector<OpId> shadows_;
};

/// "made the first NaN: log(-3) is nan, at [0, 2] of float32[2, 3]".
std::string problem_for(const Rerun& rerun, const Shadows& shadows, int shadow) {
  const OpId id = shadows.blamed(shadow);
  const GraphOp& op = rerun[id];
  std::vector<OpId> wanted{shadows[id], id};
  if (op.kind == OpKind::Map)
    wanted.insert(wanted.end(), op.operands.begin(), op.operands.begin() + op.arity);
  const std::vector<Elements> values = rerun.values(wanted, /*fuse=*/false);
  std::int64_t index = 0;
  while (index + 1 < op.shape.elements() && values[0].number(index) != shadow) ++index;
  const Shape position = values[1].position(index);
  std::vector<std::string> arguments;
  for (const Elements& operand : std::span(values).subspan(2))
    arguments.push_back(operand.text(operand.index_of(position)));
  const std::string what = op.kind == OpKind::Map
                               ? fmt::format("{}({})", primitive_of(op), fmt::join(arguments, ", "))
                           : op.kind == OpKind::Input || is_extern(op.kind) ? "its result"
                                                                            : "its " + primitive_of(op);
  return fmt::format("made the first {}: {} is {}, at {} of {}", Shadows::is_nan(shadow) ? "NaN" : "infinity",
                     what, Shadows::is_nan(shadow) ? "nan" : values[1].text(index), position, type_of(op));
}

}  // namespace

std::vector<Frame::Failure> find_first_nans(const Flush& flush, Rerun& rerun) {
  const auto count = static_cast<OpId>(flush.graph.ops.size());
  std::vector<OpId> suspects;
  for (OpId id = 0; id < count; ++id) {
    const GraphOp& op = flush.graph.ops[id];
    if (op.output && is_float(op.dtype) &&
        !stored_value(op, flush.frame.slots[id], flush.executor).is_finite())
      suspects.push_back(id);
  }
  if (suspects.empty()) return {};

  Shadows shadows(rerun, count);
  std::vector<OpId> greatest;
  for (const OpId id : suspects) greatest.push_back(shadows.greatest(shadows[id]));
  const std::vector<Elements> verdicts = rerun.values(greatest, /*fuse=*/false);
  std::map<int, std::string> problems;
  std::vector<Frame::Failure> failures;
  for (std::size_t place = 0; place < suspects.size(); ++place) {
    const OpId id = suspects[place];
    const auto shadow = static_cast<int>(verdicts[place].number(0));
    if (shadow == kFinite) {
      failures.push_back(
          {id, id, ErrorKind::Value, "its result is not finite, though it is with fusion off"});
    } else if (shadow > kNaN) {
      if (!problems.contains(shadow)) problems[shadow] = problem_for(rerun, shadows, shadow);
      failures.push_back({id, shadows.blamed(shadow), ErrorKind::Value, problems[shadow]});
    }
  }
  return failures;
}

}  // namespace tarry::inspect
