#include "inspect/rerun.h"

#include "fusion/optimizer.h"
#include "inspect/analysis.h"

namespace tarry::inspect {

Rerun::Rerun(const Flush& flush) : graph_(flush.graph), executor_(flush.executor) {
  for (OpId id = 0; id < std::ssize(graph_.ops); ++id) {
    GraphOp& op = graph_.ops[id];
    const Frame::Slot& given = flush.frame.slots[id];
    Frame::Slot& slot = slots_.emplace_back();
    if (op.kind == OpKind::Constant) op.immediate = given.constant;
    if (op.kind == OpKind::Input && op.donated) {
      keep_copy(id, given);
    } else if (op.kind == OpKind::Input) {
      slot.owned = BufferRef(given.buffer);
      slot.word = given.word;
    }
    op.output = op.any_order = op.donated = false;
  }
}

void Rerun::keep_effects(const Flush& flush, int step) {
  for (const OpId id : flush.plan.steps[step].ops) {
    if (comes_of_effect(graph_, id)) keep_copy(id, flush.frame.slots[id]);
  }
}

void Rerun::keep_copy(OpId id, const Frame::Slot& given) {
  Frame::Slot& slot = slots_[id];
  slot.owned = executor_.allocate(bytes_of(graph_.ops[id]));
  executor_.copy(*slot.owned, *given.buffer, 0, bytes_of(graph_.ops[id]));
  slot.word = std::bit_cast<std::int64_t>(slot.owned->data);
}

OpId Rerun::add(const GraphOp& op) {
  graph_.ops.push_back(op);
  return static_cast<OpId>(graph_.ops.size()) - 1;
}

std::vector<Elements> Rerun::values(std::span<const OpId> wanted, bool fuse,
                                    std::unique_ptr<Executable>* kept) const {
  std::vector<bool> needed(graph_.ops.size());
  for (const OpId id : wanted) needed[id] = true;
  for (auto id = static_cast<OpId>(needed.size()); id-- > 0;) {
    const GraphOp& op = graph_.ops[id];
    if (!needed[id] || comes_of_effect(graph_, id)) continue;
    for (const OpId operand : op.operands) needed[operand] = true;
    if (op.kind == OpKind::Call) std::fill_n(needed.begin() + id, op.call->result_count, true);
  }

  Graph graph;
  Frame frame;
  std::vector<OpId> places(needed.size());
  for (std::size_t id = 0; id < needed.size(); ++id) {
    if (!needed[id]) continue;
    places[id] = static_cast<OpId>(graph.ops.size());
    GraphOp& op = graph.ops.emplace_back(graph_.ops[id]);
    if (comes_of_effect(graph_, static_cast<OpId>(id)))
      op = {{.dtype = op.dtype, .shape = op.shape, .site = op.site}};
    for (OpId& operand : op.operands) operand = places[operand];
    Frame::Slot& slot = frame.slots.emplace_back();
    slot.constant = op.immediate;
    if (op.kind != OpKind::Input) continue;
    slot.word = slots_[id].word;
    slot.buffer = slots_[id].owned.get();
  }
  std::vector<OpId> outputs;
  for (const OpId id : wanted) {
    OpId output = places[id];
    if (const GraphOp& op = graph.ops[output]; op.kind == OpKind::Input) {
      GraphOp copy{{.kind = OpKind::Map, .dtype = op.dtype, .arity = 1, .shape = op.shape, .site = op.site}};
      copy.operands = {std::exchange(output, static_cast<OpId>(graph.ops.size()))};
      graph.ops.push_back(copy);
    }
    graph.ops[outputs.emplace_back(output)].output = true;
  }
  lay_out_parameters(graph);

  const Backend& backend = backend_for(executor_.device());
  std::unique_ptr<Executable> own;
  std::unique_ptr<Executable>& executable = kept != nullptr ? *kept : own;
  if (!executable || !executable->fit(graph.parameters))
    executable =
        std::make_unique<Executable>(optimize(graph, backend.target(), fuse), backend, graph.parameters);
  executable->run(executor_, frame, {});
  if (!frame.failures.empty()) throw Error(frame.failures.front().kind, frame.failures.front().problem);
  std::vector<Elements> values;
  for (const OpId id : outputs) values.push_back(stored_value(graph.ops[id], frame.slots[id], executor_));
  return values;
}

Elements stored_value(const GraphOp& op, const Frame::Slot& slot, Executor& executor) {
  Elements value(op.dtype, op.shape);
  executor.download(value.bytes, *slot.buffer, 0);
  if (slot.last_dim >= 0) value.move_back_from_last(slot.last_dim);
  return value;
}

}  // namespace tarry::inspect
