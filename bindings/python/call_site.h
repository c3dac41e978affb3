#pragma once

#include "bindings.h"

namespace tarry::python {

/// While it lives, this thread is recording a captured function. Its ops note their callers even if nothing
/// is watching, since a later profile sees only replays. The chains end at the function, since any line may
/// replay it.
class CapturedCallers {
 public:
  CapturedCallers();
  ~CapturedCallers();
  CapturedCallers(const CapturedCallers&) = delete;
  CapturedCallers& operator=(const CapturedCallers&) = delete;

 private:
  const void* outer_boundary_;
  bool outer_is_capturing_;
};

}  // namespace tarry::python
