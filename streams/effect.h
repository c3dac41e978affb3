#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "runtime/fork.h"
#include "streams/node.h"
#include "tarry/effect.h"

// How calls with an effect run once each, in order:
// - Each takes the token that the one before gave (graph/extern_call.h), so order, streams and failures work
//   as they do for any operand.
// - The queue holds each pending token, and makes it a root of every flush.
// - A captured function records a chain of its own, and each replay hangs that on the effect's latest token.

namespace tarry {

/// A reference to a token's node. It is no `Tensor`, which a captured function would take for one of the
/// tensors outside it.
class Token {
 public:
  Token() = default;
  explicit Token(const Tensor& tensor) : node_(Handle::node(tensor)) {
    node_->references.fetch_add(1, std::memory_order_relaxed);
  }
  Token(Token&& other) noexcept : node_(std::exchange(other.node_, nullptr)) {}
  Token& operator=(Token&& other) noexcept {
    std::swap(node_, other.node_);
    return *this;
  }
  ~Token() { Handle::adopt(node_); }

  Node* node() const { return node_; }
  Tensor tensor() const { return Handle::share(node_); }

  /// Has its call run, if that is pending. On a GPU the work may only have been submitted.
  void submit() const;
  /// The same, and waits.
  void finish() const;

 private:
  Node* node_ = nullptr;
};

using EffectLock = std::unique_lock<ForkSafeMutex>;

/// What the copies of an `Effect` share.
class EffectState {
 public:
  static const std::shared_ptr<EffectState>& of(const Effect& effect) { return effect.state_; }

  /// Guards the rest. It is taken before any queue's lock.
  [[nodiscard]] EffectLock take_turn();

  /// The token that the next call on `device` takes, and then replaces. Calls on another device finish first.
  Token& token_on(Device device, const CallSite& site);
  /// Finishes the calls so far, and starts afresh. Gives the error of the one that failed, if any.
  std::shared_ptr<const Error> reset();

 private:
  ForkSafeMutex mutex_;
  Token latest_;  ///< Null before the first call.
};

/// Takes the turns of several effects, in an order that cannot deadlock.
std::vector<EffectLock> take_turns(std::vector<std::shared_ptr<EffectState>> effects);

}  // namespace tarry
