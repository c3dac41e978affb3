// The layers of language models whose state has a fixed size: linear attention, and the short convolution
// that comes before it.

#include <cmath>

#include "onnx/operators/operator.h"
#include "ops/composing.h"
#include "ops/recurrence.h"
#include "tarry/nn.h"

namespace tarry::onnx {
namespace {

enum Input : std::uint8_t { kQuery, kKey, kValue, kPastState, kDecay, kBeta };

/// How the heads pair up. Each state head has one key, and is read by a group of queries.
struct Heads {
  explicit Heads(const Attributes& attributes)
      : queries(attributes.integer("q_num_heads")),
        keys(attributes.integer("kv_num_heads")),
        states(attributes.integer("v_num_heads", 0)) {
    if (queries < 1 || keys < 1 || queries % keys != 0)
      reject(ErrorKind::Value, "its {} query heads must be a multiple of its {} key heads", queries, keys);
    if (states < 0 || (states > 0 && (queries != keys || states % keys != 0))) {
      reject(ErrorKind::Value,
             "its {} value heads must be a multiple of its {} key heads, and those as many as its {} query "
             "heads",
             states, keys, queries);
    }
    if (states == 0) states = keys;
  }

  std::int64_t queries;
  std::int64_t keys;
  std::int64_t states;
};

/// An input of `[batch, tokens, heads * width]`, as `[tokens, batch, heads, width]` in the working dtype.
Tensor by_head(const Invocation& node, int input, std::int64_t heads) {
  const Tensor x = node.tensor(input);
  const Shape& query = node.datum(kQuery).shape();
  if (x.ndim() != 3 || x.shape(0) != query[0] || x.shape(1) != query[1] || x.shape(2) % heads != 0) {
    reject(ErrorKind::Value, "its input {} has shape {}, and must be [{}, {}, a multiple of {}]", input,
           x.shape(), query[0], query[1], heads);
  }
  return swap_axes(split_dim(astype(x, working(node.datum(kQuery).dtype())), 2, heads, x.shape(2) / heads), 0,
                   1);
}

/// One token. The states are the output, `[..., group, values]`, and the memory, `[..., keys, values]`. The
/// rows are the queries, the key, the value, and then the decay and beta if the rule has them.
struct UpdateRule {
  std::vector<Tensor> operator()(const StepOperands& operands) const {
    const List<Tensor> rows = operands.rows;
    const Tensor key = expand_dims(rows[1], -1);
    Tensor memory = operands.states[1];
    if (decays) memory = memory * exp(expand_dims(rows[3], -1));
    Tensor written = rows[2];
    if (corrects) written = rows.back() * (written - sum(key * memory, -2));
    memory = memory + key * expand_dims(written, -2);
    return {sum(expand_dims(rows[0], -1) * expand_dims(memory, -3), -2) * scale, memory};
  }

  bool decays;
  bool corrects;
  double scale;
};

Outputs linear_attention(Invocation& node) {
  const Heads heads(node.attributes);
  const int rule = node.attributes.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const bool decays = rule == 0 || rule == 1;
  const bool corrects = rule == 0 || rule == 2;
  if (node.has(kDecay) != decays || node.has(kBeta) != corrects) {
    reject(ErrorKind::Value, "its update rule takes {} decay and {} beta", decays ? "a" : "no",
           corrects ? "a" : "no");
  }
  require_rank(node.tensor(kQuery), 3, "the query");
  const DType dtype = node.datum(kQuery).dtype();
  require_float(dtype);
  if (node.datum(kQuery).shape()[1] > 1) node.leave_capture();

  const Tensor query = by_head(node, kQuery, heads.queries);
  const Tensor key = by_head(node, kKey, heads.keys);
  const Tensor value = by_head(node, kValue, heads.states);
  const std::int64_t batch = query.shape(1);
  const std::int64_t width = query.shape(3);
  if (key.shape(3) != width) reject(ErrorKind::Value, "its heads of queries and of keys differ in width");
  require_at_least(std::min(width, value.shape(3)), 1, "the width of a head");
  const std::int64_t group = heads.queries / heads.keys;
  const std::int64_t copies = heads.states / heads.keys;
  std::vector<Tensor> sequences{repeat(split_dim(query, 2, heads.keys, group), copies, 2),
                                repeat(key, copies, 2), value};
  if (decays) {
    const Tensor& decay = sequences.emplace_back(by_head(node, kDecay, heads.states));
    if (decay.shape(3) != 1 && decay.shape(3) != width)
      reject(ErrorKind::Value, "its decay must have 1 or {} numbers for each head, not {}", width,
             decay.shape(3));
  }
  if (corrects) {
    const Tensor& beta = sequences.emplace_back(swap_axes(by_head(node, kBeta, 1), 2, 3));
    if (beta.shape(2) != 1 && beta.shape(2) != heads.states)
      reject(ErrorKind::Value, "its beta must have 1 or {} heads, not {}", heads.states, beta.shape(2));
  }

  const Shape state_shape{batch, heads.states, width, value.shape(3)};
  const Tensor past =
      node.has(kPastState) ? node.tensor(kPastState) : zeros(state_shape, dtype, node.device());
  if (past.shape() != state_shape)
    reject(ErrorKind::Value, "its past state must have shape {}, not {}", state_shape, past.shape());
  const double scale = node.attributes.real("scale", 0);
  const auto [histories, states] = recur(
      {.step = UpdateRule{decays, corrects, scale != 0 ? scale : 1 / std::sqrt(static_cast<double>(width))},
       .states = {zeros({batch, heads.states, group, value.shape(3)}, query.dtype(), node.device()),
                  astype(past, query.dtype())},
       .sequences = std::move(sequences),
       .histories = node.wants(2) ? 2 : 1});
  return {astype(flatten(swap_axes(histories[0], 0, 1), 2), dtype), astype(states[1], past.dtype()),
          node.wants(2) ? astype(swap_axes(histories[1], 0, 1), past.dtype()) : Tensor()};
}

Outputs causal_conv_with_state(Invocation& node) {
  const Tensor x = node.tensor(0);
  const Tensor weight = node.tensor(1);
  require_rank(x, 3, "the input");
  require_float(x.dtype());
  const std::int64_t channels = x.shape(1);
  const std::int64_t length = x.shape(2);
  if (weight.ndim() != 3 || weight.shape(0) != channels || weight.shape(1) != 1 || weight.shape(2) < 1)
    reject(ErrorKind::Value, "its weight has shape {}, and must be [{}, 1, taps]", weight.shape(), channels);
  const std::int64_t dilation = node.attributes.integer("dilation", 1);
  require_at_least(dilation, 1, "the dilation");
  const bool has_silu = node.attributes.choice("activation", {"none", "silu", "swish"}) != 0;

  const std::int64_t kept = multiply_sizes(weight.shape(2) - 1, dilation);
  const Shape state_shape{x.shape(0), channels, kept};
  const Tensor past = node.has(3) ? node.tensor(3) : zeros(state_shape, x.dtype(), node.device());
  if (past.shape() != state_shape)
    reject(ErrorKind::Value, "its past state must have shape {}, not {}", state_shape, past.shape());
  const Tensor samples = concat({past, x}, 2);
  const Tensor present = range_of(samples, 2, length, kept);
  if (x.size() == 0) return {x, present};
  const Tensor sums =
      nn::conv1d(widen(samples), weight, node.optional_tensor(2), {.dilation = dilation, .groups = channels});
  return {narrow(has_silu ? nn::silu(sums) : sums, x), present};
}

}  // namespace

std::span<const Operator> linear_attention_operators() {
  static constexpr Operator kRows[] = {
      {"CausalConvWithState", causal_conv_with_state},
      {"LinearAttention", linear_attention},
  };
  return kRows;
}

}  // namespace tarry::onnx
