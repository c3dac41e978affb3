#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include <fmt/format.h>

#include "onnx/format/element_types.h"
#include "tarry/shape.h"

namespace tarry::onnx {

/// See `ModelMessage::lacks`.
using Lacks = std::set<std::string>;

inline std::optional<DType> dtype_or_lack(std::int64_t element_type, Lacks& lacks) {
  const std::optional<DType> dtype = dtype_for(element_type);
  if (!dtype) lacks.insert("tensors of type " + element_type_name(element_type));
  return dtype;
}

inline bool fits_rank_or_lack(std::size_t rank, Lacks& lacks) {
  if (rank > kMaxRank) lacks.insert(fmt::format("tensors of more than {} axes", kMaxRank));
  return rank <= kMaxRank;
}

}  // namespace tarry::onnx
