#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "tarry/export.h"

namespace tarry {

/// Where a tensor call was made. As a default argument it records the caller's line, and a function built
/// from tensor calls can pass its own on, so that errors point at the code that uses it.
struct CallSite {
  /// The `line` of a place that has a name and no lines, such as a model's node. `file` is then that name.
  static constexpr std::uint32_t kNamedPlace = UINT32_MAX;

  const char* file;
  const char* op = nullptr;  ///< The outermost named call.
  std::uint32_t line;
  std::uint32_t scope = 0;  ///< The `NameScope` around the call. Recording sets it.

  /// `file` must outlive every tensor recorded with this site.
  explicit constexpr CallSite(const char* file = __builtin_FILE(), std::uint32_t line = __builtin_LINE())
      : file(file), line(line) {}

  /// This site under the name `name`, unless an outer call has named it already.
  constexpr CallSite named(const char* name) const {
    CallSite site = *this;
    if (site.op == nullptr) site.op = name;
    return site;
  }
};

enum class ErrorKind : std::uint8_t {
  Value,     ///< A bad shape, axis or argument.
  Type,      ///< A dtype that the op does not take.
  Index,     ///< An index out of range.
  Memory,    ///< An allocation failed.
  File,      ///< A file is missing or damaged.
  Device,    ///< A device is missing, or refused a call.
  Compile,   ///< A new kernel is needed, and compiling is not allowed.
  Internal,  ///< A fault in Tarry.
};

/// Everything that Tarry throws. The runtime stays usable afterwards.
class TARRY_API Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace tarry
