#include "boundary.h"

using namespace tarry;
using namespace tarry::c;

struct tarry_generator {
  random::Generator generator;
};

namespace {

random::Options drawing_from(const tarry_generator* source) {
  return source != nullptr ? random::Options{.generator = source->generator} : random::Options{};
}

BlockFormat from_c_format(tarry_block_format format) {
  static_assert(TARRY_Q8_0 == static_cast<int>(BlockFormat::Q8_0) &&
                TARRY_Q4_0 == static_cast<int>(BlockFormat::Q4_0));
  if (static_cast<std::size_t>(format) >= std::size(detail::kBlockLayouts))
    refuse(fmt::format("{} is no block format", format));
  return static_cast<BlockFormat>(format);
}

}  // namespace

#define TARRY_DEFINE(name)                                                \
  tarry_status tarry_##name(tarry_out out, tarry_in x) {                  \
    return produce(out, [&] { return tarry::name(tensor(x), kNoSite); }); \
  }
TARRY_UNARY_OPS(TARRY_DEFINE)
#undef TARRY_DEFINE

#define TARRY_DEFINE(name)                                             \
  tarry_status tarry_##name(tarry_out out, tarry_in x) {               \
    return produce(out, [&] { return nn::name(tensor(x), kNoSite); }); \
  }
TARRY_ACTIVATIONS(TARRY_DEFINE)
#undef TARRY_DEFINE

#define TARRY_DEFINE(name)                                                             \
  tarry_status tarry_##name(tarry_out out, tarry_in a, tarry_in b) {                   \
    return produce(out, [&] { return tarry::name(operand(a), operand(b), kNoSite); }); \
  }
TARRY_BINARY_OPS(TARRY_DEFINE)
#undef TARRY_DEFINE

#define TARRY_DEFINE(name)                                                                             \
  tarry_status tarry_##name(tarry_out out, tarry_in x, tarry_shape axes, bool keepdims) {              \
    return produce(out, [&] { return tarry::name(tensor(x), from_c_axes(axes), keepdims, kNoSite); }); \
  }
TARRY_REDUCTIONS(TARRY_DEFINE)
#undef TARRY_DEFINE

tarry_status tarry_where(tarry_out out, tarry_in condition, tarry_in a, tarry_in b) {
  return produce(out, [&] { return where(tensor(condition), operand(a), operand(b), kNoSite); });
}

tarry_status tarry_astype(tarry_out out, tarry_in x, tarry_dtype dtype) {
  return produce(out, [&] { return astype(tensor(x), from_c_dtype(dtype), kNoSite); });
}

tarry_status tarry_bitcast(tarry_out out, tarry_in x, tarry_dtype dtype) {
  return produce(out, [&] { return bitcast(tensor(x), from_c_dtype(dtype), kNoSite); });
}

tarry_status tarry_contiguous(tarry_out out, tarry_in x) {
  return produce(out, [&] { return contiguous(tensor(x), kNoSite); });
}

tarry_status tarry_to_device(tarry_out out, tarry_in x, tarry_device device) {
  return produce(out, [&] { return tensor(x).to_device(from_c_device(device), kNoSite); });
}

tarry_status tarry_reshape(tarry_out out, tarry_in x, tarry_shape shape) {
  return produce(out, [&] { return reshape(tensor(x), from_c(shape), kNoSite); });
}

tarry_status tarry_broadcast_to(tarry_out out, tarry_in x, tarry_shape shape) {
  return produce(out, [&] { return broadcast_to(tensor(x), from_c(shape), kNoSite); });
}

tarry_status tarry_permute_dims(tarry_out out, tarry_in x, tarry_shape order) {
  return produce(out, [&] { return permute_dims(tensor(x), from_c(order), kNoSite); });
}

tarry_status tarry_flip(tarry_out out, tarry_in x, tarry_shape axes) {
  return produce(out, [&] { return flip(tensor(x), from_c_axes(axes), kNoSite); });
}

tarry_status tarry_unfold(tarry_out out, tarry_in x, int axis, int64_t size, int64_t step) {
  return produce(out, [&] { return unfold(tensor(x), axis, size, step, kNoSite); });
}

tarry_status tarry_concat(tarry_out out, const tarry_in* list, size_t count, int axis) {
  return produce(out, [&] { return concat(tensors(list, count), axis, kNoSite); });
}

tarry_status tarry_slice(tarry_out out, tarry_in x, int axis, int64_t start, int64_t stop, int64_t step) {
  return produce(out, [&] { return slice(tensor(x), axis, start, stop, step, kNoSite); });
}

tarry_status tarry_slice_assign(tarry_tensor* x, int axis, int64_t start, int64_t stop, tarry_in value) {
  return guarded([&] {
    const CallSite site = kNoSite.named("slice_assign");
    tensor(x).shape(axis, site);  // Checks the axis.
    std::vector<Index> indices(axis < 0 ? axis + tensor(x).ndim() : axis, Slice{});
    indices.emplace_back(Slice{start, stop});
    slice_assign(std::get<Tensor>(x->value), {indices, site}, operand(value), site);
    x->exported.reset();
  });
}

tarry_status tarry_take(tarry_out out, tarry_in x, tarry_in indices, int axis) {
  return produce(out, [&] { return take(tensor(x), tensor(indices), axis, kNoSite); });
}

tarry_status tarry_take_along_axis(tarry_out out, tarry_in x, tarry_in indices, int axis) {
  return produce(out, [&] { return take_along_axis(tensor(x), tensor(indices), axis, kNoSite); });
}

tarry_status tarry_scatter(tarry_out out, tarry_in x, tarry_in indices, tarry_in values, int axis) {
  return produce(out, [&] {
    return scatter(tensor(x), tensor(indices), operand(values), axis, ScatterMode::Assign, kNoSite);
  });
}

tarry_status tarry_index_add(tarry_out out, tarry_in x, tarry_in indices, tarry_in values, int axis) {
  return produce(out, [&] { return index_add(tensor(x), tensor(indices), operand(values), axis, kNoSite); });
}

tarry_status tarry_cumulative_sum(tarry_out out, tarry_in x, int axis) {
  return produce(out, [&] { return cumulative_sum(tensor(x), axis, {}, false, kNoSite); });
}

tarry_status tarry_argsort(tarry_out out, tarry_in x, int axis, bool descending) {
  return produce(out, [&] { return argsort(tensor(x), axis, descending, kNoSite); });
}

tarry_status tarry_topk(tarry_out values, tarry_out indices, tarry_in x, int64_t k, int axis) {
  TopK found;
  const tarry_status status = produce(values, [&] {
    required(indices);
    found = topk(tensor(x), k, axis, /*largest=*/true, kNoSite);
    return found.values;
  });
  return status != TARRY_OK ? status : produce(indices, [&] { return found.indices; });
}

tarry_status tarry_matmul(tarry_out out, tarry_in a, tarry_in b) {
  return produce(out, [&] { return matmul(tensor(a), tensor(b), kNoSite); });
}

tarry_status tarry_einsum(tarry_out out, const char* equation, const tarry_in* operands, size_t count) {
  return produce(out, [&] { return einsum(required(equation), tensors(operands, count), kNoSite); });
}

tarry_status tarry_softmax(tarry_out out, tarry_in x, int axis) {
  return produce(out, [&] { return nn::softmax(tensor(x), axis, kNoSite); });
}

tarry_status tarry_logcumsumexp(tarry_out out, tarry_in x, int axis) {
  return produce(out, [&] { return logcumsumexp(tensor(x), axis, kNoSite); });
}

tarry_status tarry_log_softmax(tarry_out out, tarry_in x, int axis) {
  return produce(out, [&] { return nn::log_softmax(tensor(x), axis, kNoSite); });
}

tarry_status tarry_layer_norm(tarry_out out, tarry_in x, tarry_in weight, tarry_in bias, double eps) {
  return produce(out, [&] {
    return nn::layer_norm(tensor(x), optional_tensor(weight), optional_tensor(bias), eps, kNoSite);
  });
}

tarry_status tarry_instance_norm(tarry_out out, tarry_in x, tarry_in weight, tarry_in bias, double eps) {
  return produce(out, [&] {
    return nn::instance_norm(tensor(x), optional_tensor(weight), optional_tensor(bias), eps, kNoSite);
  });
}

tarry_status tarry_rms_norm(tarry_out out, tarry_in x, tarry_in weight, double eps) {
  return produce(out, [&] { return nn::rms_norm(tensor(x), optional_tensor(weight), eps, kNoSite); });
}

tarry_status tarry_rope(tarry_out out, tarry_in x, int64_t first_position, double base, bool neighbours) {
  return produce(out, [&] {
    return nn::rope(tensor(x), first_position, base,
                    neighbours ? nn::RopePairs::Neighbours : nn::RopePairs::Halves, kNoSite);
  });
}

tarry_status tarry_attention(tarry_out out, tarry_in query, tarry_in key, tarry_in value, tarry_in mask,
                             bool causal) {
  return produce(out, [&] {
    return nn::attention(tensor(query), tensor(key), tensor(value), {optional_tensor(mask), causal}, kNoSite);
  });
}

tarry_status tarry_from_blocks(tarry_out out, tarry_in bytes, tarry_block_format format) {
  return produce(out,
                 [&] { return QuantizedTensor::from_blocks(tensor(bytes), from_c_format(format), kNoSite); });
}

tarry_status tarry_quantize(tarry_out out, tarry_in x, tarry_block_format format) {
  return produce(out, [&] { return quantize(tensor(x), from_c_format(format), kNoSite); });
}

tarry_status tarry_dequantize(tarry_out out, tarry_in x) {
  return produce(out, [&] {
    if (quantized(x) == nullptr) refuse("the tensor is not quantised", ErrorKind::Type);
    return dequantize(*quantized(x), kNoSite);
  });
}

tarry_status tarry_linear(tarry_out out, tarry_in x, tarry_in weight, tarry_in bias) {
  return produce(out, [&] {
    const auto linear = [&](const auto& input, const auto& matrix) {
      return nn::linear(input, matrix, optional_tensor(bias), kNoSite);
    };
    if (quantized(weight) == nullptr) return linear(tensor(x), tensor(weight));
    return quantized(x) == nullptr ? linear(tensor(x), *quantized(weight))
                                   : linear(*quantized(x), *quantized(weight));
  });
}

tarry_status tarry_embedding(tarry_out out, tarry_in indices, tarry_in table) {
  return produce(out, [&] {
    return quantized(table) != nullptr ? nn::embedding(tensor(indices), *quantized(table), kNoSite)
                                       : nn::embedding(tensor(indices), tensor(table), kNoSite);
  });
}

tarry_status tarry_generator_new(tarry_generator** out, uint64_t seed) {
  return produce(out, [&] { return random::Generator(seed); });
}

void tarry_generator_free(tarry_generator* generator) { delete generator; }

tarry_status tarry_uniform(tarry_out out, double low, double high, tarry_shape shape,
                           const tarry_generator* generator) {
  return produce(out,
                 [&] { return random::uniform(low, high, from_c(shape), drawing_from(generator), kNoSite); });
}

tarry_status tarry_normal(tarry_out out, double mean, double stddev, tarry_shape shape,
                          const tarry_generator* generator) {
  return produce(
      out, [&] { return random::normal(mean, stddev, from_c(shape), drawing_from(generator), kNoSite); });
}

tarry_status tarry_categorical(tarry_out out, tarry_in logits, int axis, const tarry_generator* generator) {
  return produce(out,
                 [&] { return random::categorical(tensor(logits), axis, drawing_from(generator), kNoSite); });
}
