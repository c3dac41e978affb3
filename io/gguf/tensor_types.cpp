#include "io/gguf/tensor_types.h"

#include <algorithm>
#include <array>

#include "tarry/tarry.h"

namespace tarry::gguf {
namespace {

// Files that are named Q4_0 have a few tensors in these two formats. Each takes uint8 [blocks, bytes].

Tensor columns(const Tensor& blocks, int start, int count) { return slice(blocks, 1, start, start + count); }

Tensor half_at(const Tensor& blocks, int start) {
  const auto byte = [&](int place) { return astype(columns(blocks, place, 1), DType::UInt16); };
  return astype(bitcast(byte(start) | (byte(start + 1) << 8), DType::Float16), DType::Float32);
}

/// Each run of `run` bytes gives its lowest `bits` bits, then the next, and so on.
Tensor unpack(const Tensor& bytes, int run, int bits) {
  const Tensor shifts = reshape(arange(0, 8, bits, DType::UInt8, bytes.device()), {-1, 1});
  const Tensor runs = reshape(bytes, {bytes.shape(0), bytes.shape(1) / run, 1, run});
  return flatten((runs >> shifts) & ((1 << bits) - 1), 1);
}

Tensor decode_q4_1(const Tensor& blocks) {
  return half_at(blocks, 0) * unpack(columns(blocks, 4, 16), 16, 4) + half_at(blocks, 2);
}

Tensor decode_q6_k(const Tensor& blocks) {
  const Tensor quants =
      unpack(columns(blocks, 0, 128), 64, 4) | (unpack(columns(blocks, 128, 64), 32, 2) << 4);
  const Tensor scales = half_at(blocks, 208) * bitcast(columns(blocks, 192, 16), DType::Int8);
  return expand_dims(scales, -1) * reshape(bitcast(quants, DType::Int8) - 32, {blocks.shape(0), 16, 16});
}

/// Every type but the `BlockFormat`s, which have their own table.
constexpr TensorType kOtherTypes[] = {
    {0, "F32", 1, 4, DType::Float32},
    {1, "F16", 1, 2, DType::Float16},
    {3, "Q4_1", 32, 20, {}, {}, decode_q4_1},
    {6, "Q5_0", 32, 22},
    {7, "Q5_1", 32, 24},
    {10, "Q2_K", 256, 84},
    {11, "Q3_K", 256, 110},
    {12, "Q4_K", 256, 144},
    {13, "Q5_K", 256, 176},
    {14, "Q6_K", 256, 210, {}, {}, decode_q6_k},
    {15, "Q8_K", 256, 292},
    {16, "IQ2_XXS", 256, 66},
    {17, "IQ2_XS", 256, 74},
    {18, "IQ3_XXS", 256, 98},
    {19, "IQ1_S", 256, 50},
    {20, "IQ4_NL", 32, 18},
    {21, "IQ3_S", 256, 110},
    {22, "IQ2_S", 256, 82},
    {23, "IQ4_XS", 256, 136},
    {24, "I8", 1, 1, DType::Int8},
    {25, "I16", 1, 2, DType::Int16},
    {26, "I32", 1, 4, DType::Int32},
    {27, "I64", 1, 8, DType::Int64},
    {28, "F64", 1, 8, DType::Float64},
    {29, "IQ1_M", 256, 56},
    {30, "BF16", 1, 2, DType::BFloat16},
    {34, "TQ1_0", 256, 54},
    {35, "TQ2_0", 256, 66},
    {39, "MXFP4", 32, 17},
    {40, "NVFP4", 64, 36},
    {41, "Q1_0", 128, 18},
};

constexpr auto kTypes = [] {
  std::array<TensorType, std::size(detail::kBlockLayouts) + std::size(kOtherTypes)> types{};
  auto* next = types.data();
  for (const detail::BlockLayout& row : detail::kBlockLayouts)
    *next++ = {.id = row.gguf_type,
               .name = row.name,
               .block_values = row.values,
               .block_bytes = row.bytes,
               .format = row.format};
  std::ranges::copy(kOtherTypes, next);
  return types;
}();

}  // namespace

Tensor TensorType::expand(const Tensor& bytes) const {
  Shape shape = bytes.shape();
  shape[shape.rank() - 1] = shape.back() / block_bytes * block_values;
  return reshape(decode(reshape(bytes, {bytes.size() / block_bytes, block_bytes})), shape);
}

std::span<const TensorType> tensor_types() { return kTypes; }

std::string readable_quantized_types() {
  std::string names;
  for (const TensorType& type : kTypes) {
    if (type.format || type.decode != nullptr) names.append(names.empty() ? "" : ", ").append(type.name);
  }
  return names.replace(names.rfind(','), 1, " and");
}

}  // namespace tarry::gguf
