#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <utility>

#include "onnx/datum.h"
#include "onnx/format/external_data.h"
#include "onnx/format/fields.h"
#include "onnx/format/lacks.h"

namespace tarry::onnx {

/// Reads the tensors of a model, in its initializers and its attributes.
class ConstantReader {
 public:
  using Named = std::pair<std::string, Datum>;

  ConstantReader(Source& source, ExternalData& external, Lacks& lacks)
      : source_(source), external_(external), lacks_(lacks) {}

  /// A `TensorProto`.
  Named dense(const Fields& message);
  /// A `SparseTensorProto`, made dense.
  Named sparse(Fields field);

 private:
  Datum filled(const Shape& shape, DType dtype, const std::function<void(std::span<std::byte>)>& fill) const;

  Source& source_;
  ExternalData& external_;
  Lacks& lacks_;
  std::int64_t sparse_excess_ = 0;  ///< Bytes by which sparse tensors have grown past `kSparseGrowth`.
};

}  // namespace tarry::onnx
