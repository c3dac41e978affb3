#include "runtime/float_mode.h"

#if defined(__x86_64__)
#include <fpu_control.h>
#endif

namespace tarry {
namespace {

/// Saving and setting the whole environment takes longer than a small kernel does.
bool is_surely_default() {
#if defined(__x86_64__)
  constexpr unsigned kDefaultMxcsr = 0x1f80;
  constexpr unsigned kExceptionFlags = 0x3f;
  fpu_control_t x87 = 0;
  _FPU_GETCW(x87);
  return (__builtin_ia32_stmxcsr() & ~kExceptionFlags) == kDefaultMxcsr && x87 == _FPU_DEFAULT;
#else
  return false;
#endif
}

}  // namespace

DefaultFloatMode::DefaultFloatMode() : changed_(!is_surely_default()) {
  if (!changed_) return;
  std::fegetenv(&hosts_);
  std::fesetenv(FE_DFL_ENV);
}

}  // namespace tarry
