#pragma once

#include <cstdint>
#include <list>
#include <string>

#include "tests/cuda/simulator/entry.h"

// Turns CUDA C++ into host code in which every memory access calls a check first. The libraries are kept in
// the folder that TARRY_SIMULATOR_CACHE names, and each source that is loaded is left in `used` below that,
// for the real NVRTC to compile afterwards.

namespace simulator {

struct Module;

struct Function {
  Module* module;
  std::string name;
  unsigned max_threads;
  unsigned most_dynamic_shared = 48 << 10;
  const Entry* entry = nullptr;
  std::uint64_t accesses = 0;  ///< Over all its runs.
};

struct Module {
  /// Finds the kernels in the source, and compiles nothing.
  Module(std::string source, int architecture);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  std::string source;
  int architecture;
  std::string key;
  std::list<Function> functions;
  int device = 0;
  bool optimized = false;
  bool unloaded = false;
};

/// Gives the functions of every module made so far their entries. What is not cached is compiled in one go
/// and unoptimised, since most kernels run once on little data.
void compile_new_modules();

/// Replaces the entries with optimised ones, for a module that has proved busy.
void optimize(Module& module);

}  // namespace simulator
