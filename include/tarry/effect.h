#pragma once

#include <memory>

#include "tarry/error.h"

namespace tarry {

class EffectState;

/// An effect token, for calls that do more than compute their results, such as logging or communication.
/// Calls that share one run once each, in the order recorded, even if nobody reads their results: at the next
/// flush of their stream, or before a later call of the token. Copies are the same token, and any thread may
/// use it.
///
/// When a call fails, or cannot run since an operand has, the token's later calls are not run either. Their
/// results carry the same error.
class TARRY_API Effect {
 public:
  Effect();
  // Never moved from, so that every `Effect` is a token.
  Effect(const Effect&) = default;
  Effect& operator=(const Effect&) = default;

  /// Runs the calls recorded so far, and waits for them. If one has failed it throws that error, once, and
  /// calls recorded afterwards run again.
  void wait(CallSite site = CallSite()) const;

  friend bool operator==(const Effect&, const Effect&) = default;

 private:
  friend class EffectState;
  std::shared_ptr<EffectState> state_;
};

}  // namespace tarry
