#include "common/generation.h"

#include <bit>
#include <limits>

#include "common/timing.h"

namespace examples {

using tarry::Slice;

KvCache::KvCache(std::int64_t layers, std::int64_t heads, std::int64_t capacity, std::int64_t features)
    : capacity(capacity) {
  while (std::ssize(sides) < 2 * layers) eval(sides.emplace_back(tarry::zeros({heads, capacity, features})));
}

Tensor Pass::attend(std::size_t layer, const Tensor& query, const Tensor& key, const Tensor& value) {
  const auto with = [&](Tensor& side, const Tensor& rows) {
    slice_assign(side, {Slice{}, positions}, rows);
    return slice(side, /*axis=*/1, 0, visible);
  };
  const Tensor keys = with(sides[2 * layer], key);
  return nn::attention(query, keys, with(sides[2 * layer + 1], value), masking);
}

// A captured function has fixed shapes. So the position is a tensor, and a mask hides the end of the cache.
LanguageModel::LanguageModel()
    : step_(tarry::capture([this](const Tensor& token, const Tensor& position, std::vector<Tensor> sides,
                                  std::int64_t visible) {
        Pass pass{sides, position, visible, {.mask = tarry::arange(visible) <= position}};
        Tensor logits = forward(token, pass, 1);
        sides.push_back(std::move(logits));
        return sides;
      })) {}

Tensor LanguageModel::read(const Tensor& tokens, KvCache& cache, std::int64_t wanted) const {
  const std::int64_t start = cache.length;
  const std::int64_t end = start + tokens.size();
  if (end > cache.capacity) {
    throw std::length_error(fmt::format("{} tokens do not fit a context of {}", end, cache.capacity));
  }
  if (tokens.size() != 1) {
    Pass pass{cache.sides, Slice{start, end}, end, {.causal = true}};
    Tensor logits = forward(tokens, pass, wanted);
    cache.length = end;
    return logits;
  }

  // One recording serves a stretch of steps, which read at most an eighth more of the cache than they need.
  const auto stretch = static_cast<std::int64_t>(std::bit_floor(std::max<std::uint64_t>(32, end / 8)));
  const std::int64_t visible = std::min((start / stretch + 1) * stretch, cache.capacity);
  cache.sides = step_(tokens, tarry::asarray({start}), std::move(cache.sides), visible);
  Tensor logits = std::move(cache.sides.back());
  cache.sides.pop_back();
  cache.length = end;
  return logits;
}

Tensor sample(const Tensor& logits, const Sampling& sampling, const tarry::random::Generator& generator) {
  if (!(sampling.temperature >= 0)) throw std::invalid_argument("the temperature must be 0 or more");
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
  cache.length = 0;
  while (std::ssize(result.tokens) < count) {
    double& seconds = result.tokens.empty() ? result.prompt_seconds : result.decode_seconds;
    seconds += seconds_for([&] {
      input = sample(model.read(input, cache), sampling, generator);
      result.tokens.push_back(input.item<std::int64_t>());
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
