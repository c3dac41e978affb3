#include "onnx/interpreter/constants.h"

#include <algorithm>
#include <map>
#include <utility>

#include "onnx/interpreter/node_run.h"
#include "onnx/tuning.h"
#include "runtime/buffer_pool.h"

namespace tarry::onnx {
namespace {

/// Visits the instructions of subgraphs too, each after those that define what it reads.
void for_each_instruction(Block& block, const auto& visit) {
  for (Instruction& instruction : block.instructions) {
    visit(instruction);
    for (Block& subgraph : instruction.subgraphs) for_each_instruction(subgraph, visit);
  }
}

bool is_worth_storing(const Datum& output, const Instruction& instruction, const LinkedModel& model) {
  if (!output.is_tensor()) return false;
  std::int64_t given = kMostFoldedGrowth;
  for (const Slot slot : instruction.reads()) given += model.constants[slot].shape().elements();
  return instruction.op->name == "Constant" || output.shape().elements() <= given;
}

void fold(Instruction& instruction, LinkedModel& model) {
  const auto is_constant = [&](Slot slot) { return slot == kNoSlot || !model.constants[slot].is_absent(); };
  if (instruction.op->is_random || !instruction.subgraphs.empty() ||
      !std::ranges::all_of(instruction.inputs, is_constant))
    return;
  Data outputs;
  try {
    outputs = run_node(instruction, {}, {model});
  } catch (const Error&) {
    return;  // It may be in a branch that is never taken. If it runs, it throws then.
  }
  for (std::size_t place = 0; place < outputs.size(); ++place) {
    if (instruction.outputs[place] != kNoSlot && !is_worth_storing(outputs[place], instruction, model))
      return;
  }
  for (std::size_t place = 0; place < outputs.size(); ++place) {
    const Slot slot = std::exchange(instruction.outputs[place], kNoSlot);
    if (slot != kNoSlot) model.constants[slot] = std::move(outputs[place]);
  }
}

/// A constant that failed on an index fails whatever reads it, if anything does.
void unless_an_index_fails(const auto& work) {
  try {
    work();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Index) throw;
  }
}

/// How an instruction would like a constant input stored. Empty for as it is.
Shape order_wanted(const Instruction& instruction, std::size_t input, const Datum& constant) {
  if (std::cmp_not_equal(input, instruction.op->weight_input) || instruction.op->weight_order == nullptr ||
      !constant.recorded().defined())
    return {};
  try {
    return instruction.op->weight_order(instruction.description.attributes, constant.shape().rank());
  } catch (const Error&) {
    return {};  // A bad attribute. If the node runs, it throws then.
  }
}

}  // namespace

void fold_constants(LinkedModel& model) {
  for_each_instruction(model.main, [&](Instruction& instruction) { fold(instruction, model); });
}

void compute_constants(LinkedModel& model) {
  const auto store = [&](const Numbers& numbers) {
    return Datum::small_constant(numbers.bytes(), numbers.shape, numbers.dtype, model.device);
  };
  std::vector<Tensor> unknown;
  for (Datum& constant : model.constants) {
    if (const Numbers* const numbers = constant.numbers()) {
      constant = store(*numbers);
    } else if (constant.is_tensor()) {
      unknown.push_back(constant.recorded());
    }
  }
  unless_an_index_fails([&] { eval(unknown); });
  for (Datum& constant : model.constants) {
    if (constant.is_tensor() && constant.numbers() == nullptr &&
        constant.shape().elements() <= kMostKnownElements)
      unless_an_index_fails([&] { constant = store(Numbers::read(constant.recorded())); });
  }
}

void prepare_operators(LinkedModel& model) {
  std::map<Slot, int> readers;
  for (const Slot slot : model.main.outputs) ++readers[slot];
  for_each_instruction(model.main, [&](const Instruction& instruction) {
    for (const Slot slot : instruction.inputs) ++readers[slot];
    for (const Block& subgraph : instruction.subgraphs) {
      for (const Slot slot : subgraph.outputs) ++readers[slot];
    }
  });
  for_each_instruction(model.main, [&](Instruction& instruction) {
    if (instruction.op->prepare == nullptr) return;
    Prepared prepared = prepare_node(instruction, model);
    instruction.description.prepared = std::move(prepared.value);
    for (const int input : prepared.replaced) {
      if (input < std::ssize(instruction.inputs)) instruction.inputs[input] = kNoSlot;
    }
    if (!prepared.weight.defined()) return;
    // The old weight is freed at once if it can be, so that a model is never in memory twice.
    Slot& slot = instruction.inputs[instruction.op->weight_input];
    if (--readers[slot] == 0) model.constants[slot] = {};
    slot = static_cast<Slot>(model.constants.size());
    model.constants.emplace_back(std::move(prepared.weight));
  });
}

void store_weights_in_panels(LinkedModel& model, const FileUse& use) {
  std::map<Slot, Shape> orders;
  const auto note = [&](Slot slot, const Shape& order) {
    if (Shape& agreed = orders.try_emplace(slot, order).first->second; agreed != order) agreed = {};
  };
  for (const Slot slot : model.main.outputs) note(slot, {});
  for_each_instruction(model.main, [&](const Instruction& instruction) {
    for (std::size_t input = 0; input < instruction.inputs.size(); ++input) {
      if (const Slot slot = instruction.inputs[input]; slot != kNoSlot)
        note(slot, order_wanted(instruction, input, model.constants[slot]));
    }
    for (const Block& subgraph : instruction.subgraphs) {
      for (const Slot slot : subgraph.outputs) note(slot, {});
    }
  });
  bool has_freed = false;
  for (const auto& [slot, order] : orders) {
    if (order.rank() == 0 || !WeightPanels::suits(model.constants[slot].recorded(), order)) continue;
    Datum& weight = model.constants[slot];
    unless_an_index_fails(
        [&, &order = order] { weight = Datum(WeightPanels(weight.recorded(), order, use)); });
    has_freed = true;
  }
  // The last old weight of each size is left in the pool, where no activation may fit it.
  if (has_freed) host_pool().trim();
}

}  // namespace tarry::onnx
