// Operators that draw random numbers.
//
// A node with a seed has a generator of its own, which is seeded at load. So each run gives new values, and
// each loaded model gives the same sequence of them. Other nodes draw from the global generator.

#include "tarry/random.h"

#include <bit>

#include "onnx/operators/operands.h"
#include "onnx/operators/operator.h"
#include "ops/composing.h"

namespace tarry::onnx {
namespace {

Prepared seed_from_float(Invocation& node) {
  if (!node.attributes.has("seed")) return {};
  return {random::Generator(std::bit_cast<std::uint64_t>(node.attributes.real("seed")))};
}

Prepared seed_from_integer(Invocation& node) {
  if (!node.attributes.has("seed")) return {};
  return {random::Generator(static_cast<std::uint64_t>(node.attributes.integer("seed")))};
}

random::Options options_for(const Invocation& node, DType dtype) {
  random::Options options{.dtype = dtype, .device = node.device()};
  if (const auto* const own = node.prepared<random::Generator>()) options.generator = *own;
  return options;
}

using Distribution = Tensor (*)(const Attributes&, const Shape&, const random::Options&);

Tensor normal(const Attributes& attributes, const Shape& shape, const random::Options& options) {
  return random::normal(attributes.real("mean", 0), attributes.real("scale", 1), shape, options);
}

Tensor uniform(const Attributes& attributes, const Shape& shape, const random::Options& options) {
  return random::uniform(attributes.real("low", 0), attributes.real("high", 1), shape, options);
}

template <Distribution draw>
Outputs of_shape(Invocation& node) {
  if (!node.attributes.has("shape")) reject(ErrorKind::Value, "it needs the attribute 'shape'");
  return draw(node.attributes, to_shape(node.attributes.integers("shape")),
              options_for(node, node.attributes.dtype("dtype", DType::Float32)));
}

template <Distribution draw>
Outputs like_input(Invocation& node) {
  const Tensor x = node.tensor(0);
  return draw(node.attributes, x.shape(), options_for(node, node.attributes.dtype("dtype", x.dtype())));
}

Outputs bernoulli(Invocation& node) {
  const Tensor chances = float_input(node, 0);
  return random::bernoulli(chances, {}, options_for(node, node.attributes.dtype("dtype", chances.dtype())));
}

Outputs multinomial(Invocation& node) {
  const Tensor logits = float_input(node, 0);
  require_rank(logits, 2);
  const Shape each_sample{logits.shape(0), node.attributes.integer("sample_size", 1), logits.shape(1)};
  return random::categorical(broadcast_to(expand_dims(logits, 1), each_sample), -1,
                             options_for(node, node.attributes.dtype("dtype", DType::Int32)));
}

/// The identity, unless its third input turns training on.
Outputs dropout(Invocation& node) {
  const bool is_training = node.has(2) && node.number(2).to_int64() != 0;
  const Tensor x = node.tensor(0);
  if (!is_training) return {x, ones_like(x, node.opset() < 10 ? x.dtype() : DType::Bool)};
  const TensorOrNumber ratio = node.has(1) ? scalar_input(node, 1) : TensorOrNumber(Scalar(0.5));
  const Tensor kept = !random::bernoulli(ratio, x.shape(), options_for(node, DType::Bool));
  const Tensor wide = as_real(x);
  const Tensor scale = 1 / (1 - to_tensor(ratio, wide.dtype(), x.device()));
  return {astype(where(kept, wide * scale, 0), x.dtype()), kept};
}

constexpr Operator row(std::string_view name, Outputs (*run)(Invocation&),
                       Prepared (*prepare)(Invocation&) = seed_from_float) {
  return {.name = name, .run = run, .prepare = prepare, .is_random = true};
}

}  // namespace

std::span<const Operator> random_operators() {
  static constexpr Operator kRows[] = {
      row("Bernoulli", bernoulli),
      row("Dropout", dropout, seed_from_integer),
      row("Multinomial", multinomial),
      row("RandomNormal", of_shape<normal>),
      row("RandomNormalLike", like_input<normal>),
      row("RandomUniform", of_shape<uniform>),
      row("RandomUniformLike", like_input<uniform>),
  };
  return kRows;
}

}  // namespace tarry::onnx
