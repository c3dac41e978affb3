#pragma once

#include <cstddef>
#include <map>
#include <mutex>

#include "kernels/cpu/jit/jit.h"

// Some generated functions serve all kernels. Each takes a struct of words, is compiled on first use, and
// stays.

#define TARRY_WORD_OF(Arguments, field) static_cast<int>(offsetof(Arguments, field) / sizeof(std::int64_t))

namespace tarry::cpu {

/// Builds a thing once for each instruction set and key. `build` fills it in, and returns the code to keep
/// loaded.
template <class Thing, class Key>
const Thing& once(const InstructionSet& set, const Key& key, auto build) {
  static std::mutex mutex;
  static std::map<std::pair<const InstructionSet*, Key>, std::pair<Thing, std::shared_ptr<const Code>>> built;
  const std::lock_guard lock(mutex);
  auto& [thing, code] = built[{&set, key}];
  if (!code) code = build(thing);
  return thing;
}

}  // namespace tarry::cpu
