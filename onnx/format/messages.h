#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "onnx/datum.h"
#include "tarry/onnx.h"

// What a file says, as plain data. The names follow onnx.proto. The default domain is always "", even where
// the file spells it "ai.onnx".

namespace tarry::onnx {

struct GraphMessage;

/// Inside a function, an attribute that takes the value of one of the caller's.
struct AttributeReference {
  std::string name;
};

/// Tensors, dense or sparse, are a `Datum`. A kind that no operator here reads, such as a type, is
/// `std::monostate`.
using AttributeValue =
    std::variant<std::monostate, std::int64_t, float, std::string, Datum, std::shared_ptr<const GraphMessage>,
                 std::vector<std::int64_t>, std::vector<float>, std::vector<std::string>, AttributeReference>;

struct AttributeMessage {
  std::string name;
  AttributeValue value;
};

struct NodeMessage {
  std::string name;
  std::string domain;
  std::string op_type;
  std::string overload;
  std::vector<std::string> inputs;  ///< One that is left out has an empty name. So has such an output.
  std::vector<std::string> outputs;
  std::vector<AttributeMessage> attributes;
};

struct GraphMessage {
  std::vector<NodeMessage> nodes;
  std::vector<std::pair<std::string, Datum>> initializers;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

/// The version of each domain.
using Opsets = std::map<std::string, std::int64_t>;

struct FunctionMessage {
  std::string domain;
  std::string name;
  std::string overload;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<AttributeMessage> defaults;
  std::vector<NodeMessage> nodes;
  Opsets opsets;
};

struct ModelMessage {
  std::int64_t ir_version = 0;
  Opsets opsets;
  GraphMessage graph;
  std::vector<FunctionMessage> functions;
  std::map<std::string, std::string> metadata;
  /// What it uses and Tarry cannot hold, as in "tensors of strings". Such a tensor is an absent `Datum`.
  std::set<std::string> lacks;
};

}  // namespace tarry::onnx
