#include "onnx/interpreter/support.h"

#include <algorithm>
#include <array>

#include "io/file.h"

namespace tarry::onnx {
namespace {

constexpr std::int64_t kOldestOpset = 7;
constexpr std::int64_t kNewestOpset = 29;

/// These meant something else before the oldest opset. The others only lost an attribute that had no effect.
constexpr auto kChangedBeforeOldestOpset =
    std::to_array<std::string_view>({"Add",          "And",     "AveragePool", "BatchNormalization",
                                     "Cast",         "Clip",    "Concat",      "Div",
                                     "Dropout",      "Equal",   "GRU",         "Gemm",
                                     "GlobalLpPool", "Greater", "LSTM",        "Less",
                                     "LpPool",       "Mul",     "Or",          "PRelu",
                                     "Pad",          "Pow",     "RNN",         "Reshape",
                                     "Selu",         "Split",   "Sub",         "Tile",
                                     "Upsample",     "Xor"});

std::vector<bool> present(const std::vector<Slot>& slots) {
  std::vector<bool> flags;
  for (const Slot slot : slots) flags.push_back(slot != kNoSlot);
  return flags;
}

}  // namespace

const Operator* operator_for(const NodeMessage& node, std::int64_t opset, std::set<std::string>& lacks) {
  const Operator* const found = find_operator(node.domain, node.op_type);
  if (found == nullptr)
    lacks.insert(quote(node.domain.empty() ? node.op_type : node.domain + "." + node.op_type));
  if (found == nullptr || !node.domain.empty()) return found;
  if (opset > kNewestOpset) lacks.insert(fmt::format("opset {} (it has up to {})", opset, kNewestOpset));
  if (opset < kOldestOpset && std::ranges::count(kChangedBeforeOldestOpset, node.op_type) != 0)
    lacks.insert(fmt::format("{} before opset {}", node.op_type, kOldestOpset));
  return found;
}

void note_lacking_options(const Instruction& instruction, std::set<std::string>& lacks) {
  if (instruction.op == nullptr || instruction.op->lacks == nullptr) return;
  const Call::Suspension node_has_its_own_name;
  const Call call(instruction.site, instruction.site.op);
  const std::string option = instruction.op->lacks(
      {instruction.description.attributes, present(instruction.inputs), present(instruction.outputs)});
  if (!option.empty()) lacks.insert(fmt::format("{} with {}", instruction.op->name, option));
}

}  // namespace tarry::onnx
