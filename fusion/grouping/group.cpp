#include "fusion/grouping/group.h"

#include <algorithm>

#include "fusion/forms/layouts.h"

namespace tarry::fusion {

/// The index that walks one dimension, with an axis for each of its factors.
IndexId Group::add_axes(Size size, const std::vector<Size>& factors, auto axis_for) {
  IndexId index = zero();
  if (size.is(1)) return index;
  for (const Size extent : factors.empty() ? std::vector{size} : factors) {
    index = indices.add(indices.counter(axis_for(extent)), extent, index);
  }
  return index;
}

Site Group::walk(const std::vector<Size>& shape, OpId like) {
  Site site{std::vector<IndexId>(shape.size())};
  for (const int dim : stored_order(flow_[like], forms_[like]))
    site.indices[dim] = add_axes(shape[dim], forms_[like].factors[dim],
                                 [&](Size extent) { return indices.add_axis({extent}); });
  parallel = axes_of(site);
  return site;
}

const Computation& Group::compute(const Element& element, AxisSet context) {
  const FlowOp& op = flow_[element.op];
  const Site& site = element.site;
  Computation computation;
  switch (op.kind) {
    case OpKind::Map:
      for (const OpId operand : op.operands) computation.operands.push_back(broadcast(operand, site));
      break;
    case OpKind::View: computation.operands = {{op.operands[0], through_map(op, site)}}; break;
    case OpKind::Reshape:
      computation.operands = {{op.operands[0], regroup(site, op.shape, flow_.operand(op, 0).shape, op.runs)}};
      break;
    case OpKind::Update: computation = select(op, site); break;
    case OpKind::Gather: {
      const Element picks = broadcast(op.operands[1], site);
      const Site source = through_lookup(element.op, picks, site);
      computation.operands = {broadcast(op.operands[0], source), picks};
      computation.region = {
          {source.indices[op.dims.first()], flow_.operand(op, 0).shape[op.dims.first()].id()}};
      break;
    }
    case OpKind::Reduce:
    case OpKind::Contract:
      computation =
          forms_[element.op].form == Form::Element ? unroll(op, site) : reduction(element.op, site, context);
      break;
    case OpKind::Scan: computation = scan(op, site, context); break;
    default: break;
  }
  return computations[element] = std::move(computation);
}

Element Group::broadcast(OpId operand, const Site& site) {
  const std::vector<Size>& shape = flow_[operand].shape;
  Element element{operand, {{site.indices.end() - std::ssize(shape), site.indices.end()}, site.bounds}};
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    if (shape[dim].is(1)) element.site.indices[dim] = zero();
  }
  return element;
}

Site Group::through_map(const FlowOp& op, const Site& site) {
  Site source{{}, site.bounds};
  for (const Size start : op.starts) source.indices.push_back(indices.constant(start));
  for (std::size_t dim = 0; dim < op.steps.size(); ++dim) {
    if (op.along[dim] == IndexMap::kBroadcast) continue;
    IndexId& index = source.indices[op.along[dim]];
    index = indices.add(index, op.steps[dim], site.indices[dim]);
  }
  return source;
}

Site Group::regroup(const Site& site, const std::vector<Size>& shape, const std::vector<Size>& other_shape,
                    std::span<const ReshapeRun> runs) {
  Site other{std::vector(other_shape.size(), zero()), site.bounds};
  for (const ReshapeRun& run : runs) {
    IndexId flat = zero();
    for (const int dim : run.to) flat = indices.add(site.indices[dim], shape[dim], flat);
    for (DimSet left = run.from; left.size() > 1; left.remove(left.last())) {
      const auto [quotient, remainder] = indices.divide(flat, other_shape[left.last()]);
      other.indices[left.last()] = remainder;
      flat = quotient;
    }
    other.indices[run.from.first()] = flat;
  }
  return other;
}

Site Group::walk_source_of(const FlowOp& reshape) {
  const std::vector<Size>& source = flow_.operand(reshape, 0).shape;
  std::vector<ReshapeRun> runs = reshape.runs;
  for (ReshapeRun& run : runs) std::swap(run.from, run.to);
  return regroup(walk(source, reshape.operands[0]), source, reshape.shape, runs);
}

Site Group::through_lookup(OpId id, const Element& picks, Site site) {
  const int dim = flow_[id].dims.first();
  const auto is_same = [&](const Lookup& lookup) { return lookup.user == id && lookup.indices == picks; };
  const auto number = std::ranges::find_if(lookups, is_same) - lookups.begin();
  if (number == std::ssize(lookups)) lookups.push_back({picks, id});
  site.indices[dim] =
      indices.lookup(static_cast<int>(number), flow_.operand(flow_[id], 0).shape[dim], axes_of(picks.site));
  return site;
}

Computation Group::select(const FlowOp& op, const Site& site) {
  const FlowOp& value = flow_.operand(op, 1);
  const Size one = flow_.sizes().constant(1);
  Site inner{std::vector(value.shape.size(), zero()), site.bounds};
  std::vector<Bound> region;
  for (int dim = 0; dim < op.rank(); ++dim) {
    if (op.shape[dim].is(1)) continue;
    const IndexId offset = indices.add(site.indices[dim], -one, indices.constant(op.starts[dim]));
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
  return {.operands = {{op.operands[0], site}, {op.operands[1], inner}}, .region = region};
}

Computation Group::unroll(const FlowOp& op, const Site& site) {
  Computation computation{{{op.operands[0], site}}};
  for (const int dim : op.dims) {
    const std::vector<Element> first = computation.operands;
    for (std::int64_t step = 1; step < flow_.operand(op, 0).shape[dim].specialize(); ++step) {
      for (Element element : first) {
        element.site.indices[dim] = indices.constant(flow_.sizes().constant(step));
        computation.operands.push_back(std::move(element));
      }
    }
  }
  return computation;
}

Computation Group::reduction(OpId id, Site site, AxisSet context) {
  const FlowOp& op = flow_[id];
  const AxisSet outer = axes_of(site);
  nest(outer, context);
  (forms_[id].form == Form::Gemm ? has_gemm : has_reduction) = true;

  Computation computation;
  const std::vector<Size> domain = flow_.domain(op);
  for (const int dim : op.dims) {
    const AxisId partial = dim == op.split_dim ? indices.as_counter(site.indices[dim]).value() : kNoAxis;
    site.indices[dim] = add_axes(domain[dim], forms_[id].factors[dim], [&](Size extent) {
      const AxisId axis = reduction_axis({extent, partial}, outer, computation.reduced);
      computation.reduced.add(axis);
      return axis;
    });
  }
  order.require(outer, computation.reduced);
  for (const OpId operand : op.operands) computation.operands.push_back(broadcast(operand, site));
  return computation;
}

/// Reductions over one dimension share its axis, so that the elements which they both read are the same ones.
AxisId Group::reduction_axis(IndexTable::LoopAxis wanted, AxisSet outer, AxisSet taken) {
  for (const AxisId axis : AxisSet::below(static_cast<int>(indices.axes().size())) - outer - taken - serial) {
    const auto& [extent, partial] = indices.axes()[axis];
    if (extent.is(wanted.extent) && partial == wanted.partial && order.allows(outer, AxisSet::of(axis)))
      return axis;
  }
  return indices.add_axis(wanted);
}

Computation Group::scan(const FlowOp& op, const Site& site, AxisSet context) {
  const AxisSet along = indices[site.indices[op.dims.first()]].axes;
  nest(axes_of(site), context);
  nest(axes_of(site) - along, context);
  serial |= along;
  has_reduction = true;
  return {{{op.operands[0], site}}, along};
}

std::vector<Element> Group::write_in_place(OpId id) {
  const FlowOp& op = flow_[id];
  if (op.kind == OpKind::Update) {
    const Element value{op.operands[1], walk(flow_.operand(op, 1).shape, op.operands[1])};
    writes.push_back({{id, through_map(op, value.site)}, value, parallel});
    return {value};
  }
  const Site site = walk(flow_.domain(op), id);
  const Element picks = broadcast(op.operands[1], site);
  const Element value = broadcast(op.operands[2], site);
  writes.push_back({{id, through_lookup(id, picks, site)}, value, parallel, op.scalar});
  serial = indices[site.indices[op.dims.first()]].axes;
  nest(parallel - serial, parallel);
  return {picks, value};
}

void Group::nest(AxisSet outer, AxisSet context) {
  order.require(outer, context - outer);
  parallel &= outer;
}

AxisSet Group::axes_of(const Site& site) const {
  AxisSet axes;
  for (const IndexId index : site.indices) axes |= indices[index].axes;
  return axes;
}

bool Group::is_injective(const Site& site) const {
  return std::ranges::all_of(site.indices, [&](IndexId index) { return indices.is_injective(index); });
}

bool Group::covers(const Element& element) const {
  AxisSet seen;
  for (int dim = 0; dim < flow_[element.op].rank(); ++dim) {
    const IndexId index = element.site.indices[dim];
    if (!indices.covers(index, flow_[element.op].shape[dim]) || seen.meets(indices[index].axes)) return false;
    seen |= indices[index].axes;
  }
  return element.site.bounds.empty();
}

bool Group::are_disjoint(const Site& a, const Site& b) const {
  for (std::size_t dim = 0; dim < a.indices.size(); ++dim) {
    if (indices.never_meet(a.indices[dim], b.indices[dim])) return true;
  }
  return false;
}

}  // namespace tarry::fusion
