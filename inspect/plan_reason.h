#pragma once

#include <span>
#include <string>

#include "inspect/analysis.h"
#include "streams/observer.h"

namespace tarry::inspect {

/// Why no cached plan would do for a flush that made a new one. `analysis` is that flush's, and `earlier` are
/// the graphs that were seen before it, oldest first.
std::string plan_reason(const Flush& flush, const Analysis& analysis, std::span<const Analysis> earlier);

}  // namespace tarry::inspect
