// Each case's plans for both targets are in golden/. A lost schedule gives the right values and the same
// number of kernels, so this is the only test that notices. After a change that is meant, run it with
// TARRY_UPDATE_GOLDEN=1 and read the diff.

#include <filesystem>
#include <fstream>
#include <set>

#include "fusion/optimizer.h"
#include "inspect/schedule.h"
#include "runtime/environment.h"
#include "tarry/tarry.h"
#include "tests/plans/support.h"
#include "tests/support/harness.h"

namespace tarry::testing {
namespace {

using enum DType;

Tensor bias_gelu() {
  const Tensor x = input({256, 1024});
  return nn::gelu(x + input({1024}));
}

Tensor residual_layer_norm() {
  const Tensor x = input({256, 768});
  const Tensor sum = x + input({256, 768});
  const Tensor gain = input({768});
  return nn::layer_norm(sum, gain, input({768}));
}

Tensor narrow_rows_plus_vector() {
  const Tensor x = input({4096, 10});
  return x + input({10});
}

Tensor add_transposed() {
  const Tensor x = input({512, 512});
  return x + matrix_transpose(input({512, 512}));
}

Tensor stencil() {
  const Tensor x = input({256, 256});
  const Tensor above = slice(x, 0, 0, 254);
  const Tensor middle = slice(x, 0, 1, 255);
  const Tensor pair = above + middle;
  return (pair + slice(x, 0, 2, 256)) / 3;
}

Tensor concatenation() {
  const Tensor left = exp(input({256, 96}));
  return concat({left, input({256, 32})}, 1) * 2;
}

Tensor embedding() {
  const Tensor table = input({1000, 64});
  return nn::embedding(input({128}, Int64), table) * 8;
}

Tensor histogram() {
  const Tensor counts = input({256});
  return index_add(counts, input({4096}, Int64), 1);
}

Tensor cache_write() {
  Tensor cache = input({4, 512, 64});
  slice_assign(cache, {Slice(), 7}, tanh(input({4, 64})));
  return cache;
}

Tensor product(const Shape& left, const Shape& right, DType dtype = Float32) {
  const Tensor a = input(left, dtype);
  return matmul(a, input(right, dtype));
}

Tensor linear_relu() {
  const Tensor x = input({128, 512});
  const Tensor weight = input({1024, 512});
  return nn::relu(nn::linear(x, weight, input({1024})));
}

Tensor byte_gemm() {
  const Tensor x = astype(input({128, 256}, UInt8), Int32);
  return matmul(x, astype(input({256, 192}, Int8), Int32));
}

/// What the second product adds is stored as bytes, and so is its left operand.
Tensor quantized_residual() {
  const auto layer = [](const Tensor& x) {
    return astype(matmul(astype(x, Int32), astype(input({256, 256}, Int8), Int32)), Float32) * 0.01;
  };
  const Tensor quants = astype(layer(astype(input({128, 256}) * 100, UInt8)), UInt8);
  const Tensor residual = astype(quants, Float32) * 0.5;
  return layer(quants) + residual;
}

/// The value is stored by the loop that finds its maximum.
Tensor range_of_a_large_value() {
  const Tensor y = erf(input({512, 1024}));
  return astype(y * 127 / max(y), Int8);
}

Tensor quantized_linear(BlockFormat format, bool quantizes_activations) {
  const QuantizedTensor weight = quantize(input({256, 512}), format);
  eval(weight.scales(), weight.codes());
  const Tensor x = input({1, 512});
  if (!quantizes_activations) return nn::linear(x, weight);
  const QuantizedTensor activations = quantize(x, BlockFormat::Q8_0);
  eval(activations.scales(), activations.codes());
  return nn::linear(activations, weight);
}

Tensor attention(std::int64_t queries, bool causal) {
  const Tensor query = input({1, 8, queries, 64});
  const Tensor key = input({1, 8, 512, 64});
  return nn::attention(query, key, input({1, 8, 512, 64}), {.causal = causal});
}

/// The count is stored, and the cache is not copied: the GEMM hides its unused rows as it packs them.
Tensor product_with_counted_rows() {
  const Tensor count = sum(input({512}) > 0);
  const Tensor is_used = reshape(arange(512), {512, 1}) < count;
  return matmul(input({8, 512}), where(is_used, input({512, 64}), 0));
}

Tensor convolution(const Tensor& image, const Shape& weights, std::int64_t groups = 1) {
  return nn::conv2d(image, input(weights), {}, {.padding = weights[2] / 2, .groups = groups});
}

Tensor two_convolutions() {
  return convolution(nn::relu(convolution(input({1, 32, 28, 28}), {64, 32, 3, 3})), {32, 64, 1, 1});
}

/// The same depthwise convolution as nine shifted slices of a padded image, with its channels last.
Tensor depthwise_by_slices() {
  const Tensor image = input({58, 58, 32});
  const Tensor weights = input({9, 32});
  Tensor total;
  for (int tap = 0; tap < 9; ++tap) {
    const Tensor window = slice(slice(image, 0, tap / 3, tap / 3 + 56), 1, tap % 3, tap % 3 + 56);
    const Tensor term = window * slice(weights, 0, tap, tap + 1);
    total = total.defined() ? total + term : term;
  }
  return total;
}

constexpr std::pair<const char*, Tensor (*)()> kCases[] = {
    {"bias_gelu", bias_gelu},
    {"float16_arithmetic", [] { return exp(input({4096}, Float16) * 0.5); }},
    {"narrow_rows_plus_vector", narrow_rows_plus_vector},
    {"add_transposed", add_transposed},
    {"every_other_element", [] { return slice(input({8192}), {Slice({}, {}, 2)}) + 1; }},
    {"stencil", stencil},
    {"concatenation", concatenation},
    {"embedding", embedding},
    {"histogram", histogram},
    {"cache_write", cache_write},
    {"sum_of_all", [] { return sum(input({1 << 20})); }},
    {"sum_of_rows", [] { return sum(input({1024, 512}), 1); }},
    {"sum_of_columns", [] { return sum(input({4096, 512}), 0); }},
    {"sum_of_triples", [] { return sum(input({4096, 3}), 1); }},
    {"argmax_of_rows", [] { return argmax(input({1024, 512}), 1); }},
    {"softmax", [] { return nn::softmax(input({1024, 512})); }},
    {"softmax_of_middle_axis", [] { return nn::softmax(input({64, 10, 1024}), 1); }},
    {"softmax_of_long_middle_axis", [] { return nn::softmax(input({16, 40, 1024}), 1); }},
    {"softmax_of_short_rows", [] { return nn::softmax(input({4096, 10})); }},
    {"softmax_of_few_short_rows", [] { return nn::softmax(input({1024, 10})); }},
    {"small_transposes", [] { return matrix_transpose(input({4096, 3, 5})) + input({4096, 5, 3}); }},
    {"residual_layer_norm", residual_layer_norm},
    {"cumulative_sum", [] { return cumulative_sum(input({512, 1024}), 1); }},
    {"sort", [] { return sort(abs(input({16, 256}))) * 2; }},
    {"top_k", [] { return nn::softmax(topk(input({16, 256}), 8).values); }},
    {"matrix_times_vector", [] { return product({1024, 512}, {512}); }},
    {"linear_relu", linear_relu},
    {"bfloat16_gemm", [] { return product({128, 256}, {256, 192}, BFloat16); }},
    {"byte_gemm", byte_gemm},
    {"quantized_residual", quantized_residual},
    {"range_of_a_large_value", range_of_a_large_value},
    {"batch_of_tiny_matrices", [] { return product({4096, 3, 3}, {4096, 3, 3}); }},
    {"q4_weights", [] { return quantized_linear(BlockFormat::Q4_0, false); }},
    {"q8_weights_and_activations", [] { return quantized_linear(BlockFormat::Q8_0, true); }},
    {"causal_attention", [] { return attention(512, true); }},
    {"decoding_attention", [] { return attention(1, false); }},
    {"product_with_counted_rows", product_with_counted_rows},
    {"two_convolutions", two_convolutions},
    {"depthwise_convolution", [] { return convolution(input({1, 32, 56, 56}), {32, 1, 3, 3}, 32); }},
    {"depthwise_by_slices", depthwise_by_slices},
    {"max_pool", [] { return nn::max_pool2d(input({1, 32, 56, 56}), 2); }},
};

std::string plan_text(const Graph& graph, const Target& target) {
  const Plan plan = optimize(graph, target, /*fuse=*/true);
  std::vector<std::int64_t> sizes;
  REQUIRE(plan.sizes.evaluate(graph.parameters, sizes));
  std::string text;
  for (int number = 0; const inspect::Schedule& schedule : inspect::schedules_of(plan, graph, sizes))
    text += fmt::format("{}, kernel {}\n{}\n", target.architecture, number++,
                        schedule_text(schedule, graph, "  "));
  return text;
}

const std::filesystem::path kFolder = TARRY_GOLDEN_FOLDER;

TEST_CASE("plans are the golden ones") {
  const auto [name, build] = kCases[GENERATE(range(std::size_t{0}, std::size(kCases)))];
  const Graph graph = graph_of({build()});
  const std::string text = plan_text(graph, cpu_target()) + plan_text(graph, cuda_target());
  const std::filesystem::path file = kFolder / fmt::format("{}.txt", name);
  if (environment_flag("TARRY_UPDATE_GOLDEN").value_or(false)) std::ofstream(file) << text;
  INFO(file);
  CHECK(text == read_file(file));
}

TEST_CASE("each golden file has a case") {
  std::set<std::string> files;
  std::set<std::string> cases;
  for (const auto& entry : std::filesystem::directory_iterator(kFolder)) files.insert(entry.path().stem());
  for (const auto& [name, build] : kCases) cases.insert(name);
  CHECK(files == cases);
}

}  // namespace
}  // namespace tarry::testing
