#pragma once

#include <optional>
#include <span>
#include <string>

#include "tarry/quantized.h"

namespace tarry::gguf {

inline constexpr int kMostDimensions = 4;

/// One of ggml's types. With none of the last three, Tarry knows only its size.
struct TensorType {
  std::uint32_t id;
  std::string_view name;
  int block_values;
  int block_bytes;
  std::optional<DType> dtype{};         ///< If it loads as it is.
  std::optional<BlockFormat> format{};  ///< If it loads as a `QuantizedTensor`.
  /// If it is expanded: from uint8 `[blocks, block_bytes]` to float32.
  Tensor (*decode)(const Tensor& blocks) = nullptr;

  /// The float32 values of uint8 `[..., blocks * block_bytes]`, still pending. Needs `decode`.
  Tensor expand(const Tensor& bytes) const;
};

std::span<const TensorType> tensor_types();

/// As in "Q8_0, Q4_0 and Q6_K".
std::string readable_quantized_types();

/// The type whose `field` is `value`, or null.
const TensorType* type_with(auto TensorType::* field, auto value) {
  for (const TensorType& type : tensor_types()) {
    if (type.*field == value) return &type;
  }
  return nullptr;
}

}  // namespace tarry::gguf
