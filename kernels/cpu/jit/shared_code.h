#pragma once

#include <bit>
#include <cstddef>
#include <map>
#include <mutex>

#include "kernels/cpu/jit/entry.h"
#include "kernels/cpu/jit/ir.h"
#include "kernels/cpu/jit/jit.h"

// Generated functions that all kernels share, such as the microkernels. Each takes a struct of 64-bit words,
// is compiled on first use, and is never unloaded.

/// The position of a field in such a struct, for `Ir::word`.
#define TARRY_WORD_OF(Arguments, field) static_cast<int>(offsetof(Arguments, field) / sizeof(std::int64_t))

namespace tarry::cpu {

/// Builds a thing once for each instruction set and key. `build` fills it in, and returns the modules to keep
/// loaded.
template <class Thing, class Key>
const Thing& once(const InstructionSet& set, const Key& key, auto build) {
  static std::mutex mutex;
  static std::map<std::pair<const InstructionSet*, Key>, std::pair<Thing, Modules>> built;
  const std::lock_guard lock(mutex);
  auto& [thing, modules] = built[{&set, key}];
  if (modules.empty()) modules = build(thing);
  return thing;
}

/// A function that only moves or compares elements, so that one copy serves each size: `emit` gets the
/// unsigned dtype of `element_bytes`.
inline Entry* shared_function(const InstructionSet& set, const char* name, int element_bytes,
                              void (*emit)(Ir&, DType)) {
  const DType dtype = dtype_with(DTypeKind::Unsigned, element_bytes);
  return once<Entry*>(set, std::pair(std::string_view(name), dtype), [&](Entry*& entry) {
    Ir ir(set);
    ir.function(name, [&] { emit(ir, dtype); });
    auto code = compile(set, ir.module());
    entry = code->function<Entry>(name);
    return Modules{code};
  });
}

}  // namespace tarry::cpu
