#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "onnx/format/external_data.h"
#include "onnx/format/fields.h"
#include "onnx/format/lacks.h"

namespace tarry::onnx {

/// A `TensorProto`, whose elements are not yet read. Once it is made, the file is known to have room for
/// them, so memory can be taken for them.
class StoredTensor {
 public:
  /// It may be read until `external` is next used.
  StoredTensor(const Fields& message, Source& source, ExternalData& external, Lacks& lacks);

  const std::string& name() const { return name_; }
  /// False if Tarry lacks its type or rank. It then has nothing but a name.
  bool is_held() const { return is_held_; }
  const Shape& shape() const { return shape_; }
  DType dtype() const { return dtype_; }
  std::int64_t bytes() const { return shape_.elements() * size_of(dtype_); }

  /// Writes its elements as Tarry holds them, but that a true bool may be any byte but 0.
  void read_into(std::span<std::byte> elements) const;
  /// It must not be used before its source is finished.
  Tensor tensor() const;

 private:
  std::int64_t stored_bytes() const;
  void read_stored(std::span<std::byte> to) const;
  void read_typed_field(std::span<std::byte> to) const;

  Fields message_;
  Source* source_;
  std::string name_;
  bool is_held_ = false;
  Shape shape_;
  DType dtype_ = DType::Float32;
  int bits_ = 0;                             ///< Of each element in the file.
  std::optional<std::uint64_t> raw_offset_;  ///< Without it, the elements are in the field for their type.
};

/// The shape of the tensor `name`, unless Tarry lacks its rank. Fails if no tensor can have it.
std::optional<Shape> checked_shape(const FileUse& file, const std::string& name,
                                   const std::vector<std::int64_t>& dims, DType dtype, Lacks& lacks);

}  // namespace tarry::onnx
