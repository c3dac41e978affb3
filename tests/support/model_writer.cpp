#include "tests/support/model_writer.h"

#include <span>

#include <protozero/pbf_writer.hpp>

#include "onnx/format/element_types.h"
#include "tarry/creation.h"

namespace tarry::testing {
namespace {

using protozero::pbf_writer;

// The numbers of onnx.proto's fields, by message.
// clang-format off
namespace model { enum : std::uint8_t { kIrVersion = 1, kGraph = 7, kOpsetImport = 8 }; }
namespace opset { enum : std::uint8_t { kVersion = 2 }; }
namespace graph { enum : std::uint8_t { kNode = 1, kInitializer = 5, kInput = 11, kOutput = 12 }; }
namespace node { enum : std::uint8_t { kInput = 1, kOutput = 2, kName = 3, kOpType = 4, kAttribute = 5 }; }
namespace attribute { enum : std::uint8_t { kName = 1, kInt = 3, kInts = 8, kType = 20 }; }
namespace tensor { enum : std::uint8_t { kDims = 1, kDataType = 2, kName = 8, kRawData = 9 }; }
namespace value_info { enum : std::uint8_t { kName = 1, kType = 2 }; }
namespace type { enum : std::uint8_t { kTensorType = 1 }; }
namespace tensor_type { enum : std::uint8_t { kElementType = 1, kShape = 2 }; }
namespace shape { enum : std::uint8_t { kDim = 1 }; }
namespace dim { enum : std::uint8_t { kValue = 1, kParam = 2 }; }
// clang-format on

constexpr int kIntAttribute = 2;
constexpr int kIntsAttribute = 7;

int element_type(DType dtype) {
  int number = 1;
  while (onnx::dtype_for(number) != dtype) ++number;
  return number;
}

void write_dimension(pbf_writer& sizes, const onnx::Dimension& dimension) {
  pbf_writer message(sizes, shape::kDim);
  if (const auto* const name = std::get_if<std::string>(&dimension)) {
    message.add_string(dim::kParam, *name);
  } else {
    message.add_int64(dim::kValue, std::get<std::int64_t>(dimension));
  }
}

void write_attribute(pbf_writer& owner, const std::string& name, const ModelWriter::Attribute& value) {
  pbf_writer message(owner, node::kAttribute);
  message.add_string(attribute::kName, name);
  if (const auto* const list = std::get_if<std::vector<std::int64_t>>(&value)) {
    message.add_enum(attribute::kType, kIntsAttribute);
    message.add_packed_int64(attribute::kInts, list->begin(), list->end());
  } else {
    message.add_enum(attribute::kType, kIntAttribute);
    message.add_int64(attribute::kInt, std::get<std::int64_t>(value));
  }
}

}  // namespace

ModelWriter& ModelWriter::input(const std::string& name, const std::vector<onnx::Dimension>& shape,
                                DType dtype) {
  pbf_writer fields(graph_);
  pbf_writer port(fields, graph::kInput);
  port.add_string(value_info::kName, name);
  pbf_writer any_type(port, value_info::kType);
  pbf_writer type_of_tensor(any_type, type::kTensorType);
  type_of_tensor.add_int32(tensor_type::kElementType, element_type(dtype));
  pbf_writer sizes(type_of_tensor, tensor_type::kShape);
  for (const onnx::Dimension& dimension : shape) write_dimension(sizes, dimension);
  return *this;
}

ModelWriter& ModelWriter::constant(const std::string& name, const Tensor& value) {
  std::string bytes(value.size() * size_of(value.dtype()), '\0');
  value.read_into(std::as_writable_bytes(std::span(bytes)), value.dtype());
  pbf_writer fields(graph_);
  pbf_writer message(fields, graph::kInitializer);
  message.add_string(tensor::kName, name);
  message.add_packed_int64(tensor::kDims, value.shape().begin(), value.shape().end());
  message.add_int32(tensor::kDataType, element_type(value.dtype()));
  message.add_bytes(tensor::kRawData, bytes);
  return *this;
}

ModelWriter& ModelWriter::integers(const std::string& name, const std::vector<std::int64_t>& values) {
  return constant(name, from_vector<std::int64_t>(values, {std::ssize(values)}));
}

ModelWriter& ModelWriter::node(const std::string& op, const std::vector<std::string>& inputs,
                               const std::string& output,
                               const std::map<std::string, Attribute>& attributes) {
  pbf_writer fields(graph_);
  pbf_writer message(fields, graph::kNode);
  for (const std::string& name : inputs) message.add_string(node::kInput, name);
  message.add_string(node::kOutput, output);
  message.add_string(node::kName, "make_" + output);
  message.add_string(node::kOpType, op);
  for (const auto& [name, value] : attributes) write_attribute(message, name, value);
  return *this;
}

ModelWriter& ModelWriter::output(const std::string& name) {
  pbf_writer fields(graph_);
  pbf_writer(fields, graph::kOutput).add_string(value_info::kName, name);
  return *this;
}

std::string ModelWriter::contents() const {
  std::string file;
  pbf_writer fields(file);
  fields.add_int64(model::kIrVersion, 10);
  pbf_writer(fields, model::kOpsetImport).add_int64(opset::kVersion, 21);
  fields.add_message(model::kGraph, graph_);
  return file;
}

onnx::Model ModelWriter::load() const {
  const std::string file = contents();
  return onnx::load(std::as_bytes(std::span(file)));
}

}  // namespace tarry::testing
