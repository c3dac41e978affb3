#pragma once

#include <string_view>

// The HTML report, round the place for its data. page.cmake makes it from the files beside this one.

namespace tarry::inspect {

extern const std::string_view kPageBeforeData;
extern const std::string_view kPageAfterData;

}  // namespace tarry::inspect
