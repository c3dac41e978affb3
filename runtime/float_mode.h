#pragma once

#include <cfenv>

namespace tarry {

/// While it lives, this thread rounds to nearest, keeps subnormals and traps on nothing, whatever the host
/// program has set. The host's mode is then put back. Where that is the default already, it costs two reads
/// of registers.
class DefaultFloatMode {
 public:
  DefaultFloatMode();
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() {
    if (changed_) std::fesetenv(&hosts_);
  }

 private:
  bool changed_;
  std::fenv_t hosts_;
};

}  // namespace tarry
