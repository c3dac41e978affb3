#pragma once

#include <cstdint>

namespace tarry::cpu {

/// Every generated function takes one array of 64-bit words, so one C++ type can call them all.
using Entry = void(const std::int64_t* words);

template <class Arguments>
void call(Entry* entry, const Arguments& words) {
  entry(reinterpret_cast<const std::int64_t*>(&words));
}

}  // namespace tarry::cpu
