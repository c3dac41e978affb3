#include "streams/effect.h"

#include <algorithm>

#include "graph/fail.h"
#include "runtime/cuda/timeline.h"
#include "streams/queue.h"
#include "streams/recording.h"
#include "streams/storage.h"

namespace tarry {

void Token::submit() const {
  if (node_->pending()) node_->queue->flush({&node_, 1}, FlushCause::OtherStream);
}

void Token::finish() const {
  if (node_->pending()) node_->queue->flush({&node_, 1}, FlushCause::Eval);
  if (node_->storage.buffer) cuda::Timeline::finish_writing(*node_->storage.buffer);
}

EffectLock EffectState::take_turn() {
  std::unique_lock turn(mutex_, std::try_to_lock);
  if (turn) return turn;
  Wait wait;  // The holder may be flushing, and need Python's lock to get back.
  wait.begin();
  turn.lock();
  return turn;
}

Token& EffectState::token_on(Device device, const CallSite& site) {
  if (latest_.node() != nullptr && latest_.node()->device == device) return latest_;
  const std::byte unused{};
  const Tensor first = from_host({&unused, 1}, {}, kTokenDType, device, site);
  if (std::shared_ptr<const Error> error = reset()) mark_failed(first, std::move(error));
  return latest_ = Token(first);
}

std::shared_ptr<const Error> EffectState::reset() {
  if (latest_.node() == nullptr) return nullptr;
  latest_.finish();
  return std::exchange(latest_, {}).node()->error;
}

std::vector<EffectLock> take_turns(std::vector<std::shared_ptr<EffectState>> effects) {
  std::ranges::sort(effects);
  std::vector<EffectLock> turns;
  for (const auto& effect : effects) turns.push_back(effect->take_turn());
  return turns;
}

Effect::Effect() : state_(std::make_shared<EffectState>()) {}

void Effect::wait(CallSite site) const {
  site = site.named("wait");
  if (Recording::in_progress() != 0)
    fail(site, ErrorKind::Value, "it is called inside a captured function, where nothing is computed yet");
  const FlushSite asking(site);
  const auto turn = state_->take_turn();
  if (const std::shared_ptr<const Error> error = state_->reset()) throw Error(*error);
}

}  // namespace tarry
