#include "common/generation.h"

#include <limits>

#include "common/timing.h"

namespace examples {

using tarry::Slice;

KvCache::KvCache(std::int64_t layers, std::int64_t heads, std::int64_t capacity, std::int64_t features) {
  for (std::vector<Tensor>* side : {&keys_, &values_}) {
    while (std::ssize(*side) < layers) eval(side->emplace_back(tarry::zeros({heads, capacity, features})));
  }
}

Slice KvCache::extend(std::int64_t tokens) {
  const std::int64_t length = *step_.stop + tokens;
  if (length > keys_.front().shape(1)) {
    throw std::length_error(
        fmt::format("{} tokens do not fit a context of {}", length, keys_.front().shape(1)));
  }
  return step_ = {step_.stop, length};
}

Tensor KvCache::attend(std::size_t layer, const Tensor& query, const Tensor& key, const Tensor& value) {
  slice_assign(keys_[layer], {Slice{}, step_}, key);
  slice_assign(values_[layer], {Slice{}, step_}, value);
  const auto so_far = [&](const Tensor& side) { return slice(side, /*axis=*/1, 0, *step_.stop); };
  return nn::attention(query, so_far(keys_[layer]), so_far(values_[layer]), {.causal = true});
}

Tensor sample(const Tensor& logits, const Sampling& sampling, const tarry::random::Generator& generator) {
  if (sampling.temperature == 0) return argmax(logits, -1);
  const auto draw = [&](const Tensor& from) {
    return tarry::random::categorical(from, -1, {.generator = generator});
  };
  if (sampling.top_k == 0 && sampling.top_p >= 1) return draw(logits / sampling.temperature);

  const std::int64_t all = logits.shape(-1);
  const auto [likeliest, ids] = topk(logits, sampling.top_k > 0 ? std::min(sampling.top_k, all) : all);
  Tensor kept = likeliest / sampling.temperature;
  if (sampling.top_p < 1) {
    const Tensor chances = nn::softmax(kept);
    const Tensor chance_of_likelier = cumulative_sum(chances, -1) - chances;
    kept = where(chance_of_likelier <= sampling.top_p, kept, -std::numeric_limits<double>::infinity());
  }
  return squeeze(take_along_axis(ids, expand_dims(draw(kept), -1)), -1);
}

Generation generate(const LanguageModel& model, KvCache& cache, const std::vector<std::int64_t>& prompt,
                    std::int64_t count, const Sampling& sampling) {
  const tarry::random::Generator generator(sampling.seed);
  Generation result;
  Tensor input = tarry::from_vector(prompt, {std::ssize(prompt)});
  cache.clear();
  while (std::ssize(result.tokens) < count) {
    (result.tokens.empty() ? result.prompt_seconds : result.decode_seconds) += seconds_for([&] {
      input = sample(model.forward(input, cache), sampling, generator);
      result.tokens.push_back(input.item<std::int64_t>());  // All of the step runs here.
    });
  }
  return result;
}

void warm_up(const LanguageModel& model, KvCache& cache, std::int64_t longest, const Sampling& sampling) {
  // Sizes are launch arguments. Only a few coarse classes of them get kernels of their own.
  for (const std::int64_t length :
       {std::int64_t{1}, std::int64_t{4}, std::int64_t{16}, std::int64_t{64}, longest}) {
    generate(model, cache, std::vector<std::int64_t>(std::min(length, longest)), /*count=*/2, sampling);
  }
}

}  // namespace examples
