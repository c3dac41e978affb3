#include "onnx/interpreter/support.h"

#include <algorithm>
#include <array>

#include "io/file.h"
#include "onnx/format/element_types.h"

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

void note_lacking_types(const NodeMessage& node, std::set<std::string>& lacks) {
  for (const auto& [name, value] : node.attributes) {
    const auto* const type = std::get_if<std::int64_t>(&value);
    if (node.op_type == "Cast" && name == "to" && type != nullptr && !dtype_for(*type))
      lacks.insert("Cast to " + element_type_name(*type));
    if (node.op_type == "Constant" && name.starts_with("value_string")) lacks.insert("Constant of strings");
  }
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
  note_lacking_types(node, lacks);
  return found;
}

}  // namespace tarry::onnx
