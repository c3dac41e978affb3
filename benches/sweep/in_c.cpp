// Those operations of operations.py that the C interface has.

#include <array>
#include <map>
#include <memory>
#include <stdexcept>

#include "native.h"
#include "tarry/c.h"
#include "tarry/dlpack.h"
#include "tarry/tarry.h"

namespace sweep {
namespace {

void require(tarry_status status) {
  if (status != TARRY_OK) throw std::runtime_error(tarry_last_error());
}

tarry_shape sizes(std::initializer_list<std::int64_t> list) {
  tarry_shape shape{static_cast<std::int32_t>(list.size()), {}};
  std::ranges::copy(list, shape.sizes);
  return shape;
}

/// What an operation sees. `in` holds its operands.
struct In {
  std::array<tarry_tensor*, 3> in{};
  tarry_tensor* result = nullptr;
  tarry_tensor* spare = nullptr;
  int axis = 0;
  tarry_shape shape{};
  tarry_dtype dtype = 0;
};

void release(In* state) {
  for (tarry_tensor* const each : state->in) tarry_free(each);
  tarry_free(state->result);
  tarry_free(state->spare);
  delete state;
}

using Operation = tarry_status (*)(In&);

#define NAMED(name, function, ...)                                           \
  {name, [](In& state) {                                                     \
     [[maybe_unused]] auto& [in, result, spare, axis, shape, dtype] = state; \
     return tarry_##function(&result, __VA_ARGS__);                          \
   }},
#define OP(name, ...) NAMED(#name, name, __VA_ARGS__)
#define UNARY(name) OP(name, in[0])
#define BINARY(name) OP(name, in[0], in[1])
#define REDUCTION(name) OP(name, in[0], sizes({axis}), false)
#define POOL(name) OP(name, in[0], sizes({3}), sizes({3}), sizes({0}))
#define ADAPTIVE_POOL(name) OP(name, in[0], sizes({3}))

const std::map<std::string, Operation>& operations() {
  static constexpr tarry_shape kAll{-1, {}};
  // clang-format off
  static const std::map<std::string, Operation> table = {
      TARRY_UNARY_OPS(UNARY) TARRY_ACTIVATIONS(UNARY) TARRY_BINARY_OPS(BINARY) TARRY_REDUCTIONS(REDUCTION)
      TARRY_POOLS(POOL) TARRY_ADAPTIVE_POOLS(ADAPTIVE_POOL)

      OP(where, in[0], in[1], in[2]) NAMED("add a row", add, in[0], in[1]) OP(cumulative_sum, in[0], axis)
      NAMED("sum of all", sum, in[0], kAll, false) NAMED("max of all", max, in[0], kAll, false)
      NAMED("argmax of all", argmax, in[0], kAll, false) BINARY(matmul)
      NAMED("matmul by a vector", matmul, in[0], in[1]) OP(einsum, "ij,ij->i", in.data(), 2)

      OP(full, shape, 3, dtype) OP(arange, 0, shape.sizes[0] * shape.sizes[1], 1, dtype) UNARY(contiguous)
      OP(astype, in[0], TARRY_INT16) NAMED("astype float16", astype, in[0], TARRY_FLOAT16)
      OP(bitcast, in[0], TARRY_INT32) OP(reshape, in[0], sizes({shape.sizes[1], shape.sizes[0]}))
      OP(broadcast_to, in[0], shape) OP(permute_dims, in[0], sizes({1, 0})) OP(flip, in[0], sizes({axis}))
      OP(unfold, in[0], 1, 4, 2) OP(concat, in.data(), 2, axis)

      OP(take, in[0], in[1], axis) OP(take_along_axis, in[0], in[1], axis) OP(scatter, in[0], in[1], in[2], axis)
      OP(index_add, in[0], in[1], in[2], 0) OP(argsort, in[0], axis, false) OP(topk, &spare, in[0], 5, axis)

      OP(softmax, in[0], axis) OP(log_softmax, in[0], axis) OP(layer_norm, in[0], in[1], in[2], 1e-5)
      OP(rms_norm, in[0], in[1], 1e-6) OP(rope, in[0], 0, 10000, false) BINARY(embedding)
      OP(attention, in[0], in[1], in[2], nullptr, false)
      NAMED("attention causal", attention, in[0], in[1], in[2], nullptr, true)
      OP(conv2d, in[0], in[1], nullptr, sizes({1}), sizes({1}), sizes({1}), 1)
      OP(categorical, in[0], -1, nullptr)
  };
  // clang-format on
  return table;
}

/// A tensor of the C interface's own, laid out as `x` is.
tarry_tensor* to_c(const tarry::Tensor& x) {
  const bool transposed = x.ndim() > 1 && export_read_only(x).strides.back() != 1;
  const tarry::Tensor dense = transposed ? x.mT() : x;
  std::vector<std::byte> bytes(x.size() * size_of(x.dtype()));
  dense.read_into(bytes, x.dtype());
  tarry_shape shape{x.ndim(), {}};
  tarry_shape order{x.ndim(), {0, 1, 2, 3}};
  std::ranges::copy(dense.shape(), shape.sizes);
  if (transposed) std::swap(order.sizes[x.ndim() - 2], order.sizes[x.ndim() - 1]);
  tarry_tensor* result = nullptr;
  require(tarry_from_bytes(&result, bytes.data(), bytes.size(), shape, static_cast<tarry_dtype>(x.dtype())));
  require(tarry_permute_dims(&result, result, order));
  return result;
}

}  // namespace

std::optional<Runner> in_c(const Case& which) {
  if (!operations().contains(which.name)) return std::nullopt;
  const std::shared_ptr<In> state(new In{.axis = which.axis,
                                         .shape = sizes({which.like.shape(0), which.like.shape(1)}),
                                         .dtype = static_cast<tarry_dtype>(which.like.dtype())},
                                  release);
  std::ranges::transform(which.operands, state->in.begin(), to_c);
  require(tarry_eval(state->in.data(), which.operands.size()));
  const auto run = [state, operation = operations().at(which.name)](int calls) {
    for (int call = 0; call < calls; ++call) {
      tarry_free(std::exchange(state->result, nullptr));
      require(operation(*state));
      require(tarry_eval(&state->result, 1));
    }
  };
  const auto results = [state] {
    DLManagedTensorVersioned* managed = nullptr;
    require(tarry_to_dlpack(&managed, state->result));
    return std::vector{tarry::from_dlpack(managed)};
  };
  return Runner{run, results};
}

}  // namespace sweep
