#include "fusion/dataflow/dataflow.h"

#include <algorithm>
#include <map>

#include "fusion/dataflow/accumulations.h"
#include "fusion/dataflow/symbols.h"
#include "fusion/tuning.h"

namespace tarry::fusion {
namespace {

/// Steps of -1, 0 and 1 are part of the plan's key, so they are constants. Any other is a parameter.
Size step_at(const Graph& graph, int position, SizeTable& sizes) {
  const std::int64_t step = graph.parameters[position];
  return is_known_step(step) ? sizes.constant(step) : sizes.parameter(position);
}

/// Reads the strides of an input. Those that are dense in some order are rewritten as products of sizes,
/// under a guard, so that their loops can be merged. A transposed (m, n) matrix gets (1, m), and not (1, s).
void read_strides(const Graph& graph, const GraphOp& op, SizeTable& sizes, FlowOp& flow) {
  for (int dim = 0; dim < flow.rank(); ++dim)
    flow.steps.push_back(step_at(graph, op.first_parameter + flow.rank() + dim, sizes));
  Size dense_stride = sizes.constant(1);
  for (DimSet left = flow.moving_dims(), untried = left; !untried.empty();) {
    const int dim = untried.last();
    untried.remove(dim);
    if (flow.steps[dim].is_constant() != dense_stride.is_constant() || flow.steps[dim] != dense_stride)
      continue;
    flow.steps[dim] = dense_stride;
    dense_stride = dense_stride * flow.shape[dim];
    left.remove(dim);
    untried = left;
  }
}

/// Reads the steps and starts of a view or an update. Steps small enough to shuffle become constants.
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
  // A dimension that is taken whole starts at 0, or at the end if it is flipped.
  for (const int dim : op.map.whole) {
    if (op.map.along[dim] == IndexMap::kBroadcast) continue;
    flow.starts[op.map.along[dim]] =
        flow.steps[dim].is(-1) ? source[op.map.along[dim]] - 1 : sizes.constant(0);
  }
}

bool is_unit_step_slice(const FlowOp& op) {
  return op.kind == OpKind::View && !std::ranges::all_of(op.starts, &Size::is_constant) &&
         std::ranges::all_of(op.steps, [](Size step) { return step.is(1) || step.is(0); });
}

/// Whether a slice keeps most of its source, and trims only a few elements from each dimension.
bool trims_only_a_border(const FlowOp& slice, const FlowOp& source, SizeTable& sizes) {
  const auto is_border = [](Size whole, Size part) { return whole - part <= kWidestStencilBorder; };
  return slice.rank() == source.rank() &&
         sizes.product(source.shape) < sizes.product(slice.shape) * kStencilSourceRatio &&
         std::ranges::equal(source.shape, slice.shape, is_border);
}

/// Two or more slices that trim only a border from one tensor are a stencil, as in `u[:-2] + u[2:]`. With
/// constant offsets, two fused steps of it can see that `(i + 2) + 0` and `(i + 0) + 2` are one element.
void specialize_stencil_offsets(std::vector<FlowOp>& ops, SizeTable& sizes) {
  std::map<OpId, std::vector<FlowOp*>> slices_of;
  for (FlowOp& op : ops) {
    if (is_unit_step_slice(op)) slices_of[op.operands[0]].push_back(&op);
  }
  for (auto& [id, slices] : slices_of) {
    const FlowOp& source = ops[id];
    if (slices.size() == 1) continue;  // Before any size is compared, so that a lone slice leaves no guard.
    std::erase_if(slices, [&](const FlowOp* slice) { return !trims_only_a_border(*slice, source, sizes); });
    if (slices.size() == 1) continue;
    for (FlowOp* const slice : slices) {
      slice->is_shifted = true;
      for (Size& start : slice->starts) start = sizes.constant(start.specialize());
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
                .shared_bytes = op.shared_bytes,
                .owner = id};
    flow.operands = op.operands;
    flow.call = op.call;
    if (has_index_map(op.kind)) {
      const auto& mapped = op.kind == OpKind::View ? shapes[id] : shapes[op.operands[1]];
      read_index_map(graph, op, shapes[op.operands[0]], static_cast<int>(mapped.size()), sizes_, flow);
    }
    if (op.kind == OpKind::Constant) flow.bits_parameter = op.first_parameter + op.shape.rank();
    if (op.strided) read_strides(graph, op, sizes_, flow);
    if (op.kind == OpKind::Reshape) flow.runs = reshape_runs(graph.ops[op.operands[0]].shape, op.shape);
    ops_.push_back(std::move(flow));
  }
  specialize_stencil_offsets(ops_, sizes_);
  unsplit_order_ = hoist_accumulations(ops_);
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
    const bool is_split = op.kind == OpKind::Reduce && operand(op, 0).owner == id;
    if (is_split) order_.push_back(op.operands[0]);
    order_.push_back(id);
  }
}

}  // namespace tarry::fusion
