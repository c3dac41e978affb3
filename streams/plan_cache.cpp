#include "streams/plan_cache.h"

#include <algorithm>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "streams/tuning.h"

namespace tarry {
namespace {

std::string_view as_text(std::span<const std::uint32_t> key) {
  return {reinterpret_cast<const char*>(key.data()), key.size_bytes()};
}

}  // namespace

std::size_t PlanCache::Hash::operator()(std::string_view key) const {
  return XXH3_64bits(key.data(), key.size());
}

PlanCache::Structure* PlanCache::touch(std::string_view key) {
  if (!recent_.empty() && recent_.front().key == key) return &recent_.front();
  const auto place = places_.find(key);
  if (place == places_.end()) return nullptr;
  recent_.splice(recent_.begin(), recent_, place->second);
  return &recent_.front();
}

Executable* PlanCache::find(std::span<const std::uint32_t> key, std::span<const std::int64_t> parameters) {
  Structure* const structure = touch(as_text(key));
  if (structure == nullptr) return nullptr;
  auto& variants = structure->variants;
  for (auto variant = variants.begin(); variant != variants.end(); ++variant) {
    if (!(*variant)->fit(parameters)) continue;
    variants.splice(variants.begin(), variants, variant);
    return variants.front().get();
  }
  return nullptr;
}

const Plan* PlanCache::latest(std::span<const std::uint32_t> key) {
  const Structure* const structure = touch(as_text(key));
  return structure != nullptr && !structure->variants.empty() ? &structure->variants.front()->plan()
                                                              : nullptr;
}

Executable& PlanCache::add(std::span<const std::uint32_t> key, std::unique_ptr<Executable> executable) {
  if (touch(as_text(key)) == nullptr) {
    adapt_capacity(as_text(key));
    std::list<Structure> added(1);
    added.front().key = as_text(key);
    places_.emplace(added.front().key, added.begin());
    recent_.splice(recent_.begin(), added);
  }
  auto& variants = recent_.front().variants;
  variants.push_front(std::move(executable));
  if (variants.size() > kPlansKeptPerKey) {
    variants.pop_back();
  } else {
    weight_ += key.size_bytes() + kPlanWeight;
  }
  while (weight_ > capacity_ && recent_.size() > 1) drop_oldest();
  return *variants.front();
}

/// A training step that goes through more plans than fit would miss on every one, each time round.
void PlanCache::adapt_capacity(std::string_view missed) {
  const std::size_t weight = missed.size() + kPlanWeight;
  const bool was_dropped = std::ranges::count(dropped_, Hash()(missed), &Dropped::hash) > 0;
  capacity_ = was_dropped ? std::min(capacity_ + weight, kMostPlanCacheGrowth * least_capacity_)
                          : std::max(capacity_, least_capacity_ + weight) - weight;
}

void PlanCache::drop_oldest() {
  const Structure& oldest = recent_.back();
  const std::size_t weight = oldest.variants.size() * (oldest.key.size() + kPlanWeight);
  dropped_.push_back({Hash()(oldest.key), weight});
  dropped_weight_ += weight;
  for (; dropped_weight_ > (kMostPlanCacheGrowth - 1) * least_capacity_; dropped_.pop_front())
    dropped_weight_ -= dropped_.front().weight;
  weight_ -= weight;
  places_.erase(oldest.key);
  recent_.pop_back();
}

}  // namespace tarry
