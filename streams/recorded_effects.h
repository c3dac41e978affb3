#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "streams/effect.h"
#include "streams/executable.h"

// The effects of a captured function. For each `Effect` that it uses, its calls form a chain from one token
// to another. In the recording, the first token is an input and the last an output.

namespace tarry {

/// The chains while the function runs.
class OpenChains {
 public:
  struct Chain {
    std::shared_ptr<EffectState> effect;
    Token first;  ///< Computed, since the effect's earlier calls are run when the chain starts.
    Token last;
  };

  /// The last token of the effect's chain, or null if it has none.
  Token* find(const EffectState& effect);
  Token& start(const std::shared_ptr<EffectState>& effect, Device device, const CallSite& site);

  const std::deque<Chain>& chains() const { return chains_; }
  /// Drops the calls, which a recording has taken over.
  void forget() { chains_.clear(); }
  /// Runs the calls, for a function that has turned out not to be replayable. Their queue takes flushes
  /// again.
  void run() noexcept;

 private:
  std::deque<Chain> chains_;
};

/// One chain in a recording's graph.
struct RecordedChain {
  /// Once it has expired, as when the function makes its own, each replay has a new one.
  std::weak_ptr<EffectState> effect;
  OpId first;
  OpId last;
};

/// While it lives, one replay has the turn of each of its effects.
class ReplayTurns {
 public:
  /// Submits the effects' earlier calls. Throws if one has failed.
  ReplayTurns(std::span<const RecordedChain> chains, const Graph& graph, Device device);

  void bind(Frame& frame, Executor& executor) const;
  /// After the run, makes each chain's last token its effect's latest.
  void hand_on(const Frame& frame) const;

 private:
  std::span<const RecordedChain> chains_;
  const Graph& graph_;
  Device device_;
  std::vector<std::shared_ptr<EffectState>> effects_;
  std::vector<EffectLock> turns_;
  std::vector<Token*> tokens_;
};

}  // namespace tarry
