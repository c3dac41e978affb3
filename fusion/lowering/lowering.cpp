#include "fusion/lowering/lowering.h"

#include <algorithm>
#include <ranges>

#include "fusion/forms/layouts.h"
#include "fusion/lowering/small_steps.h"
#include "fusion/lowering/value_builder.h"

namespace tarry::fusion {
namespace {

class Lowerer {
 public:
  Lowerer(Group& group, const Dataflow& flow, const std::vector<OpForm>& forms, const MergedAxes& axes)
      : group_(group), flow_(flow), forms_(forms), axes_(axes), values_(step) {
    Program& program = step.program;
    for (const auto& [extent, partial] : axes.loops) program.axes.push_back({values_.size(extent), partial});
    program.parallel = axes.loops_of(group.parallel);
    program.serial = axes.loops_of(group.serial);
    // Operands come first in this map, so the recursion below stays shallow.
    for (const auto& [element, computation] : group.computations) {
      value_of(element);
      step.ops.push_back(flow[element.op].owner);
      for (const Refusal& refusal : forms[element.op].refusals) step.refuse(refusal);
    }
    for (const Write& write : group.writes) {
      const DType dtype = flow[write.target.op].dtype;
      const ValueId value = value_of(write.value);
      program.stores.push_back({values_.buffer_slot(write.target.op, dtype), offset_of(write.target), value,
                                role(write.axes), write.combine});
      step.ops.push_back(flow[write.target.op].owner);
    }
    std::ranges::sort(step.ops);
    step.ops.erase(std::ranges::unique(step.ops).begin(), step.ops.end());
  }

  Step step;
  // What `MergedAxes` must respect: every index, every set of axes that are reduced or stored together, and
  // the axes that have a bound of their own.
  std::vector<IndexId> indices;
  std::vector<AxisSet> roles;
  AxisSet bounded;

 private:
  /// The loops of `axes`. It notes that they may not be merged with axes outside the set.
  AxisSet role(AxisSet axes) {
    roles.push_back(axes);
    return axes_.loops_of(axes);
  }

  ValueId value_of(const Element& element) {
    if (const auto known = elements_.find(element); known != elements_.end()) return known->second;
    const auto computed = group_.computations.find(element);
    const ValueId value =
        computed == group_.computations.end() ? load(element) : compute(element, computed->second);
    return elements_[element] = value;
  }

  ValueId compute(const Element& element, const Computation& computation) {
    const FlowOp& op = flow_[element.op];
    std::vector<ValueId> operands;
    operands.reserve(computation.operands.size());
    for (const Element& operand : computation.operands) operands.push_back(value_of(operand));
    switch (op.kind) {
      case OpKind::Constant: return values_.constant(element.op, op.dtype);
      case OpKind::Iota: return values_.cast(index_value(element.access.indices[0]), op.dtype);
      case OpKind::Map: return values_.apply(op.scalar, op.dtype, operands);
      case OpKind::Update:
        if (computation.region.empty()) return operands[1];
        return values_.apply(ScalarOp::Where, op.dtype,
                             {all_of(computation.region), operands[1], operands[0]});
      case OpKind::Gather:
        // A source that is broadcast along the axis never reads the index. This select does, so that an index
        // out of range is still reported.
        if (needs_check(operands[0], computation.region[0].index)) {
          return values_.apply(ScalarOp::Where, op.dtype,
                               {all_of(computation.region), operands[0], operands[0]});
        }
        return operands[0];
      case OpKind::Reduce:
      case OpKind::Contract:
      case OpKind::Scan: return reduction(element, computation, operands);
      default: return operands[0];
    }
  }

  /// True if `source` does not depend on the lookup's bounds check, which would then be dead code.
  bool needs_check(ValueId source, IndexId lookup) {
    const ValueId checked = atom_value(group_.indices[lookup].terms.begin()->first);
    std::vector<bool> read(std::max(source, checked) + 1);
    read[source] = true;
    for (ValueId id = source; id > checked; --id) {
      if (read[id]) Value::for_each_input(values_[id], [&](ValueId input) { read[input] = true; });
    }
    return !read[checked];
  }

  ValueId reduction(const Element& element, const Computation& computation, std::vector<ValueId> operands) {
    const FlowOp& op = flow_[element.op];
    for (ValueId& operand : operands) operand = values_.cast(operand, op.dtype);
    if (computation.reduced.empty()) {  // It is unrolled, and the operands are its terms.
      const ScalarOp combine = op.kind == OpKind::Contract ? ScalarOp::Multiply : op.scalar;
      ValueId total = operands[0];
      for (std::size_t next = 1; next < operands.size(); ++next)
        total = values_.apply(combine, op.dtype, {total, operands[next]});
      return total;
    }

    Value value{.kind = op.kind == OpKind::Scan ? ValueKind::Scan : ValueKind::Reduce,
                .dtype = op.dtype,
                .op = op.scalar,
                .reduced = role(computation.reduced),
                .varies = role(group_.axes_of(element.access))};
    if (op.kind == OpKind::Contract) {
      value.kind = ValueKind::Dot;
      value.op = ScalarOp::Add;
    }
    std::ranges::copy(operands, value.operands.begin());
    const ValueId id = values_.add(value);
    if (forms_[element.op].form == Form::Gemm) {
      step.kind = StepKind::Gemm;
      step.program.gemm = {.value = id, .left = {.value = operands[0]}, .right = {.value = operands[1]}};
    }
    return id;
  }

  ValueId load(const Element& element) {
    // Only a bound on its own axes can be what keeps this element in range, so the others need no mask.
    std::vector<Bound> bounds = element.access.bounds;
    std::erase_if(bounds, [&](const Bound& bound) {
      const AxisSet axes = group_.indices[bound.index].axes;
      return element.access.indices.empty() || (!axes.empty() && !axes.meets(group_.axes_of(element.access)));
    });
    const DType dtype = flow_[element.op].dtype;
    return values_.add({.kind = ValueKind::Load,
                        .dtype = dtype,
                        .slot = values_.buffer_slot(element.op, dtype),
                        .operands = {offset_of(element), all_of(bounds), kNoValue}});
  }

  ValueId all_of(const std::vector<Bound>& bounds) {
    ValueId all = kNoValue;
    for (const Bound& bound : bounds) {
      const auto [index, limit] = operands_of(bound);
      const ValueId within = values_.add(
          {.kind = ValueKind::Within, .dtype = DType::Bool, .operands = {index, limit, kNoValue}});
      all = all == kNoValue ? within : values_.apply(ScalarOp::And, DType::Bool, {all, within});
    }
    return all;
  }

  /// The index and the limit of a bound. One on rows is rewritten for the merged axis: with rows of n
  /// elements, `i < m` becomes `n*i + j < n*m`. So it does not keep i and j from merging.
  std::pair<ValueId, ValueId> operands_of(const Bound& bound) {
    const Index& index = group_.indices[bound.index];
    const auto term = index.terms.begin();
    if (index.terms.size() != 1 || term->first.kind != Atom::Kind::Axis || !flow_.sizes()[term->second].is(1))
      return {index_value(bound.index), size(bound.limit)};
    const AxisId axis = term->first.of;
    bounded.add(axis);
    const auto [merged, length] =
        axes_.rows.contains(axis) ? axes_.rows.at(axis) : MergedAxes::Row{axis, flow_.sizes().constant(1)};
    const ValueId start = values_.size(flow_.sizes()[index.start] * length);
    const Term counter{size(term->second), atom_value({Atom::Kind::Axis, merged})};
    return {
        values_.add({.kind = ValueKind::Affine, .operands = {start, kNoValue, kNoValue}, .terms = {counter}}),
        values_.size(flow_.sizes()[bound.limit] * length)};
  }

  ValueId offset_of(const Element& element) {
    const FlowOp& op = flow_[element.op];
    IndexId offset = group_.indices.constant(flow_.sizes().constant(0));
    Size dense_stride = flow_.sizes().constant(1);
    const std::vector<int> dims = stored_order(op, forms_[element.op]);
    for (const int dim : dims | std::views::reverse) {
      offset = group_.indices.add(offset, op.is_strided() ? op.steps[dim] : dense_stride,
                                  element.access.indices[dim]);
      dense_stride = dense_stride * op.shape[dim];
    }
    return index_value(offset);
  }

  ValueId index_value(IndexId id) {
    if (const auto known = index_values_.find(id); known != index_values_.end()) return known->second;
    indices.push_back(id);
    const Index& index = group_.indices[id];
    Value value{.kind = ValueKind::Affine, .operands = {size(index.start), kNoValue, kNoValue}};
    for (const auto& [atom, factor] : index.terms) {
      if (atom.kind == Atom::Kind::Axis && axes_.loop_of[atom.of] == kNoAxis) continue;
      value.terms.push_back({size(factor), atom_value(atom)});
    }
    return index_values_[id] = values_.add(value);
  }

  ValueId atom_value(const Atom& atom) {
    if (atom.kind == Atom::Kind::Axis) {
      const AxisId loop = axes_.loop_of[atom.of];
      AxisSet varies = AxisSet::of(loop);
      if (axes_.loops[loop].partial != kNoAxis) varies.add(axes_.loops[loop].partial);
      return values_.add({.kind = ValueKind::Axis, .slot = loop, .varies = varies});
    }
    if (atom.kind == Atom::Kind::Lookup) {
      const Lookup& lookup = group_.lookups[atom.of];
      ValueId index = value_of(lookup.indices);
      // An unsigned index past the range of int64 must not wrap to a negative one.
      if (values_[index].dtype == DType::UInt64) {
        const ValueId most = values_.literal(~std::uint64_t{0} >> 1, DType::UInt64);
        index = values_.apply(ScalarOp::Minimum, DType::UInt64, {index, most});
      }
      return values_.add({.kind = ValueKind::Checked,
                          .slot = values_.fault_slot(lookup.user),
                          .operands = {values_.cast(index, DType::Int64), size(atom.size), kNoValue}});
    }
    const ScalarOp op = atom.kind == Atom::Kind::Div ? ScalarOp::Divide : ScalarOp::Fmod;
    return values_.apply(op, DType::Int64, {index_value(atom.of), size(atom.size)});
  }

  ValueId size(SizeId id) { return values_.size(flow_.sizes()[id]); }

  Group& group_;
  const Dataflow& flow_;
  const std::vector<OpForm>& forms_;
  const MergedAxes& axes_;
  ValueBuilder values_;
  std::map<Element, ValueId> elements_;
  std::map<IndexId, ValueId> index_values_;
};

}  // namespace

LoweredGroup lower(Group& group, const Dataflow& flow, const std::vector<OpForm>& forms) {
  // Only the lowered indices show which axes can merge and which strides are small. So a trial comes first,
  // and is kept if it finds neither.
  MergedAxes separate(group);
  Lowerer trial(group, flow, forms, separate);
  MergedAxes merged(group, trial.indices, trial.roles, trial.bounded);
  const bool knows_more = specialize_small_steps(group.indices, trial.indices, merged);
  if (!knows_more && merged.loops.size() == separate.loops.size())
    return {std::move(trial.step), std::move(separate)};
  Step step = std::move(Lowerer(group, flow, forms, merged).step);
  return {std::move(step), std::move(merged)};
}

}  // namespace tarry::fusion
