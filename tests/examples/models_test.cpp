#include <thread>

#include "gpt2/gpt2.h"
#include "llama/llama.h"
#include "minilm/minilm.h"
#include "resnet/resnet.h"
#include "tests/support/harness.h"

// The examples on small seeded weights. benches/models.py holds them against transformers on real ones.

namespace tarry::testing {
namespace {

using namespace examples;
using Ids = std::vector<std::int64_t>;

std::unique_ptr<LanguageModel> language_model(const std::string& name) {
  if (name == "gpt2") return std::make_unique<Gpt2>(CheckpointOptions{});
  if (name == "llama") return std::make_unique<Llama>(CheckpointOptions{});
  if (name == "float16") return std::make_unique<Llama>(CheckpointOptions{.dtype = DType::Float16});
  if (name == "Q8_0") return std::make_unique<Llama>(CheckpointOptions{.format = BlockFormat::Q8_0});
  return std::make_unique<Llama>(CheckpointOptions{.format = BlockFormat::Q4_0});
}

Ids prompt_of(std::int64_t length) {
  Ids ids;
  while (std::ssize(ids) < length) ids.push_back((std::ssize(ids) * 37 + length) % 200);
  return ids;
}

/// Checks `compute` on the test's device against itself on the CPU without fusion.
void check_against_unfused_cpu(const std::function<Tensor()>& compute) {
  const Tensor found = stored(compute());
  const SettingsGuard guard;
  const StreamScope on_cpu{Stream(Device::cpu())};
  set_fusion(false);
  check_values(found, values(compute()), 1e-4);
}

TEST_CASE("a step from the cache gives the logits that the whole prompt gives") {
  const std::string name = GENERATE("gpt2", "llama", "float16", "Q8_0", "Q4_0");
  const auto logits_in_steps_of = [&](const Ids& lengths) {
    const auto model = language_model(name);
    const Tensor prompt = from_vector(prompt_of(9), {9});
    KvCache cache = model->make_cache(12);
    Tensors logits;
    std::int64_t start = 0;
    for (const std::int64_t length : lengths) {
      logits.push_back(stored(model->read(prompt[Slice{start, start + length}], cache, length)));
      start += length;
    }
    return concat(logits);
  };
  check_values(logits_in_steps_of({4, 1, 1, 3}), values(logits_in_steps_of({9})), 1e-4);
  check_against_unfused_cpu([&] { return logits_in_steps_of({8, 1}); });
}

TEST_CASE("after a warm-up no length or position compiles, and the cache is written in place", "[large]") {
  const auto model = language_model(GENERATE("gpt2", "llama", "Q4_0"));
  KvCache cache = model->make_cache(1024);
  warm_up(*model, cache, /*longest=*/512);
  const Stats serving = stats_during([&] {
    generate(*model, cache, prompt_of(3), /*count=*/1000);
    for (int length = 1; length <= 512; length += 1 + length / 16)
      generate(*model, cache, prompt_of(length), 2);
  });
  CHECK(serving.kernels_compiled + serving.kernels_loaded == 0);
  CHECK(serving.copies_forced == 0);
}

TEST_CASE("attention at GPT-2's width has no kernels of its own for two or three tokens", "[cpu]") {
  const auto attend = [](std::int64_t tokens) {
    const Tensor x = testing::sample({12, tokens, 64});
    eval(nn::attention(x, x, x, {.causal = true}));
  };
  attend(4);
  const Stats shorter = stats_during([&] {
    attend(3);
    attend(2);
  });
  CHECK(shorter.kernels_compiled + shorter.kernels_loaded == 0);
}

TEST_CASE("a late step neither copies the cache nor repeats its grouped heads", "[large]") {
  const Llama model({});
  KvCache cache = model.make_cache(2048);
  const Tensor token = asarray({1});
  const auto step_after = [&](std::int64_t length) {
    generate(model, cache, prompt_of(length), 2);
    return stats_during([&] { eval(model.read(token, cache)); });
  };
  const Stats early = step_after(1000);
  const Stats late = step_after(2000);
  CHECK(late.copies_forced == 0);
  // The later step reads 1,024 more rows of each side once, and only its scores take more memory.
  const std::int64_t one_side = 2 * 1024 * 16 * 4;
  CHECK(late.bytes_moved - early.bytes_moved < 1.6 * 4 * one_side);
  CHECK(late.bytes_peak - early.bytes_peak < one_side);
  check_error([&] { eval(model.read(asarray({200}), cache, 1)); }, ErrorKind::Index, "embedding");
  CHECK_THROWS_AS(generate(model, cache, prompt_of(2049), 1), std::length_error);
}

TEST_CASE("threads that share a model give the answers that one gives, in flat memory", "[large]") {
  const Llama model({});
  const Device device = default_device();
  const auto serve = [&](int request) {
    const StreamScope scope{Stream(device)};
    KvCache cache = model.make_cache(64);
    return generate(model, cache, prompt_of(1 + 5 * request), 12, {.temperature = 1, .top_k = 20, .seed = 3})
        .tokens;
  };
  std::vector<Ids> answers(8);
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int request = 0; request < 8; ++request)
    threads.emplace_back([&, request] { answers[request] = serve(request); });
  threads.clear();

  const auto serve_all = [&] {
    for (int request = 0; request < 8; ++request) CHECK(serve(request) == answers[request]);
  };
  serve_all();
  const Stats again = stats_during(serve_all);
  CHECK(again.bytes_live == 0);
  CHECK(again.system_allocations == 0);
}

TEST_CASE("sampling keeps the tokens that its options say, at their chances") {
  const auto shares = [](const Sampling& sampling) {
    const Tensor logits = broadcast_to(log(asarray({0.1, 0.4, 0.2, 0.3})), {4000, 4});
    return mean(one_hot(examples::sample(logits, sampling, random::Generator(0)), 4), 0);
  };
  const double four_deviations = 0.032;
  check_values(shares({}), {0, 1, 0, 0});
  check_values(shares({.temperature = 1, .top_p = 0}), {0, 1, 0, 0});
  check_values(shares({.temperature = 1}), {0.1, 0.4, 0.2, 0.3}, four_deviations);
  check_values(shares({.temperature = 0.5}), {1 / 30.0, 16 / 30.0, 4 / 30.0, 9 / 30.0}, four_deviations);
  check_values(shares({.temperature = 1, .top_k = 3}), {0, 4 / 9.0, 2 / 9.0, 3 / 9.0}, four_deviations);
  check_values(shares({.temperature = 1, .top_p = 0.5}), {0, 4 / 7.0, 0, 3 / 7.0}, four_deviations);
}

TEST_CASE("a sentence's embedding does not depend on its padding") {
  const auto padded = [] {
    return MiniLm({})(asarray({{1, 7, 8, 2}, {1, 9, 2, 5}}), asarray({{1, 1, 1, 1}, {1, 1, 1, 0}}));
  };
  check_values(padded()[1], values(MiniLm({})(asarray({{1, 9, 2}}), ones({1, 3}))), 1e-5);
  check_values(norm(padded(), 2, -1), {1}, 1e-5);
  check_against_unfused_cpu(padded);
}

TEST_CASE("an image's logits do not depend on its batch") {
  const Tensor images = testing::sample({2, 3, 21, 18});
  const auto classify = [&] { return ResNet({})(images.to_device(default_device())); };
  check_values(classify()[1], values(ResNet({})(images[Slice{1}])), 1e-4);
  check_against_unfused_cpu(classify);
}

}  // namespace
}  // namespace tarry::testing
