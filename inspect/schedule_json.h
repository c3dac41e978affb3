#pragma once

#include <nlohmann/json_fwd.hpp>

#include "inspect/schedule.h"

// A schedule has the same JSON in reports and in traces.

namespace tarry::inspect {

class Field;

nlohmann::ordered_json json_of(const Schedule& schedule);
/// `ops` is how many its graph has.
Schedule schedule_from(const Field& json, std::size_t ops);

}  // namespace tarry::inspect
