#include <map>
#include <utility>

#include "onnx/operators/operator.h"

// clang-format off
#define TARRY_ONNX_FAMILIES(X) \
  X(activations) \
  X(casts) \
  X(creation) \
  X(data_shaped) \
  X(elementwise) \
  X(indexing) \
  X(products) \
  X(random) \
  X(reductions) \
  X(shaping) \
  X(slicing) \
  X(gguf_blocks) \
  X(packing) \
  X(convolutions) \
  X(deformable_convolution) \
  X(integer_convolutions) \
  X(ngrams) \
  X(norms) \
  X(pools) \
  X(quantization) \
  X(attention) \
  X(block_quantized) \
  X(fused_layers) \
  X(group_query_attention) \
  X(integer_products) \
  X(multi_head_attention) \
  X(qlinear) \
  X(rotary) \
  X(determinant) \
  X(losses) \
  X(regions) \
  X(resampling) \
  X(containers) \
  X(control_flow) \
  X(linear_attention) \
  X(recurrent) \
  X(signals) \
  X(suppression) \
  X(shapes)

// clang-format on

namespace tarry::onnx {

#define TARRY_DECLARE(family) std::span<const Operator> family##_operators();
TARRY_ONNX_FAMILIES(TARRY_DECLARE)
#undef TARRY_DECLARE

const Operator* find_operator(std::string_view domain, std::string_view name) {
  using Table = std::map<std::pair<std::string_view, std::string_view>, const Operator*>;
  static const Table table = [] {
    Table all;
#define TARRY_ADD(family) \
  for (const Operator& row : family##_operators()) all[{row.domain, row.name}] = &row;
    TARRY_ONNX_FAMILIES(TARRY_ADD)
#undef TARRY_ADD
    return all;
  }();
  const auto found = table.find({domain, name});
  return found != table.end() ? found->second : nullptr;
}

}  // namespace tarry::onnx
