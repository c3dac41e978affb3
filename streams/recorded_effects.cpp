#include "streams/recorded_effects.h"

#include <algorithm>

#include "streams/storage.h"

namespace tarry {

Token* OpenChains::find(const EffectState& effect) {
  const auto found = std::ranges::find(chains_, &effect, [](const Chain& each) { return each.effect.get(); });
  return found != chains_.end() ? &found->last : nullptr;
}

Token& OpenChains::start(const std::shared_ptr<EffectState>& effect, Device device, const CallSite& site) {
  const auto turn = effect->take_turn();
  const Token& latest = effect->token_on(device, site);
  latest.submit();
  chains_.push_back({effect, Token(latest.tensor()), Token(latest.tensor())});
  return chains_.back().last;
}

void OpenChains::run() noexcept try {
  std::vector<std::shared_ptr<EffectState>> effects;
  for (const Chain& chain : chains_) effects.push_back(chain.effect);
  const auto turns = take_turns(std::move(effects));
  for (const auto& [effect, first, last] : chains_) {
    Token& latest = effect->token_on(last.node()->device, last.node()->site);
    if (latest.node() != first.node()) latest.finish();  // Another thread has made calls meanwhile.
    if (!latest.node()->error) latest = Token(last.tensor());
  }
  for (const Chain& chain : chains_) chain.last.submit();
} catch (...) {  // NOLINT(bugprone-empty-catch): the calls stay pending, for the effect's next call or wait.
}

ReplayTurns::ReplayTurns(std::span<const RecordedChain> chains, const Graph& graph, Device device)
    : chains_(chains), graph_(graph), device_(device) {
  for (const RecordedChain& chain : chains) {
    std::shared_ptr<EffectState> effect = chain.effect.lock();
    effects_.push_back(effect ? std::move(effect) : std::make_shared<EffectState>());
  }
  turns_ = take_turns(effects_);
  for (std::size_t place = 0; place < chains.size(); ++place) {
    Token& token = effects_[place]->token_on(device, graph.ops[chains[place].last].site);
    token.submit();
    if (token.node()->error) throw Error(*token.node()->error);
    tokens_.push_back(&token);
  }
}

void ReplayTurns::bind(Frame& frame, Executor& executor) const {
  for (std::size_t place = 0; place < chains_.size(); ++place)
    frame.bind(chains_[place].first, tokens_[place]->node()->storage, executor);
}

void ReplayTurns::hand_on(const Frame& frame) const {
  const auto errors =
      frame.failures.empty() ? std::vector<std::shared_ptr<const Error>>() : frame.errors(graph_);
  for (std::size_t place = 0; place < chains_.size(); ++place) {
    const OpId id = chains_[place].last;
    const Tensor token = from_storage({frame.slots[id].owned}, {}, kTokenDType, device_, graph_.ops[id].site);
    if (!errors.empty() && errors[id]) mark_failed(token, errors[id]);
    *tokens_[place] = Token(token);
  }
}

}  // namespace tarry
