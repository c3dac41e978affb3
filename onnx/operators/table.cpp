#include <map>
#include <utility>

#include "onnx/operators/operator.h"

// clang-format off
#define TARRY_ONNX_FAMILIES(X) \
  X(activations) \
  X(attention) \
  X(block_quantized) \
  X(casts) \
  X(containers) \
  X(control_flow) \
  X(convolutions) \
  X(creation) \
  X(data_shaped) \
  X(deformable_convolution) \
  X(determinant) \
  X(elementwise) \
  X(fused_layers) \
  X(gguf_blocks) \
  X(group_query_attention) \
  X(indexing) \
  X(integer_convolutions) \
  X(integer_products) \
  X(linear_attention) \
  X(losses) \
  X(multi_head_attention) \
  X(ngrams) \
  X(norms) \
  X(packing) \
  X(pools) \
  X(products) \
  X(qlinear) \
  X(quantization) \
  X(random) \
  X(recurrent) \
  X(reductions) \
  X(regions) \
  X(resampling) \
  X(rotary) \
  X(shapes) \
  X(shaping) \
  X(signals) \
  X(slicing) \
  X(suppression)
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
