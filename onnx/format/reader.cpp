#include "onnx/format/reader.h"

#include <algorithm>
#include <optional>
#include <string_view>

#include "onnx/format/constants.h"
#include "onnx/format/limits.h"
#include "onnx/format/ports.h"
#include "onnx/format/schema.h"

namespace tarry::onnx {
namespace {

std::string read_domain(const Fields& field) {
  std::string domain = field.text();
  return domain == "ai.onnx" ? "" : domain;
}

void read_opset(Fields field, Opsets& opsets) {
  std::string domain;
  std::int64_t version = 0;
  while (field.next()) {
    switch (OpsetField{field.number()}) {
      case OpsetField::Domain: domain = read_domain(field); break;
      case OpsetField::Version: version = field.integer(); break;
    }
  }
  // The standard binds a node to the highest version that is imported.
  opsets[domain] = std::max(opsets[domain], version);
}

/// The kind of value that a field of an attribute holds, if any.
AttributeType type_held_by(AttributeField field) {
  switch (field) {
    case AttributeField::Float: return AttributeType::Float;
    case AttributeField::Int: return AttributeType::Int;
    case AttributeField::String: return AttributeType::String;
    case AttributeField::Tensor: return AttributeType::Tensor;
    case AttributeField::Graph: return AttributeType::Graph;
    case AttributeField::Floats: return AttributeType::Floats;
    case AttributeField::Ints: return AttributeType::Ints;
    case AttributeField::Strings: return AttributeType::Strings;
    case AttributeField::SparseTensor: return AttributeType::SparseTensor;
    default: return AttributeType::Undefined;
  }
}

class ModelReader {
 public:
  ModelReader(Source& source, const InputFile* file)
      : source_(source), external_(source, file), constants_(source, external_, model_.lacks) {}

  ModelMessage read() &&;

 private:
  void read_graph(Fields field, GraphMessage& graph, int depth);
  FunctionMessage read_function(Fields field);
  NodeMessage read_node(Fields field, int depth);
  AttributeMessage read_attribute(const Fields& message, int depth);
  AttributeValue read_value(Fields field, const std::string& name, AttributeType type, int depth);

  ModelMessage model_;
  Source& source_;
  ExternalData external_;
  ConstantReader constants_;
};

/// A number, a text or a list that is left out is zero or empty, as writers of proto3 intend.
AttributeValue ModelReader::read_value(Fields field, const std::string& name, AttributeType type, int depth) {
  const auto list_in = [&]<class List>(AttributeField wanted, List list) {
    while (field.next(wanted)) {
      if constexpr (std::is_same_v<List, std::vector<std::string>>) {
        list.push_back(field.text());
      } else {
        field.append_to(list);
      }
    }
    return list;
  };
  const auto message_in = [&](AttributeField wanted) {
    if (!field.next(wanted)) source_.fail("attribute {} has no value", quote(name));
    return field.message();
  };
  switch (type) {
    case AttributeType::Float: return field.next(AttributeField::Float) ? field.real() : 0.0F;
    case AttributeType::Int: return field.next(AttributeField::Int) ? field.integer() : 0;
    case AttributeType::String: return field.next(AttributeField::String) ? field.text() : std::string();
    case AttributeType::Floats: return list_in(AttributeField::Floats, std::vector<float>());
    case AttributeType::Ints: return list_in(AttributeField::Ints, std::vector<std::int64_t>());
    case AttributeType::Strings: return list_in(AttributeField::Strings, std::vector<std::string>());
    case AttributeType::Tensor: return constants_.dense(message_in(AttributeField::Tensor)).second;
    case AttributeType::SparseTensor:
      return constants_.sparse(message_in(AttributeField::SparseTensor)).second;
    case AttributeType::Graph: {
      if (depth == kDeepestSubgraph)
        source_.fail("its subgraphs are nested more than {} deep, which is the limit", kDeepestSubgraph);
      auto graph = std::make_shared<GraphMessage>();
      read_graph(message_in(AttributeField::Graph), *graph, depth + 1);
      return std::shared_ptr<const GraphMessage>(std::move(graph));
    }
    default: return {};
  }
}

AttributeMessage ModelReader::read_attribute(const Fields& message, int depth) {
  std::string name;
  std::string reference;
  AttributeType type = AttributeType::Undefined;
  for (Fields field = message; field.next();) {
    switch (const AttributeField number{field.number()}) {
      case AttributeField::Name: name = field.text(); break;
      case AttributeField::Reference: reference = field.text(); break;
      case AttributeField::Type:
        if (field.integer() != 0) type = AttributeType{field.integer()};
        break;
      default:  // The oldest files give no type.
        if (type == AttributeType::Undefined) type = type_held_by(number);
    }
  }
  if (!reference.empty()) return {name, AttributeReference{reference}};
  return {name, read_value(message, name, type, depth)};
}

NodeMessage ModelReader::read_node(Fields field, int depth) {
  NodeMessage node;
  while (field.next()) {
    switch (NodeField{field.number()}) {
      case NodeField::Input: node.inputs.push_back(field.text()); break;
      case NodeField::Output: node.outputs.push_back(field.text()); break;
      case NodeField::Name: node.name = field.text(); break;
      case NodeField::OpType: node.op_type = field.text(); break;
      case NodeField::Attribute: node.attributes.push_back(read_attribute(field.message(), depth)); break;
      case NodeField::Domain: node.domain = read_domain(field); break;
      case NodeField::Overload: node.overload = field.text(); break;
    }
  }
  if (node.op_type.empty()) source_.fail("node {} has no operator", quote(node.name));
  return node;
}

void ModelReader::read_graph(Fields field, GraphMessage& graph, int depth) {
  while (field.next()) {
    switch (GraphField{field.number()}) {
      case GraphField::Node: graph.nodes.push_back(read_node(field.message(), depth)); break;
      case GraphField::Initializer: graph.initializers.push_back(constants_.dense(field.message())); break;
      case GraphField::SparseInitializer:
        graph.initializers.push_back(constants_.sparse(field.message()));
        break;
      case GraphField::Input: graph.inputs.push_back(read_port(field.message(), model_.lacks)); break;
      case GraphField::Output: graph.outputs.push_back(read_port(field.message(), model_.lacks)); break;
    }
  }
}

FunctionMessage ModelReader::read_function(Fields field) {
  FunctionMessage function;
  while (field.next()) {
    switch (FunctionField{field.number()}) {
      case FunctionField::Name: function.name = field.text(); break;
      case FunctionField::Domain: function.domain = read_domain(field); break;
      case FunctionField::Overload: function.overload = field.text(); break;
      case FunctionField::Input: function.inputs.push_back(field.text()); break;
      case FunctionField::Output: function.outputs.push_back(field.text()); break;
      case FunctionField::Default: function.defaults.push_back(read_attribute(field.message(), 0)); break;
      case FunctionField::Node: function.nodes.push_back(read_node(field.message(), 0)); break;
      case FunctionField::Opset: read_opset(field.message(), function.opsets); break;
    }
  }
  return function;
}

ModelMessage ModelReader::read() && {
  std::int64_t entries = 0;
  bool has_graph = false;
  for (Fields field(source_, entries); field.next();) {
    switch (ModelField{field.number()}) {
      case ModelField::IrVersion: model_.ir_version = field.integer(); break;
      case ModelField::Opset: read_opset(field.message(), model_.opsets); break;
      case ModelField::Metadata: model_.metadata.insert(field.key_and_value()); break;
      case ModelField::Function: model_.functions.push_back(read_function(field.message())); break;
      case ModelField::Graph:
        read_graph(field.message(), model_.graph, 0);
        has_graph = true;
        break;
    }
  }
  if (!has_graph) throw Malformed("it has no graph");
  if (model_.opsets.empty()) throw Malformed("it imports no opset");
  source_.finish();
  external_.finish();
  return std::move(model_);
}

/// What a file that is no model may be instead, going by its first bytes.
std::optional<std::string> other_format(std::string_view start) {
  using namespace std::string_view_literals;
  const auto has_at = [&](std::size_t offset, std::string_view mark) {
    return start.substr(std::min(offset, start.size())).starts_with(mark);
  };
  const auto is_text = [](unsigned char each) {
    return each >= ' ' || each == '\n' || each == '\r' || each == '\t';
  };
  if (has_at(0, "version https://git-lfs")) return "a Git LFS pointer; run `git lfs pull`";
  if (has_at(4, "\0\0\0\0{"sv)) return "a safetensors file, which has weights and no graph";
  if (has_at(0, "GGUF")) return "a GGUF file, which has weights and no graph";
  if (has_at(0, "\x93NUMPY")) return "a NumPy file";
  if (has_at(0, "PK\3\4")) return "a zip archive, such as a PyTorch checkpoint or a .npz file";
  if (has_at(4, "ORTM")) return "in ONNX Runtime's own format";
  if (std::ranges::all_of(start, is_text)) return "text that starts with " + quote(start);
  return std::nullopt;
}

ModelMessage read_source(Source& source, const InputFile* file) {
  if (source.size() == 0) source.fail("the file is empty");
  try {
    return ModelReader(source, file).read();
  } catch (const Malformed& problem) {
    constexpr std::uint64_t kTellingBytes = 40;
    if (const auto other = other_format(source.view({0, std::min(source.size(), kTellingBytes)})))
      source.fail("this is not an ONNX model: it is {}", *other);
    source.fail("the file is damaged, or is not an ONNX model: {}", problem.what());
  }
}

}  // namespace

ModelMessage read_model(const InputFile& file) {
  Source source(file);
  return read_source(source, &file);
}

ModelMessage read_model(Bytes bytes, const FileUse& use, const LoadOptions& options) {
  Source source(bytes, use, options.device);
  return read_source(source, nullptr);
}

}  // namespace tarry::onnx
