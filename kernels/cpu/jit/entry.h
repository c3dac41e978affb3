#pragma once

#include <cstdint>

namespace tarry::cpu {

inline constexpr std::int64_t kCacheLine = 64;

/// Every generated function takes one array of 64-bit words, so one C++ type can call them all.
using Entry = void(const std::int64_t* words);

template <class Arguments>
void call(Entry* entry, const Arguments& words) {
  entry(reinterpret_cast<const std::int64_t*>(&words));
}

}  // namespace tarry::cpu
