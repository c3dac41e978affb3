#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace tarry {

/// Machine code that is loaded and ready to run. Each back end has its own kind.
class Module {
 public:
  virtual ~Module() = default;
};

/// Turns one back end's source text into modules. Several threads may use it at once.
class Compiler {
 public:
  virtual ~Compiler() = default;

  /// All that decides the binary, besides the source: the compiler's version, its flags and the resolved
  /// target.
  virtual const std::string& identity() const = 0;
  virtual std::string compile(const std::string& source) const = 0;
  virtual std::shared_ptr<const Module> load(const std::string& binary) const = 0;
};

/// The module for this source: from memory, else from the disk cache, else compiled and kept in both.
/// Threads that ask for one source at once compile it once. The compiler must never be destroyed.
std::shared_ptr<const Module> cached_module(const Compiler& compiler, const std::string& source);

enum class ModuleSource : std::uint8_t { Memory, Disk, Compiler };
/// For traces: the slowest source that this thread has needed since the last call.
ModuleSource take_module_source();

}  // namespace tarry
