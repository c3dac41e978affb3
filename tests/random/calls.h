#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "runtime/cuda/driver.h"
#include "tarry/tarry.h"
#include "tests/support/oracle.h"
#include "tests/support/samples.h"

// What scripts call beside the library: its calls whose arguments do not print, in forms whose arguments do,
// and the makers of data. With this header, a printed script needs little change to compile.

namespace tarry::testing {

inline Tensor join(const Tensor& a, const Tensor& b, int axis) { return concat({a, b}, axis); }
inline Tensor interleave(const Tensor& a, const Tensor& b) { return stack({a, b}, -1); }
inline Tensor pad_last(const Tensor& x, int before, int after, PadMode mode) {
  return pad(x, {{before, after}}, mode, 1);
}
inline Tensor pad_all(const Tensor& x, int width, PadMode mode) {
  return pad(x, std::vector<PadWidth>(x.ndim(), {width, width}), mode, 1);
}
inline Tensor largest(const Tensor& x, std::int64_t k, int axis) { return topk(x, k, axis).values; }
/// One extern call that gives each operand rotated by `shift` elements, whatever its dtype.
inline std::vector<Tensor> rotate_each(const std::vector<Tensor>& tensors, std::int64_t shift) {
  const auto on_cpu = [](const CustomCall& call) {
    for (std::size_t place = 0; place < call.operands.size(); ++place) {
      const MemoryView& operand = call.operands[place];
      const auto* const bytes = static_cast<const std::byte*>(operand.data);
      const std::int64_t count = operand.shape.elements();
      const int width = size_of(operand.dtype);
      std::rotate_copy(bytes, bytes + call.attribute<std::int64_t>("shift") % count * width,
                       bytes + count * width, static_cast<std::byte*>(call.results[place].data));
    }
  };
  const auto on_cuda = [](const CustomCall& call) {
    for (std::size_t place = 0; place < call.operands.size(); ++place) {
      const MemoryView& operand = call.operands[place];
      const std::int64_t bytes = operand.shape.elements() * size_of(operand.dtype);
      const std::int64_t head = call.attribute<std::int64_t>("shift") * size_of(operand.dtype) % bytes;
      const cuda::Address from = cuda::address_of(operand.data);
      const cuda::Address to = cuda::address_of(call.results[place].data);
      auto* const stream = static_cast<cuda::StreamHandle>(call.cuda_stream);
      cuda::driver().cuMemcpyAsync(to, from + head, bytes - head, stream);
      if (head > 0) cuda::driver().cuMemcpyAsync(to + bytes - head, from, head, stream);
    }
  };
  static const CustomOp op(std::string(kRotateEach), on_cpu, on_cuda);
  std::vector<Tensor> operands;
  std::vector<TensorType> types;
  for (const Tensor& tensor : tensors) {
    operands.push_back(detach(tensor));
    types.push_back({tensor.shape(), tensor.dtype()});
  }
  return op.call(operands, types, {{{"shift", shift}}});
}
inline Tensor einsum_of(const char* equation, const Tensor& a, const Tensor& b) {
  return einsum(equation, {a, b});
}
inline Tensor gradient_of(const Tensor& y, const Tensor& x, const Tensor& seed) {
  return gradients(y, {x}, seed, true)[0];
}
/// At order 2, the gradients of the sum of the squares of the gradients.
inline std::vector<Tensor> loss_gradients(const Tensor& loss, const std::vector<Tensor>& inputs, int order) {
  std::vector<Tensor> first = gradients(loss, inputs, {}, true);
  if (order == 1) return first;
  Tensor penalty = loss;
  for (const Tensor& gradient : first) penalty = penalty + sum(gradient * gradient);
  return gradients(penalty, inputs);
}
inline Tensor trainable(Tensor x) { return x.set_requires_grad(); }
inline Tensor uniform(const Shape& shape, int seed) {
  return random::uniform(-2, 2, shape, {.generator = random::Generator(seed)});
}
inline Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value, bool causal) {
  return nn::attention(query, key, value, {.causal = causal});
}
/// Hides each row's keys from `row / 4 + width` on, by adding a low number or by choosing minus infinity.
inline Tensor mask_late_keys(const Tensor& scores, std::int64_t width, bool adds) {
  const Tensor is_seen = arange(scores.shape(-1)) * 4 < expand_dims(arange(scores.shape(-2)), 1) + 4 * width;
  return adds ? scores + astype(where(is_seen, 0, -30000), scores.dtype())
              : where(is_seen, scores, -HUGE_VAL);
}
/// One step, from the state `hidden`. The weight's rows say which layer it is.
inline Tensor recurrent_step(const Tensor& x, const Tensor& hidden, const Tensor& weight, bool skips_some) {
  const nn::RecurrentWeights weights{weight, flip(weight, 0), {}, weight[{Slice{}, 0}]};
  const nn::RecurrentOptions options{.hidden = hidden,
                                     .lengths = skips_some ? arange(x.shape(0)) % 2 : Tensor()};
  const std::int64_t gates = weight.shape(0) / weight.shape(1);
  if (gates == 4) return nn::lstm(expand_dims(x), weights, options).output;
  if (gates == 3) return nn::gru(expand_dims(x), weights, options).hidden;
  return nn::rnn(expand_dims(x), weights, options, nn::Nonlinearity::Relu).output;
}
inline Tensor convolve(const Tensor& x, const Tensor& weight, int stride, int padding, int dilation) {
  const std::int64_t groups = x.shape(1) / weight.shape(1);
  return nn::conv2d(x, weight, {},
                    {.stride = stride, .padding = padding, .dilation = dilation, .groups = groups});
}
inline Tensor resized(const Tensor& x, const Shape& size, int mode, bool align_corners, bool antialias) {
  return nn::interpolate(x, {size, {}, static_cast<nn::Interpolation>(mode), align_corners, antialias});
}
inline Tensor warped(const Tensor& x, const Tensor& theta, const Shape& size, int mode, int padding,
                     bool align_corners) {
  return nn::grid_sample(
      x, nn::affine_grid(theta, size, align_corners),
      {static_cast<nn::Interpolation>(mode), static_cast<nn::GridPadding>(padding), align_corners});
}
/// Over as many axes as `weight` has taps along, with "same" padding.
inline Tensor convolve_same(const Tensor& x, const Tensor& weight, int stride) {
  const auto op = std::array{nn::conv1d, nn::conv2d, nn::conv3d}[weight.ndim() - 3];
  return op(x, weight, {}, {.stride = stride, .padding = nn::Padding::same()}, CallSite());
}
inline Tensor convolve_transposed(const Tensor& x, const Tensor& weight, int stride, int cut, int dilation,
                                  int groups) {
  const auto op =
      std::array{nn::conv_transpose1d, nn::conv_transpose2d, nn::conv_transpose3d}[weight.ndim() - 3];
  const nn::Padding padding = nn::Padding::uneven(cut, 0);
  return op(x, weight, {}, {stride, padding, stride - 1, dilation, groups}, CallSite());
}
inline Tensor pool_volume(const Tensor& x, bool is_max, int stride, int before) {
  const nn::PoolOptions options{stride, nn::Padding::uneven(before, 1), 1, true, false};
  return is_max ? nn::max_pool3d(x, 2, options) : nn::avg_pool3d(x, 2, options);
}
inline Tensor linear_in_blocks(const Tensor& x, const Tensor& bytes, BlockFormat format, bool rounds_x) {
  const QuantizedTensor weight = QuantizedTensor::from_blocks(bytes, format);
  return rounds_x ? nn::linear(quantize(x, BlockFormat::Q8_0), weight) : nn::linear(x, weight);
}
/// A user's own 4-bit weights, `[columns, blocks, 1, bytes]` with a scale for each block. Only some of these
/// are a block format.
inline Tensor linear_in_nibbles(const Tensor& x, const Tensor& bytes, const Tensor& scales, int zero_point,
                                bool selects, bool weights_first) {
  const Tensor nibbles = selects ? where(reshape(arange(2), {2, 1}) == 0, bytes & 15, bytes >> 4)
                                 : concat({bytes & 15, bytes >> 4}, -2);
  const Tensor weights = (astype(nibbles, DType::Float32) - zero_point) * scales;
  const Tensor rows = reshape(x, {-1, weights.shape(1), 2, weights.shape(3)});
  return weights_first ? einsum("cbhj,rbhj->cr", {weights, rows}) : einsum("rbhj,cbhj->rc", {rows, weights});
}
inline Tensor any_bytes(const Shape& shape, int seed) {
  return sample(shape, DType::UInt8, {0, 255, static_cast<std::uint64_t>(seed)});
}
inline Tensor churn(Tensor x, int rounds) {
  for (; rounds > 0; --rounds) x = maximum(x - 1, 2 - x);
  return x;
}
inline Tensor assigned(Tensor x, int axis, std::int64_t start, std::int64_t stop, std::int64_t step,
                       const Tensor& value) {
  std::vector<Index> subscript(axis, Slice{});
  subscript.emplace_back(Slice{start, stop, step});
  slice_assign(x, subscript, value);
  return x;
}

enum class Data : std::uint8_t { Whole, Fractions, Special };
inline Tensor data(const Shape& shape, DType dtype, Data kind, int seed) {
  Tensor plain = sample(shape, dtype, {-3, 3, static_cast<std::uint64_t>(seed), kind == Data::Whole});
  if (kind != Data::Special) return plain;
  Dice dice(seed);
  auto bits = bits_of(plain);
  const auto specials = bits_of(special_values(dtype));
  for (std::uint64_t& element : bits) {
    if (dice.one_in(2 + shape.elements() / 24)) element = specials[dice.below(std::ssize(specials))];
  }
  return from_bits(bits, shape, dtype);
}
enum class Term : std::uint8_t { Sorted, Scattered, FromHost };
inline Tensor running_total(const Tensor& x, int steps, Term kind, bool takes_largest) {
  Tensor total = x;
  for (int step = 0; step < steps; ++step) {
    const Tensor term = kind == Term::Sorted ? sort(detach(x) + step)
                        : kind == Term::Scattered
                            ? index_add(zeros_like(x), asarray({step}), x[Slice{0, 1}], 0)
                            : data(x.shape(), x.dtype(), Data::Whole, step);
    total = takes_largest ? maximum(total, term) : total + term;
  }
  return total;
}
/// A weight as a GGUF file holds it, with scales of 1/4 and 1/2.
inline Tensor block_data(std::int64_t rows, std::int64_t blocks, BlockFormat format, int seed) {
  Dice dice(seed);
  std::vector<std::uint64_t> bytes;
  for (std::int64_t block = 0; block < rows * blocks; ++block) {
    bytes.insert(bytes.end(), {0, dice.one_in(2) ? 0x34U : 0x38U});
    for (int code = 2; code < block_bytes(format); ++code) bytes.push_back(dice.roll());
  }
  return from_bits(bytes, {rows, blocks * block_bytes(format)}, DType::UInt8);
}
inline Tensor indices(const Shape& shape, DType dtype, std::int64_t low, std::int64_t high, int seed) {
  return sample(shape, dtype,
                {static_cast<double>(low), static_cast<double>(high), static_cast<std::uint64_t>(seed)});
}

}  // namespace tarry::testing
