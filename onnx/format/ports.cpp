#include "onnx/format/ports.h"

#include <utility>

#include "onnx/format/schema.h"

namespace tarry::onnx {
namespace {

Dimension read_dimension(Fields field) {
  Dimension dimension = std::string();
  while (field.next()) {
    switch (DimensionField{field.number()}) {
      case DimensionField::Size:
        // Some exporters write -1 for a size that may vary.
        if (field.integer() >= 0) dimension = field.integer();
        break;
      case DimensionField::Name: dimension = field.text(); break;
    }
  }
  return dimension;
}

void read_tensor_type(Fields field, Port& port, Lacks& lacks) {
  while (field.next()) {
    switch (TensorTypeField{field.number()}) {
      case TensorTypeField::ElementType:
        if (field.integer() != 0) port.dtype = dtype_or_lack(field.integer(), lacks);
        break;
      case TensorTypeField::Shape: {
        std::vector<Dimension> shape;
        for (Fields axis = field.message(); axis.next(ShapeField::Dimension);)
          shape.push_back(read_dimension(axis.message()));
        if (fits_rank_or_lack(shape.size(), lacks)) port.shape = std::move(shape);
        break;
      }
    }
  }
}

/// The deepest type that Tarry holds is an optional sequence of tensors, so that is as far as this recurses.
void read_type(Fields field, Port& port, Lacks& lacks) {
  const auto read_element_type = [&] {
    if (Fields container = field.message(); container.next(ContainerField::ElementType))
      read_type(container.message(), port, lacks);
  };
  while (field.next()) {
    switch (TypeField{field.number()}) {
      case TypeField::Tensor: read_tensor_type(field.message(), port, lacks); break;
      case TypeField::Sequence:
        if (std::exchange(port.is_sequence, true)) {
          lacks.insert("sequences of sequences");
        } else {
          read_element_type();
        }
        break;
      case TypeField::Optional:
        if (port.is_sequence || std::exchange(port.is_optional, true)) {
          lacks.insert("optionals inside sequences or optionals");
        } else {
          read_element_type();
        }
        break;
      case TypeField::Map: lacks.insert("maps"); break;
      case TypeField::Opaque: lacks.insert("opaque types"); break;
      case TypeField::SparseTensor: lacks.insert("sparse inputs or outputs"); break;
    }
  }
}

}  // namespace

Port read_port(Fields field, Lacks& lacks) {
  Port port;
  while (field.next()) {
    switch (ValueInfoField{field.number()}) {
      case ValueInfoField::Name: port.name = field.text(); break;
      case ValueInfoField::Type: read_type(field.message(), port, lacks); break;
    }
  }
  return port;
}

}  // namespace tarry::onnx
