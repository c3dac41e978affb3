#include "fusion/dataflow/dataflow.h"

#include <algorithm>
#include <bit>
#include <map>

#include "fusion/dataflow/accumulations.h"
#include "fusion/dataflow/symbols.h"
#include "fusion/tuning.h"

namespace tarry::fusion {
namespace {

Size step_at(const Graph& graph, int position, SizeTable& sizes) {
  const std::int64_t step = graph.parameters[position];
  return is_known_step(step) ? sizes.constant(step) : sizes.parameter(position);
}

/// Strides that leave no gaps become products of sizes, as dense ones are, so that their loops can merge.
void read_strides(const Graph& graph, const GraphOp& op, SizeTable& sizes, FlowOp& flow) {
  for (int dim = 0; dim < flow.rank(); ++dim)
    flow.steps.push_back(step_at(graph, op.first_parameter + flow.rank() + dim, sizes));
  Size filled = sizes.constant(1);
  for (DimSet left = flow.moving_dims(), untried = left; !untried.empty();) {
    const int dim = untried.last();
    untried.remove(dim);
    if (flow.steps[dim].is_constant() != filled.is_constant() || flow.steps[dim] != filled) continue;
    flow.steps[dim] = filled;
    filled = filled * flow.shape[dim];
    left.remove(dim);
    untried = left;
  }
}

void read_index_map(const Graph& graph, const GraphOp& op, const std::vector<Size>& source, int mapped_rank,
                    SizeTable& sizes, FlowOp& flow) {
  flow.along = op.map.along;
  flow.whole = op.map.whole;
  int position = op.first_parameter + op.shape.rank();
  for (int dim = 0; dim < mapped_rank; ++dim) {
    const Size step = step_at(graph, position++, sizes);
    flow.steps.push_back(step > 0 && step <= kLargestShuffledStep ? sizes.constant(step.specialize()) : step);
  }
  for (const Size size : source) {
    flow.starts.push_back(size.is(1) ? sizes.constant(0) : sizes.parameter(position));
    ++position;
  }
  for (const int dim : op.map.whole) {
    if (op.map.along[dim] == IndexMap::kBroadcast) continue;
    flow.starts[op.map.along[dim]] =
        flow.steps[dim].is(-1) ? source[op.map.along[dim]] - 1 : sizes.constant(0);
  }
}

/// Several views that each leave out only a border of one tensor make a stencil. With their offsets known,
/// the optimizer sees which of them come to the same element.
void specialize_stencil_offsets(std::vector<FlowOp>& ops, SizeTable& sizes) {
  const auto is_slice = [](const FlowOp& op) {
    return op.kind == OpKind::View && !std::ranges::all_of(op.starts, &Size::is_constant) &&
           std::ranges::all_of(op.steps, [](Size step) { return step.is(1) || step.is(0); });
  };
  std::map<OpId, std::vector<FlowOp*>> slices;
  for (FlowOp& op : ops) {
    if (is_slice(op)) slices[op.operands[0]].push_back(&op);
  }
  for (auto& [id, views] : slices) {
    const FlowOp& source = ops[id];
    if (views.size() == 1) continue;
    std::erase_if(views, [&](const FlowOp* view) {
      if (view->rank() != source.rank() || sizes.product(view->shape) * 2 <= sizes.product(source.shape))
        return true;
      return !std::ranges::equal(source.shape, view->shape,
                                 [](Size whole, Size part) { return whole - part <= kWidestStencilBorder; });
    });
    if (views.size() == 1) continue;
    for (FlowOp* const view : views) {
      view->is_shifted = true;
      for (Size& start : view->starts) start = sizes.constant(start.specialize());
    }
  }
}

}  // namespace

Dataflow::Dataflow(const Graph& graph) : sizes_(graph.parameters) {
  const auto shapes = symbolic_shapes(graph, sizes_);
  for (OpId id = 0; id < std::ssize(graph.ops); ++id) {
    const GraphOp& op = graph.ops[id];
    FlowOp flow{.kind = op.kind,
                .scalar = op.scalar,
                .dtype = op.dtype,
                .dims = op.dims,
                .shape = shapes[id],
                .output = op.output,
                .any_order = op.any_order,
                .donated = op.donated,
                .owner = id};
    for (const OpId operand : op.operands) {
      if (operand == kNoOp) continue;
      const auto& stands_for =
          ops_[operand].kind == OpKind::Bundle ? ops_[operand].operands : std::vector{operand};
      flow.operands.insert(flow.operands.end(), stands_for.begin(), stands_for.end());
    }
    if (has_index_map(op.kind)) {
      const auto& mapped = op.kind == OpKind::View ? shapes[id] : shapes[op.operands[1]];
      read_index_map(graph, op, shapes[op.operands[0]], static_cast<int>(mapped.size()), sizes_, flow);
    }
    if (op.strided) read_strides(graph, op, sizes_, flow);
    if (op.kind == OpKind::Reshape) flow.runs = reshape_runs(graph.ops[op.operands[0]].shape, op.shape);
    if (op.kind == OpKind::Call) flow.routine = std::bit_cast<const Routine*>(op.immediate);
    ops_.push_back(std::move(flow));
  }
  specialize_stencil_offsets(ops_, sizes_);
  mark_accumulations(ops_);
  unsplit_order_ = order_for_accumulations(ops_);
  reorder();
}

DimSet FlowOp::moving_dims() const {
  DimSet dims;
  for (int dim = 0; dim < rank(); ++dim) {
    if (!shape[dim].is(1)) dims.add(dim);
  }
  return dims;
}

OpId Dataflow::main_operand(const FlowOp& op) const {
  if (op.kind == OpKind::Contract &&
      operand(op, 0).moving_dims().size() == operand(op, 1).moving_dims().size()) {
    const Size left = elements(operand(op, 0));
    return op.operands[left < elements(operand(op, 1)) ? 1 : 0];
  }
  return *std::ranges::max_element(op.operands, {}, [&](OpId id) { return ops_[id].moving_dims().size(); });
}

std::vector<Size> Dataflow::domain(const FlowOp& op) const {
  std::vector<Size> domain = op.shape;
  for (const int dim : op.dims) {
    domain[dim] = sizes_.constant(1);
    for (int place = op.kind == OpKind::Scatter ? 1 : 0; place < std::ssize(op.operands); ++place) {
      if (const Size size = operand(op, place).shape[dim]; !size.is(1)) domain[dim] = size;
    }
  }
  return domain;
}

void Dataflow::split(OpId id, int dim, Size parts) {
  FlowOp partial = ops_[id];
  partial.shape[dim] = parts;
  partial.split_dim = dim;
  partial.output = false;

  FlowOp& total = ops_[id];
  if (total.kind == OpKind::Contract) total.scalar = ScalarOp::Add;
  total.kind = OpKind::Reduce;
  total.dims = DimSet::of(dim);
  total.operands = {size()};
  ops_.push_back(std::move(partial));
}

void Dataflow::reorder() {
  order_.clear();
  for (const OpId id : unsplit_order_) {
    const FlowOp& op = ops_[id];
    if (op.kind == OpKind::Reduce && operand(op, 0).owner == id) order_.push_back(op.operands[0]);
    if (op.kind != OpKind::Bundle) order_.push_back(id);
  }
}

}  // namespace tarry::fusion
