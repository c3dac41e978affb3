#include "fusion/grouping/group.h"

#include <algorithm>

#include "fusion/forms/layouts.h"

namespace tarry::fusion {

/// The index that counts through one dimension, with an axis for each of its factors: `i * n + j` for (m, n).
/// `axis_for` supplies an axis of a given extent.
IndexId Group::add_axes(Size size, const std::vector<Size>& factors, auto axis_for) {
  IndexId index = zero();
  if (size.is(1)) return index;
  for (const Size extent : factors.empty() ? std::vector{size} : factors) {
    index = indices.add(indices.counter(axis_for(extent)), extent, index);
  }
  return index;
}

Access Group::add_parallel_axes(const std::vector<Size>& shape, OpId like) {
  Access access{std::vector<IndexId>(shape.size())};
  for (const int dim : stored_order(flow_[like], forms_[like]))
    access.indices[dim] = add_axes(shape[dim], forms_[like].factors[dim],
                                   [&](Size extent) { return indices.add_axis({extent}); });
  parallel = axes_of(access);
  return access;
}

const Computation& Group::compute(const Element& element, AxisSet context) {
  const FlowOp& op = flow_[element.op];
  const Access& access = element.access;
  Computation computation;
  switch (op.kind) {
    case OpKind::Map:
      for (const OpId operand : op.operands) computation.operands.push_back(broadcast(operand, access));
      break;
    case OpKind::View: computation.operands = {{op.operands[0], through_index_map(op, access)}}; break;
    case OpKind::Reshape:
      computation.operands = {{op.operands[0], through_reshape(access, op.shape, flow_.operand(op, 0).shape,
                                                               op.runs, forms_[element.op].is_of_panels)}};
      break;
    case OpKind::Update: computation = select(op, access); break;
    case OpKind::Gather: {
      const Element position = broadcast(op.operands[1], access);
      const Access source = through_lookup(element.op, position, access);
      computation.operands = {broadcast(op.operands[0], source), position};
      computation.region = {
          {source.indices[op.dims.first()], flow_.operand(op, 0).shape[op.dims.first()].id()}};
      break;
    }
    case OpKind::Reduce:
    case OpKind::Contract:
      computation = forms_[element.op].form == Form::Element ? unroll(op, access)
                                                             : reduction(element.op, access, context);
      break;
    case OpKind::Scan: computation = scan(op, access, context); break;
    default: break;
  }
  return computations[element] = std::move(computation);
}

Element Group::broadcast(OpId operand, const Access& access) {
  const std::vector<Size>& shape = flow_[operand].shape;
  Element element{operand, {{access.indices.end() - std::ssize(shape), access.indices.end()}, access.bounds}};
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    if (shape[dim].is(1)) element.access.indices[dim] = zero();
  }
  return element;
}

Access Group::through_index_map(const FlowOp& op, const Access& access) {
  Access source{{}, access.bounds};
  for (const Size start : op.starts) source.indices.push_back(indices.constant(start));
  for (std::size_t dim = 0; dim < op.steps.size(); ++dim) {
    if (op.along[dim] == IndexMap::kBroadcast) continue;
    IndexId& index = source.indices[op.along[dim]];
    index = indices.add(index, op.steps[dim], access.indices[dim]);
  }
  return source;
}

/// Flattens the indices of each run in `shape`, its `to` side, and unflattens them in `other_shape`. Panels
/// keep their plain divisions, by which the GEMM knows them.
Access Group::through_reshape(const Access& access, const std::vector<Size>& shape,
                              const std::vector<Size>& other_shape, std::span<const ReshapeRun> runs,
                              bool is_of_panels) {
  Access other{std::vector(other_shape.size(), zero()), access.bounds};
  for (const ReshapeRun& run : runs) {
    IndexId flat = zero();
    for (const int dim : run.to) flat = indices.add(access.indices[dim], shape[dim], flat);
    for (DimSet left = run.from; left.size() > 1; left.remove(left.last())) {
      const Size divisor = other_shape[left.last()];
      const auto [quotient, remainder] =
          is_of_panels ? indices.divide_as_atoms(flat, divisor) : indices.divide(flat, divisor);
      other.indices[left.last()] = remainder;
      flat = quotient;
    }
    other.indices[run.from.first()] = flat;
  }
  return other;
}

Access Group::add_parallel_axes_of_source(const FlowOp& reshape) {
  const std::vector<Size>& source = flow_.operand(reshape, 0).shape;
  std::vector<ReshapeRun> runs = reshape.runs;
  for (ReshapeRun& run : runs) std::swap(run.from, run.to);
  return through_reshape(add_parallel_axes(source, reshape.operands[0]), source, reshape.shape, runs);
}

Access Group::through_lookup(OpId id, const Element& position, Access access) {
  const int dim = flow_[id].dims.first();
  const auto is_same = [&](const Lookup& lookup) { return lookup.user == id && lookup.indices == position; };
  const auto number = std::ranges::find_if(lookups, is_same) - lookups.begin();
  if (number == std::ssize(lookups)) lookups.push_back({position, id});
  access.indices[dim] = indices.lookup(static_cast<int>(number), flow_.operand(flow_[id], 0).shape[dim],
                                       axes_of(position.access));
  return access;
}

/// An update as a select. For `base[2:8:3] = value`, element i is `value[(i - 2) / 3]` where `0 <= i - 2 < 6`
/// and
/// `(i - 2) % 3 == 0`, and `base[i]` elsewhere.
Computation Group::select(const FlowOp& op, const Access& access) {
  const FlowOp& value = flow_.operand(op, 1);
  const Size one = flow_.sizes().constant(1);
  Access inner{std::vector(value.shape.size(), zero()), access.bounds};
  std::vector<Bound> region;
  for (int dim = 0; dim < op.rank(); ++dim) {
    if (op.shape[dim].is(1)) continue;
    const IndexId offset = indices.add(access.indices[dim], -one, indices.constant(op.starts[dim]));
    // The value's dimension that moves along this one. Without one, the region is a single index.
    const int from = static_cast<int>(std::find(op.along.begin(), op.along.begin() + value.rank(), dim) -
                                      op.along.begin());
    if (from == value.rank() || value.shape[from].is(1)) {
      region.push_back({offset, one.id()});
      continue;
    }
    const auto [steps, leftover] = indices.divide(offset, op.steps[from]);
    inner.indices[from] = steps;
    if (!op.whole.has(from)) region.push_back({offset, (value.shape[from] * op.steps[from]).id()});
    if (!op.steps[from].is(1)) region.push_back({leftover, one.id()});
  }
  inner.bounds.insert(inner.bounds.end(), region.begin(), region.end());
  return {.operands = {{op.operands[0], access}, {op.operands[1], inner}}, .region = region};
}

/// A tiny reduction has an operand for each of its points, and no loop.
Computation Group::unroll(const FlowOp& op, const Access& access) {
  Computation computation{{{op.operands[0], access}}};
  for (const int dim : op.dims) {
    const std::vector<Element> first = computation.operands;
    for (std::int64_t step = 1; step < flow_.operand(op, 0).shape[dim].specialize(); ++step) {
      for (Element element : first) {
        element.access.indices[dim] = indices.constant(flow_.sizes().constant(step));
        computation.operands.push_back(std::move(element));
      }
    }
  }
  return computation;
}

Computation Group::reduction(OpId id, Access access, AxisSet context) {
  const FlowOp& op = flow_[id];
  const AxisSet outer = axes_of(access);
  nest(outer, context);
  (forms_[id].form == Form::Gemm ? has_gemm : has_reduction) = true;

  Computation computation;
  const std::vector<Size> domain = flow_.domain(op);
  for (const int dim : op.dims) {
    const AxisId partial = dim == op.split_dim ? indices.as_counter(access.indices[dim]).value() : kNoAxis;
    access.indices[dim] = add_axes(domain[dim], forms_[id].factors[dim], [&](Size extent) {
      const AxisId axis = reduction_axis({extent, partial}, outer, computation.reduced);
      computation.reduced.add(axis);
      return axis;
    });
  }
  order.require(outer, computation.reduced);
  for (const OpId operand : op.operands) computation.operands.push_back(broadcast(operand, access));
  return computation;
}

/// Reuses an axis of the same extent, if it can go inside `outer`. A softmax's max, sum and result then all
/// ask for `x[i, j]`, which is one element and can be computed once.
AxisId Group::reduction_axis(IndexTable::LoopAxis wanted, AxisSet outer, AxisSet taken) {
  for (const AxisId axis : indices.all_axes() - outer - taken - serial) {
    const auto& [extent, partial] = indices.axes()[axis];
    if (extent.is(wanted.extent) && partial == wanted.partial && order.allows(outer, AxisSet::of(axis)))
      return axis;
  }
  return indices.add_axis(wanted);
}

/// A scan runs along an axis that its reader already has. That axis becomes serial, and the others enclose
/// it.
Computation Group::scan(const FlowOp& op, const Access& access, AxisSet context) {
  const AxisSet along = indices[access.indices[op.dims.first()]].axes;
  nest(axes_of(access), context);
  nest(axes_of(access) - along, context);
  serial |= along;
  has_reduction = true;
  return {{{op.operands[0], access}}, along};
}

std::vector<Element> Group::write_in_place(OpId id) {
  const FlowOp& op = flow_[id];
  if (op.kind == OpKind::Update) {
    const Element value{op.operands[1], add_parallel_axes(flow_.operand(op, 1).shape, op.operands[1])};
    writes.push_back({{id, through_index_map(op, value.access)}, value, parallel});
    return {value};
  }
  const Access access = add_parallel_axes(flow_.domain(op), id);
  const Element position = broadcast(op.operands[1], access);
  const Element value = broadcast(op.operands[2], access);
  writes.push_back({{id, through_lookup(id, position, access)}, value, parallel, op.scalar});
  // Two steps along the scattered dimension may hit one element, so they run in order.
  serial = indices[access.indices[op.dims.first()]].axes;
  nest(parallel - serial, parallel);
  return {position, value};
}

void Group::nest(AxisSet outer, AxisSet context) {
  order.require(outer, context - outer);
  parallel &= outer;
}

AxisSet Group::axes_of(const Access& access) const {
  AxisSet axes;
  for (const IndexId index : access.indices) axes |= indices[index].axes;
  return axes;
}

bool Group::is_injective(const Access& access) const {
  return std::ranges::all_of(access.indices, [&](IndexId index) { return indices.is_injective(index); });
}

bool Group::covers(const Element& element) const {
  AxisSet seen;
  for (int dim = 0; dim < flow_[element.op].rank(); ++dim) {
    const IndexId index = element.access.indices[dim];
    if (!indices.covers(index, flow_[element.op].shape[dim]) || seen.meets(indices[index].axes)) return false;
    seen |= indices[index].axes;
  }
  return element.access.bounds.empty();
}

bool Group::are_disjoint(const Access& a, const Access& b) const {
  for (std::size_t dim = 0; dim < a.indices.size(); ++dim) {
    if (indices.never_meet(a.indices[dim], b.indices[dim])) return true;
  }
  return false;
}

}  // namespace tarry::fusion
