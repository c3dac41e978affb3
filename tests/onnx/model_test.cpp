// What a loaded model promises, whatever its operators: replay, folding, threads, state and errors.

#include <optional>
#include <thread>

#include "tarry/tarry.h"
#include "tests/support/harness.h"
#include "tests/support/model_writer.h"

namespace tarry::testing {
namespace {

Tensor y_of(const onnx::Model& model, const Tensor& x) { return stored(model({{"x", x}}).at("y").tensor()); }

/// x of [length, 8] becomes [length, 2, 4], by the arithmetic on shapes that an exporter writes.
ModelWriter split_heads() {
  return ModelWriter()
      .input("x", {"length", 8})
      .integers("first", {0})
      .integers("second", {1})
      .integers("heads", {2})
      .node("Shape", {"x"}, "shape")
      .node("Gather", {"shape", "first"}, "length")
      .node("Gather", {"shape", "second"}, "width")
      .node("Div", {"width", "heads"}, "head_width")
      .node("Concat", {"length", "heads", "head_width"}, "new_shape", {{"axis", 0}})
      .node("Reshape", {"x", "new_shape"}, "split");
}

onnx::Model softmax_of_heads() {
  return split_heads()
      .node("Relu", {"split"}, "positive")
      .node("Softmax", {"positive"}, "y")
      .output("y")
      .load();
}

void check_softmax_of_heads(const Tensor& x, const Tensor& y) {
  CHECK(y.shape() == Shape{x.shape()[0], 2, 4});
  check_values(y, values(nn::softmax(nn::relu(reshape(x, {-1, 2, 4})))), 1e-6);
}

/// Writes each row of `rows` at its place in `cache`.
onnx::Model cache_writer() {
  return ModelWriter()
      .input("cache", {64, 4})
      .input("places", {"count", 1}, DType::Int64)
      .input("rows", {"count", 4})
      .node("ScatterND", {"cache", "places", "rows"}, "next")
      .output("next")
      .load();
}

onnx::Values row_at(std::int64_t place, const Shape& shape = {1, 4}) {
  return {{"cache", stored(zeros({64, 4}) + 1)},
          {"places", from_vector<std::int64_t>({place}, {1, 1})},
          {"rows", sample(shape)}};
}

TEST_CASE("a steady call replays") {
  const onnx::Model model = softmax_of_heads();
  y_of(model, sample({5, 8}));
  const Tensor x = sample({5, 8});
  Tensor y;
  const Stats steady = stats_during([&] { y = y_of(model, x); });
  CHECK(steady.plans_built == 0);
  CHECK(steady.kernels_compiled + steady.kernels_loaded == 0);
  CHECK(steady.kernels_launched == 1);
  CHECK(steady.allocations == 1);
  check_softmax_of_heads(x, y);
}

TEST_CASE("arithmetic on shapes launches nothing") {
  const onnx::Model model = split_heads().output("new_shape").load();
  const Tensor x = sample({5, 8});
  Tensor new_shape;
  CHECK(stats_during([&] {
          new_shape = stored(model({{"x", x}}).at("new_shape").tensor());
        }).kernels_launched == 0);
  CHECK(new_shape.to_vector<std::int64_t>() == std::vector<std::int64_t>{5, 2, 4});
}

TEST_CASE("a new length compiles nothing") {
  const onnx::Model model = softmax_of_heads();
  y_of(model, sample({20, 8}));
  for (const std::int64_t length : {21, 27, 30}) {
    const Tensor x = sample({length, 8});
    Tensor y;
    const Stats first = stats_during([&] { y = y_of(model, x); });
    CHECK(first.kernels_compiled + first.kernels_loaded == 0);
    CHECK(first.kernels_launched == 1);
    check_softmax_of_heads(x, y);
  }
}

TEST_CASE("a model takes views and empty tensors") {
  const onnx::Model model = softmax_of_heads();
  for (const Tensor& x : {sample({8, 8}), sample({8, 8}).mT(), flip(sample({8, 8})), sample({0, 8})})
    check_softmax_of_heads(x, y_of(model, x));
}

TEST_CASE("constants are folded at load") {
  const Tensor weight = sample({32, 32}, DType::Float32, {.whole = true});
  const onnx::Model model = ModelWriter()
                                .input("x", {32, 32})
                                .constant("weight", weight)
                                .node("MatMul", {"weight", "weight"}, "square")
                                .node("MatMul", {"square", "weight"}, "cube")
                                .node("Add", {"x", "cube"}, "y")
                                .output("y")
                                .load();
  const Tensor x = sample({32, 32});
  Tensor y;
  CHECK(stats_during([&] { y = y_of(model, x); }).kernels_launched == 1);
  check_values(y, values(x + matmul(matmul(weight, weight), weight)), 1e-6);
}

TEST_CASE("many threads share a model") {
  const onnx::Model model = softmax_of_heads();
  constexpr int kThreads = 6;
  constexpr int kCalls = 8;
  Tensors inputs;
  for (std::uint64_t call = 0; call < kThreads * kCalls; ++call)
    inputs.push_back(sample({static_cast<std::int64_t>(2 + call % 3), 8}, DType::Float32, {.seed = call}));
  Tensors results(inputs.size());
  {
    std::vector<std::jthread> workers;
    workers.reserve(kThreads);
    for (int worker = 0; worker < kThreads; ++worker) {
      workers.emplace_back([&, worker] {
        // Some have a stream of their own, and the others share the default one.
        std::optional<StreamScope> scope;
        if (worker % 2 == 0) scope.emplace(Stream(model.device()));
        for (int call = worker * kCalls; call < (worker + 1) * kCalls; ++call)
          results[call] = y_of(model, inputs[call]);
      });
    }
  }
  for (std::size_t call = 0; call < inputs.size(); ++call)
    check_softmax_of_heads(inputs[call], results[call]);
}

TEST_CASE("an input that is moved in is written in place") {
  const onnx::Model model = cache_writer();
  stored(model(row_at(0)).at("next").tensor());

  onnx::Values inputs = row_at(3);
  const Tensor rows = inputs.at("rows").tensor();
  Tensor next;
  const Stats moved = stats_during([&] { next = stored(model(std::move(inputs)).at("next").tensor()); });
  CHECK(moved.bytes_peak < 64 * 4 * 4);
  check_values(next, values(concat({ones({3, 4}), rows, ones({60, 4})})));
}

TEST_CASE("an input that is still held keeps its value") {
  const onnx::Model model = cache_writer();
  const onnx::Values inputs = row_at(3);
  for (int call = 0; call < 2; ++call) stored(model(inputs).at("next").tensor());
  check_values(inputs.at("cache").tensor(), {1});
}

TEST_CASE("a call that throws gives back the inputs that were moved in") {
  const onnx::Model model = cache_writer();
  stored(model(row_at(0)).at("next").tensor());
  const bool is_bad_index = GENERATE(false, true);
  onnx::Values inputs = is_bad_index ? row_at(64) : row_at(3, {2, 4});
  check_error([&] { model(std::move(inputs)); }, is_bad_index ? ErrorKind::Index : ErrorKind::Value);
  check_values(inputs.at("cache").tensor(), {1});
}

TEST_CASE("an input comes back even if the call throws after a read-back") {
  const onnx::Model model = ModelWriter()
                                .input("cache", {64, 4})
                                .input("shape", {2}, DType::Int64)
                                .node("Neg", {"cache"}, "negated")
                                .node("Reshape", {"negated", "shape"}, "next")
                                .output("next")
                                .load();
  onnx::Values inputs{{"cache", stored(zeros({64, 4}) + 1)},
                      {"shape", from_vector<std::int64_t>({5, 5}, {2})}};
  check_error([&] { model(std::move(inputs)); }, ErrorKind::Value, "make_next");
  check_values(inputs.at("cache").tensor(), {1});
}

TEST_CASE("an output that passes the memory limit fails alone, and the state goes on") {
  const onnx::Model model = ModelWriter()
                                .input("cache", {64, 4})
                                .node("Neg", {"cache"}, "next")
                                .constant("wide", sample({4, 4096}))
                                .node("MatMul", {"next", "wide"}, "y")
                                .output("next")
                                .output("y")
                                .load();
  onnx::Values inputs{{"cache", stored(zeros({64, 4}) + 1)}};
  model(inputs);
  trim_memory();
  set_memory_limit(stats().bytes_live + 65536);
  const onnx::Values outputs = model(std::move(inputs));
  set_memory_limit({});
  check_error([&] { values(outputs.at("y").tensor()); }, ErrorKind::Memory);
  check_values(outputs.at("next").tensor(), {-1});
}

TEST_CASE("a model inside a captured function") {
  const onnx::Model model = softmax_of_heads();
  const auto doubled = capture([&](const Tensor& x) { return model({{"x", x * 2}}).at("y").tensor(); });
  for (const Tensor& x : {sample({5, 8}), sample({5, 8}, DType::Float32, {.seed = 1})})
    check_softmax_of_heads(x * 2, doubled(x));
}

TEST_CASE("an error names its node") {
  const onnx::Model model = ModelWriter()
                                .input("x", {"rows", "columns"})
                                .input("places", {1}, DType::Int64)
                                .constant("weight", sample({4, 3}))
                                .node("MatMul", {"x", "weight"}, "product")
                                .node("Gather", {"product", "places"}, "y")
                                .output("y")
                                .load();
  const auto run = [&](const Shape& shape, std::int64_t place) {
    return values(
        model({{"x", sample(shape)}, {"places", from_vector<std::int64_t>({place}, {1})}}).at("y").tensor());
  };
  check_error([&] { run({2, 5}, 0); }, ErrorKind::Value, "make_product");
  check_error([&] { run({2, 4}, 2); }, ErrorKind::Index, "make_y");
  CHECK(run({2, 4}, 1).size() == 3);
}

TEST_CASE("an error names a bad input") {
  const onnx::Model model = softmax_of_heads();
  const Tensor x = sample({5, 8});
  check_error([&] { model({}); }, ErrorKind::Value, R"(input "x")");
  check_error([&] { model({{"x", x}, {"z", x}}); }, ErrorKind::Value, R"(input "z")");
  check_error([&] { model({{"x", astype(x, DType::Int32)}}); }, ErrorKind::Type, R"(input "x")");
  check_error([&] { model({{"x", Tensors{x}}}); }, ErrorKind::Type, R"(input "x")");
}

TEST_CASE("a refusal lists every operator that is lacking") {
  const ModelWriter writer = ModelWriter()
                                 .input("x", {4})
                                 .node("StringNormalizer", {"x"}, "a")
                                 .node("Relu", {"a"}, "b")
                                 .node("ImageDecoder", {"b"}, "c")
                                 .node("Frobnicate", {"c"}, "y")
                                 .output("y");
  for (const char* const op : {"StringNormalizer", "ImageDecoder", "Frobnicate"})
    check_error([&] { writer.load(); }, ErrorKind::File, op);
}

TEST_CASE("a model's results outlive it, and it leaves nothing behind") {
  const Tensor x = sample({32, 32});
  const Tensor weight = sample({32, 32});
  const ModelWriter writer = ModelWriter()
                                 .input("x", {32, 32})
                                 .constant("weight", weight)
                                 .node("Add", {"x", "weight"}, "y")
                                 .output("y");
  const Values expected = values(x + weight);
  const Stats whole_life = stats_during([&] {
    const Tensor y = writer.load()({{"x", x}}).at("y").tensor();
    check_values(y, expected);
  });
  CHECK(whole_life.bytes_live == 0);
}

}  // namespace
}  // namespace tarry::testing
