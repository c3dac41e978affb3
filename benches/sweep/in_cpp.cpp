// The operations of operations.py, in C++.

#include <map>
#include <memory>

#include "native.h"
#include "tarry/tarry.h"

namespace sweep {
namespace {

using namespace tarry;

/// What an operation sees. `a`, `b` and `c` are its operands.
struct In {
  Tensor a, b, c;
  int axis;
  Shape shape;
  DType dtype;
  std::string npy, weights;
  std::vector<std::byte> host;
};

using Results = std::vector<Tensor>;
void keep(Results& results, Tensor one) { results.push_back(std::move(one)); }
void keep(Results& results, Results several) { results = std::move(several); }
void keep(Results& results, const UniqueCounts& found) { results = {found.values, found.counts}; }

Tensor written(Tensor x, const Subscript& subscript) {
  slice_assign(x, subscript, 1);
  return x;
}

Results parts_of(const Unique& found, std::initializer_list<Tensor Unique::*> members) {
  Results parts;
  for (const auto member : members) parts.push_back(found.*member);
  return parts;
}

Tensor read(const Tensor& x) {
  const auto bytes = static_cast<std::size_t>(x.size() * size_of(x.dtype()));
  x.read_into({std::make_unique_for_overwrite<std::byte[]>(bytes).get(), bytes}, x.dtype());
  return x;
}

using Operation = void (*)(const In&, Results&);

#define NAMED(name, ...)                                                                  \
  {name, [](const In& in, Results& results) {                                             \
     [[maybe_unused]] const auto& [a, b, c, axis, shape, dtype, npy, weights, host] = in; \
     keep(results, __VA_ARGS__);                                                          \
   }},
#define OP(name, ...) NAMED(#name, tarry::name(__VA_ARGS__))
#define LAYER(name, ...) NAMED(#name, nn::name(__VA_ARGS__))
#define DRAW(name, ...) NAMED(#name, random::name(__VA_ARGS__))
#define UNARY(name) OP(name, a)
#define BINARY(name) OP(name, a, b)
#define ALONG(name) OP(name, a, axis)
#define ACTIVATION(name) LAYER(name, a)
#define POOL(name) LAYER(name, a, 3)

const std::map<std::string, Operation>& operations() {
  // clang-format off
  static const std::map<std::string, Operation> table = {
      TARRY_UNARY_OPS(UNARY) TARRY_BINARY_OPS(BINARY) TARRY_REDUCTIONS(ALONG) TARRY_ACTIVATIONS(ACTIVATION)
      TARRY_POOLS(POOL) TARRY_ADAPTIVE_POOLS(POOL)

      OP(where, a, b, c) OP(fma, a, b, c) OP(clip, a, -1, 1) BINARY(isclose)
      NAMED("allclose", full({}, allclose(a, b))) NAMED("add a number", a + 2) NAMED("add a row", a + b)
      NAMED("pow 3", pow(a, 3)) NAMED("pow 0.5", pow(a, 0.5))

      ALONG(cumulative_sum) ALONG(cumulative_prod) ALONG(cummax) ALONG(cummin) ALONG(diff)
      OP(var, a, axis, 1) NAMED("std", stddev(a, axis, 1)) OP(norm, a, 2, axis) OP(sum_to_shape, a, {shape[1]})
      NAMED("sum of all", sum(a)) NAMED("max of all", max(a)) NAMED("argmax of all", argmax(a))

      BINARY(matmul) BINARY(outer) UNARY(trace) OP(tensordot, a, b, 1) OP(vecdot, a, b, axis)
      OP(einsum, "ij,ij->i", {a, b}) NAMED("matmul by a vector", matmul(a, b))

      OP(empty, shape, dtype) OP(zeros, shape, dtype) OP(ones, shape, dtype) OP(full, shape, 3, dtype)
      UNARY(empty_like) UNARY(zeros_like) UNARY(ones_like) OP(full_like, a, 3) UNARY(tril) UNARY(triu)
      OP(eye, shape[0], shape[1], 0, dtype) OP(arange, shape.elements(), {}, 1, dtype)
      OP(linspace, 0, 1, shape.elements(), true, dtype) OP(meshgrid, {a, b}, "ij") OP(one_hot, a, shape[0])
      OP(astype, a, DType::Int16) NAMED("astype float16", astype(a, DType::Float16)) OP(bitcast, a, DType::Int32)
      UNARY(copy) UNARY(contiguous) UNARY(detach)

      OP(reshape, a, {shape[1], shape[0]}) OP(broadcast_to, a, shape) OP(broadcast_arrays, {a, b})
      BINARY(broadcast_like) OP(permute_dims, a, {1, 0}) OP(permute_inverse, a, {1, 0}) OP(moveaxis, a, 0, 1)
      OP(swap_axes, a, 0, 1) OP(expand_dims, a, 1) UNARY(squeeze) UNARY(flatten) UNARY(fliplr) UNARY(flipud)
      ALONG(flip) UNARY(diagonal) UNARY(matrix_transpose) UNARY(reverse_axes) OP(unfold, a, 1, 4, 2)
      OP(slice, a, {Slice{1, -1}, Slice{.step = 2}}) OP(split, a, 2, axis) OP(hsplit, a, 2) OP(vsplit, a, 2)
      OP(dsplit, a, 2) OP(chunk, a, 4, axis) ALONG(unstack)

      OP(concat, {a, b}, axis) OP(stack, {a, b}, axis) OP(hstack, {a, b}) OP(vstack, {a, b}) OP(dstack, {a, b})
      OP(roll, a, {3}, axis) OP(tile, a, {1, 2}) OP(repeat, a, 2, axis) NAMED("repeat each", repeat(a, b, 0))
      OP(repeat_dim, a, 0, 2) OP(fold, a, 0, 0, 2) UNARY(trim_zeros) OP(pad, a, {{2, 2}, {2, 2}})
      NAMED("pad reflect", pad(a, {{2, 2}, {2, 2}}, PadMode::Reflect))
      NAMED("pad edge", pad(a, {{2, 2}, {2, 2}}, PadMode::Edge))

      OP(take, a, b, axis) OP(take_along_axis, a, b, axis) NAMED("index by two tensors", a[{b, c}])
      NAMED("index by a mask", a[b]) NAMED("slice_assign", written(copy(a), {Slice{1, -1}, Slice{0, {}, 2}}))
      NAMED("assign by a mask", written(copy(a), b)) OP(scatter, a, b, c, axis) OP(index_add, a, b, c)
      NAMED("scatter add", scatter(a, b, c, axis, ScatterMode::Add)) UNARY(bincount) UNARY(nonzero)
      NAMED("scatter max", scatter(a, b, c, axis, ScatterMode::Max)) ALONG(sort) NAMED("sort of all", sort(a))
      ALONG(argsort) NAMED("topk", topk(a, 5, axis).values) BINARY(searchsorted)
      UNARY(unique_values) UNARY(unique_counts)
      NAMED("unique_inverse", parts_of(unique_all(a), {&Unique::values, &Unique::inverse_indices}))
      NAMED("unique_all", parts_of(unique_all(a), {&Unique::values, &Unique::indices, &Unique::inverse_indices, &Unique::counts}))

      ACTIVATION(leaky_relu) ACTIVATION(elu) LAYER(softmax, a, axis) LAYER(log_softmax, a, axis)
      LAYER(layer_norm, a, b, c) LAYER(rms_norm, a, b) LAYER(group_norm, a, 2) LAYER(batch_norm, a)
      LAYER(linear, a, b.mT()) LAYER(embedding, a, b) LAYER(rope, a) LAYER(attention, a, b, c)
      NAMED("attention causal", nn::attention(a, b, c, {.causal = true})) LAYER(conv1d, a, b)
      LAYER(conv2d, a, b, {}, {.padding = 1}) LAYER(cross_entropy, a, b) LAYER(dropout, a, 0.1)

      DRAW(uniform, 0, 1, shape, {dtype}) DRAW(normal, 0, 1, shape, {dtype}) DRAW(randint, 0, 99, shape, {dtype})
      DRAW(bernoulli, 0.3, shape) DRAW(exponential, 1, shape) DRAW(gumbel, shape) DRAW(categorical, a)

      NAMED("asarray", from_bytes(host, shape, dtype)) NAMED("read", read(a))
      NAMED("item", full({}, a[{1, 1}].item(), dtype))
      NAMED("save npy", (save(npy, {{"arr_0", a}}), a)) NAMED("load npy", load(npy, {.copy = true}).at("arr_0"))
      NAMED("save safetensors", (save(weights, {{"x", a}}), a)) NAMED("load safetensors", load(weights, {.copy = false}).at("x"))
  };
  // clang-format on
  return table;
}

}  // namespace

std::optional<Runner> in_cpp(const Case& which) {
  if (!operations().contains(which.name)) return std::nullopt;
  std::vector<Tensor> operands = which.operands;
  operands.resize(3);
  const Tensor& like = which.like;
  In in{operands[0],
        operands[1],
        operands[2],
        which.axis,
        like.shape(),
        like.dtype(),
        which.folder + "/tarry.npy",
        which.folder + "/tarry.safetensors"};
  if (which.name == "asarray") {
    in.host.resize(like.size() * size_of(like.dtype()));
    like.read_into(in.host, like.dtype());
  }
  const auto results = std::make_shared<Results>();
  const auto run = [in, results, operation = operations().at(which.name)](int calls) {
    for (int call = 0; call < calls; ++call) {
      results->clear();
      operation(in, *results);
      eval(*results);
    }
  };
  return Runner{run, [results] { return *results; }};
}

}  // namespace sweep
