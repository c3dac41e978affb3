#pragma once

#include <bit>
#include <cstddef>
#include <map>
#include <mutex>

#include "kernels/cpu/jit/entry.h"
#include "kernels/cpu/jit/ir.h"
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

/// One function on unsigned elements of so many bytes.
inline Entry* shared_function(const InstructionSet& set, const char* name, int element_bytes,
                              void (*emit)(Ir&, DType)) {
  const DType dtype = dtype_with(DTypeKind::Unsigned, element_bytes);
  return once<Entry*>(set, std::pair(std::string_view(name), dtype), [&](Entry*& entry) {
    Ir ir(set);
    ir.function(name, [&] { emit(ir, dtype); });
    auto code = compile(set, ir.module());
    entry = code->function<Entry>(name);
    return code;
  });
}

}  // namespace tarry::cpu
