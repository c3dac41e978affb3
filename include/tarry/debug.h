#pragma once

#include <string>

#include "tarry/export.h"

// Checks that every flush gets while they are on. A result that fails one throws when it is read, and the
// error names the op that is to blame and its line. They run a flush's ops again, custom ops among them.

namespace tarry {

/// Fails a result that has a NaN, or an infinity that an op made out of finite numbers. An infinity that was
/// given, as in a mask, is fine. Default: `TARRY_CHECK_NAN`, or off.
TARRY_API void set_check_nan(bool enabled);
TARRY_API bool check_nan_enabled();

/// Runs each flush unfused too, and fails it if the two disagree. Default: `TARRY_CHECK_FUSION`, or off.
TARRY_API void set_check_fusion(bool enabled);
TARRY_API bool check_fusion_enabled();

/// The version, and the devices, instruction sets and kernel cache that Tarry finds here.
TARRY_API std::string system_text();
TARRY_API std::string system_json();

}  // namespace tarry
