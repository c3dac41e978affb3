// Runs a graph from a profile or a trace again, on inputs that are made up.

#include <algorithm>
#include <cmath>

#include "graph/fail.h"
#include "graph/immediate.h"
#include "inspect/history.h"
#include "inspect/measure.h"
#include "inspect/wording.h"
#include "streams/record.h"
#include "streams/record_call.h"
#include "streams/storage.h"
#include "tarry/creation.h"
#include "tarry/elementwise.h"
#include "tarry/random.h"

namespace tarry {
namespace {

using namespace inspect;

/// Fits every integer dtype.
constexpr std::int64_t kIntegerBound = 100;

/// For each op, a bound below which its values are safe wherever they end up as indices.
std::vector<std::int64_t> integer_bounds(const Graph& graph) {
  constexpr std::int64_t kNone = std::numeric_limits<std::int64_t>::max();
  std::vector<std::int64_t> bounds(graph.ops.size(), kNone);
  for (auto id = std::ssize(graph.ops) - 1; id >= 0; --id) {
    const GraphOp& op = graph.ops[id];
    const bool computes = op.kind == OpKind::Map ? op.scalar != ScalarOp::Cast && op.scalar != ScalarOp::Where
                                                 : is_reduction(op.kind) || op.kind == OpKind::Scan;
    for (int place = 0; place < op.arity; ++place) {
      const bool is_index = place == 1 && (op.kind == OpKind::Gather || op.kind == OpKind::Scatter);
      // Zeros are the best guess for what an index is computed from.
      const std::int64_t bound = is_index ? graph.ops[op.operands[0]].shape[op.dims.first()]
                                 : computes && bounds[id] != kNone ? 1
                                                                   : bounds[id];
      bounds[op.operands[place]] = std::min(bounds[op.operands[place]], bound);
    }
  }
  std::ranges::replace(bounds, kNone, kIntegerBound);
  return bounds;
}

/// Vectors are near 1, as scales and variances are, and matrices are as small as keeps a deep model finite.
Tensor draw(const GraphOp& op, const Shape& shape, std::int64_t bound, const random::Generator& generator) {
  const random::Options options{.generator = generator};
  if (op.dtype == DType::Bool) return random::bernoulli(0.5, shape, options);
  if (is_integer(op.dtype)) {
    const std::int64_t most =
        size_of(op.dtype) < 4 ? kIntegerBound : std::numeric_limits<std::int32_t>::max();
    return astype(random::randint(0, std::min(bound, most), shape, options), op.dtype);
  }
  if (op.shape.rank() < 2) return astype(random::uniform(0.5, 1.5, shape, options), op.dtype);
  const std::int64_t row = op.shape.elements() / op.shape[0];
  const double scale = 1 / std::sqrt(static_cast<double>(row));
  return astype(random::uniform(-scale, scale, shape, options), op.dtype);
}

Tensor input_for(const GraphOp& op, std::int64_t bound, const random::Generator& generator) {
  Shape strides;
  std::int64_t before = 0;
  std::int64_t after = 0;
  for (int dim = 0; op.strided && dim < op.shape.rank(); ++dim) {
    strides.push_back(op.map.step[dim]);
    (strides[dim] < 0 ? before : after) += std::abs(strides[dim]) * (op.shape[dim] - 1);
  }
  const Tensor memory = draw(op, op.strided ? Shape{before + 1 + after} : op.shape, bound, generator);
  const Tensor dense = record_dense(memory, op.site);
  Storage storage = storage_of(dense, op.site);
  storage.offset += before * size_of(op.dtype);
  storage.strides = strides;
  return from_storage(std::move(storage), op.shape, op.dtype, default_device(), op.site);
}

/// Gives a tensor for each of the call's ops. `operands` has one for each of its operands' ops.
std::vector<Tensor> record_call_again(const Graph& graph, OpId id, std::vector<Tensor> operands) {
  const GraphOp& op = graph.ops[id];
  const ExternCall& call = *op.call;
  if (call.has_effect) fail(op.site, ErrorKind::Value, "it has an effect, so its flush cannot be run again");
  std::vector<TensorType> types;
  for (const GraphOp& result : std::span(graph.ops).subspan(id, call.result_count))
    types.push_back({result.shape, result.dtype});
  for (const auto& [place, dtype, shape] : call.empty_operands)
    operands.insert(operands.begin() + place, zeros(shape, dtype));
  for (const auto& [place, dtype, shape] : call.empty_results)
    types.insert(types.begin() + place, {shape, dtype});
  std::vector<Tensor> results =
      record_call(*call.function, operands, types, CallOptions{call.attributes}, op.site);
  std::erase_if(results, [](const Tensor& result) { return result.size() == 0; });
  return results;
}

/// Records an op that is no call. `value_of` gives an operand's tensor.
Tensor record_again(const Graph& graph, OpId id, const auto& value_of) {
  Op op = graph.ops[id];
  Operands operands{};
  bool has_immediate = op.kind != OpKind::Map || op.arity < 2;
  for (int place = 0; place < op.arity; ++place) {
    const OpId operand = graph.ops[id].operands[place];
    const GraphOp& given = graph.ops[operand];
    // A number travels in its op, as it did when the program recorded it.
    if (given.kind == OpKind::Constant && given.shape.rank() == 0 &&
        (op.scalar != ScalarOp::Where || place > 0) && !std::exchange(has_immediate, true)) {
      op.immediate =
          Scalar::from_bits(given.immediate, given.dtype).bits_as(immediate_dtype(op.scalar, given.dtype));
    } else {
      operands[place] = value_of(operand);
    }
  }
  return has_index_map(op.kind) ? record(op, operands, graph.ops[id].map) : record(op, operands);
}

/// `values` has the inputs in their places.
std::vector<Tensor> record_graph(const Graph& graph, std::vector<Tensor> values) {
  const auto value_of = [&](OpId id) -> const Tensor* {
    if (!values[id].defined()) values[id] = record(graph.ops[id], default_device());
    return &values[id];
  };
  std::vector<Tensor> outputs;
  for (OpId id = 0; id < std::ssize(graph.ops); ++id) {
    const GraphOp& op = graph.ops[id];
    if (op.kind == OpKind::Call) {
      std::vector<Tensor> operands;
      for (const OpId operand : op.operands) operands.push_back(*value_of(operand));
      std::ranges::move(record_call_again(graph, id, std::move(operands)), values.begin() + id);
    } else if (op.arity > 0 && op.kind != OpKind::Result) {
      values[id] = record_again(graph, id, value_of);
    }
    if (!op.output) continue;
    outputs.push_back(*value_of(id));
    Handle::node(outputs.back())->promised_dense = !graph.ops[id].any_order;
  }
  return outputs;
}

}  // namespace

Comparison compare(const Profile& profile, int flush, std::uint64_t seed, const CompareOptions& options) {
  const auto history = profile.history();
  flush = history->checked(flush);
  const Graph graph = history->analysis_of(flush).graph;
  const std::vector<std::int64_t> bounds = integer_bounds(graph);
  const random::Generator generator(seed);
  std::vector<Tensor> kept(graph.ops.size());
  for (std::size_t id = 0; id < kept.size(); ++id) {
    if (graph.ops[id].kind == OpKind::Input) kept[id] = input_for(graph.ops[id], bounds[id], generator);
  }
  const auto prepare = [&] {
    std::vector<Tensor> inputs = kept;
    for (std::size_t id = 0; id < kept.size(); ++id) {
      if (graph.ops[id].donated) eval(inputs[id] = record_copy(kept[id], graph.ops[id].site));
    }
    return inputs;
  };
  Comparison comparison = compare_subject(
      {prepare, [&](std::vector<Tensor> inputs) { return record_graph(graph, std::move(inputs)); }}, options);
  const CallSite& last = graph.ops.back().site;
  comparison.name = fmt::format("flush {}: {}", flush, call_of(last));
  return comparison;
}

}  // namespace tarry
