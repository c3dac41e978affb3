#pragma once

#include <cstdint>

// The numbers that onnx.proto gives to the fields that are read. Other fields are skipped.

namespace tarry::onnx {

// NOLINTBEGIN(performance-enum-size): a field of any number is converted to these.
enum class ModelField : std::uint32_t { IrVersion = 1, Graph = 7, Opset = 8, Metadata = 14, Function = 25 };
enum class OpsetField : std::uint32_t { Domain = 1, Version = 2 };
enum class EntryField : std::uint32_t { Key = 1, Value = 2 };

enum class GraphField : std::uint32_t {
  Node = 1,
  Initializer = 5,
  Input = 11,
  Output = 12,
  SparseInitializer = 15,
};

enum class FunctionField : std::uint32_t {
  Name = 1,
  Input = 4,
  Output = 5,
  Node = 7,
  Opset = 9,
  Domain = 10,
  Default = 11,
  Overload = 13,
};

enum class NodeField : std::uint32_t {
  Input = 1,
  Output = 2,
  Name = 3,
  OpType = 4,
  Attribute = 5,
  Domain = 7,
  Overload = 8,
};

enum class AttributeField : std::uint32_t {
  Name = 1,
  Float = 2,
  Int = 3,
  String = 4,
  Tensor = 5,
  Graph = 6,
  Floats = 7,
  Ints = 8,
  Strings = 9,
  Type = 20,
  Reference = 21,
  SparseTensor = 22,
};

enum class TensorField : std::uint32_t {
  Dims = 1,
  DataType = 2,
  Segment = 3,
  FloatData = 4,
  Int32Data = 5,
  Int64Data = 7,
  Name = 8,
  RawData = 9,
  DoubleData = 10,
  UInt64Data = 11,
  ExternalData = 13,
  DataLocation = 14,
};
enum class SparseTensorField : std::uint32_t { Values = 1, Indices = 2, Dims = 3 };

enum class ValueInfoField : std::uint32_t { Name = 1, Type = 2 };
enum class TypeField : std::uint32_t {
  Tensor = 1,
  Sequence = 4,
  Map = 5,
  Opaque = 7,
  SparseTensor = 8,
  Optional = 9,
};
enum class TensorTypeField : std::uint32_t { ElementType = 1, Shape = 2 };
/// Of a sequence's type, and of an optional's.
enum class ContainerField : std::uint32_t { ElementType = 1 };
enum class ShapeField : std::uint32_t { Dimension = 1 };
enum class DimensionField : std::uint32_t { Size = 1, Name = 2 };

/// The values of `AttributeField::Type`.
enum class AttributeType : std::int64_t {
  Undefined = 0,
  Float = 1,
  Int = 2,
  String = 3,
  Tensor = 4,
  Graph = 5,
  Floats = 6,
  Ints = 7,
  Strings = 8,
  SparseTensor = 11,
};
// NOLINTEND(performance-enum-size)

}  // namespace tarry::onnx
