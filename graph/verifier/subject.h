#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "graph/fail.h"

namespace tarry {

/// The thing that is being checked, for the message: "value 12: its offset is an affine index".
struct Subject {
  std::string_view kind;
  std::ptrdiff_t number;

  void require(bool holds, std::string_view rule) const {
    if (!holds) internal_error(fmt::format("{} {} breaks the rule that {}", kind, number, rule));
  }
};

inline bool is_below(std::int64_t index, std::int64_t count) { return index >= 0 && index < count; }

}  // namespace tarry
