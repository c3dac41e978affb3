#include "tests/random/script.h"

#include <algorithm>

#include "tests/random/recipes.h"
#include "tests/support/machine_variant.h"

namespace tarry::testing {
namespace {

constexpr std::int64_t kSmallSizes[] = {1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12};
/// On both sides of every vector width, unrolling factor and tile size.
constexpr std::int64_t kMiddleSizes[] = {15, 16, 17, 24,  31,  32,  33,  48, 63,
                                         64, 65, 96, 127, 128, 130, 200, 257};
constexpr std::int64_t kLargeSizes[] = {384, 511, 1000, 1024, 2049, 4099, 9001, 20000, 70001};

std::array<std::int64_t, 4> random_sizes(Dice dice) {
  const auto small = [&] { return dice.pick(kSmallSizes); };
  const auto middle = [&] { return dice.pick(kMiddleSizes); };
  switch (dice.below(10)) {
    case 0: return {small(), small(), middle(), dice.pick(kLargeSizes)};
    case 1: return {small(), middle(), middle(), middle()};
    case 2:
    case 3: return {small(), small(), middle(), middle()};
    case 4:
    case 5: return {small(), small(), small(), small()};
    default: return {small(), small(), small(), middle()};
  }
}

/// An odd seed's are mostly near those of the seed before, so that only the guards tell their plans apart.
std::array<std::int64_t, 4> sizes_for(std::uint64_t seed) {
  Dice dice(Dice(seed).roll() + 1);
  if (seed % 2 == 0 || dice.one_in(4)) return random_sizes(dice);
  auto sizes = sizes_for(seed - 1);
  for (std::int64_t& size : sizes)
    size = std::max<std::int64_t>(1, size + dice.pick<std::int64_t>({-1, 0, 1, 2, size}));
  return sizes;
}

/// Its users get its operand `stand_in` instead.
Script without_line(Script script, int removed, int stand_in) {
  const Script::Line gone = script.lines[removed];
  script.lines.erase(script.lines.begin() + removed);
  for (Script::Line& line : script.lines) {
    for (int& operand : line.operands) {
      operand = operand == removed ? gone.operands[stand_in] : operand - (operand > removed ? 1 : 0);
    }
  }
  return script;
}

/// The boldest steps come first.
std::vector<Script> smaller_scripts(const Script& script) {
  std::vector<Script> smaller;
  const auto change = [&](bool possible, const auto& edit) {
    if (possible) edit(smaller.emplace_back(script));
  };
  const auto count = static_cast<int>(script.lines.size());
  for (int kept = 1; kept < count; ++kept) change(true, [&](Script& next) { next.lines.resize(kept); });
  for (int place = 0; place < std::ssize(script.sizes); ++place) {
    const std::int64_t size = script.sizes[place];
    for (const std::int64_t less : {std::int64_t{2}, size / 2, size - 1}) {
      change(less >= 2 && less < size && (size < 20 || less <= size / 2),
             [&](Script& next) { next.sizes[place] = less; });
    }
  }
  for (int place = count - 1; place >= 0; --place) {
    const Script::Line& line = script.lines[place];
    for (const int stand_in : {0, 1}) {
      change(place > 0, [&](Script& next) { next = without_line(next, place, stand_in); });
    }
    change(line.recipe != kStandInRecipe && place > 0,
           [&](Script& next) { next.lines[place].recipe = kStandInRecipe; });
    for (const auto flag :
         {&Script::Line::read, &Script::Line::held, &Script::Line::flushed, &Script::Line::on_other_stream}) {
      change(line.*flag, [&](Script& next) { next.lines[place].*flag = false; });
    }
  }
  change(script.differentiable, [](Script& next) { next.differentiable = false; });
  change(script.eager, [](Script& next) { next.eager = false; });
  change(script.replay_seed != 0, [](Script& next) { next.replay_seed = 0; });
  change(script.read_order != 0, [](Script& next) { next.read_order = 0; });
  change(script.threads != 1, [](Script& next) { next.threads = 1; });
  change(script.queue_ops != 0, [](Script& next) { next.queue_ops = 0; });
  change(script.vector_level != 0, [](Script& next) { next.vector_level = 0; });
  change(script.scale != 0, [](Script& next) { next.scale = 0; });
  return smaller;
}

}  // namespace

Script random_script(std::uint64_t seed) {
  Dice dice(Dice(seed / 2).roll());
  Script script{.sizes = sizes_for(seed), .differentiable = dice.one_in(3), .eager = dice.one_in(2)};
  script.replay_seed = dice.roll();
  script.read_order = dice.one_in(3) ? 0 : dice.roll();
  script.threads = dice.pick({1, 2, 3, 7});
  script.queue_ops = dice.one_in(6) ? 2 + static_cast<int>(dice.below(12)) : 0;
  script.vector_level = static_cast<int>(dice.below(MachineVariant::kVectorLevels));
  script.scale = static_cast<int>(dice.below(MachineVariant::kScales));

  script.lines.push_back({kInputRecipe, dice.roll(), {0, 0}});
  const std::int64_t length = 2 + dice.below(dice.one_in(6) ? 24 : 9);
  for (int place = 1; place <= length; ++place) {
    const auto earlier = [&] { return static_cast<int>(dice.below(place)); };
    const bool is_gradient = script.differentiable && (place == length || dice.one_in(10));
    const int gradient = place == length && !dice.one_in(4) ? kLossGradientRecipe : kGradientRecipe;
    script.lines.push_back(
        {.recipe = is_gradient ? gradient : random_recipe(dice),
         .seed = dice.roll(),
         .operands = {dice.one_in(5) ? earlier() : place - 1, std::max(earlier(), earlier())},
         .read = dice.one_in(10),
         .held = dice.one_in(4),
         .flushed = dice.one_in(5),
         .on_other_stream = dice.one_in(16)});
  }
  return script;
}

Script shrink(Script script, const std::function<bool(const Script&)>& fails) {
  for (;;) {
    const std::vector<Script> smaller = smaller_scripts(script);
    const auto failing = std::ranges::find_if(smaller, fails);
    if (failing == smaller.end()) return script;
    script = *failing;
  }
}

}  // namespace tarry::testing
