#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tarry::cuda {

/// One of CUDA's shared libraries, loaded at run time and never unloaded.
class Library {
 public:
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;

  /// The file that it came from.
  const std::string& path() const { return path_; }
  /// Throws if there is no such symbol.
  void* symbol(const char* name) const;
  /// Throws the error for a call that returned `status`.
  [[noreturn]] void fail(const char* function, int status) const;

 protected:
  /// Opens the file that the environment variable names or else, if it is unset, the first candidate that
  /// loads. Throws a device error that lists what was tried.
  Library(std::string_view title, const char* variable, std::vector<std::string> candidates);
  ~Library() = default;

 private:
  virtual std::string describe(int status) const = 0;

  void* handle_ = nullptr;
  std::string path_;
};

/// Where a toolkit library may be, newest first, in the major versions that a driver of `newest_major` runs.
std::vector<std::string> toolkit_candidates(std::string_view name, int newest_major);

/// A library's function. Calling it checks its status, so that no call goes unchecked by oversight.
template <class... Parameters>
class Checked {
 public:
  Checked(const Library& library, const char* name)
      : library_(library), name_(name), function_(reinterpret_cast<Function>(library.symbol(name))) {}

  void operator()(Parameters... arguments) const { check(attempt(arguments...)); }

  /// For a caller that has an answer to some failure.
  [[nodiscard]] int attempt(Parameters... arguments) const { return function_(arguments...); }
  void check(int status) const {
    if (status != 0) library_.fail(name_, status);
  }

 private:
  using Function = int (*)(Parameters...);

  const Library& library_;
  const char* name_;
  Function function_;
};

/// Makes a row of a table in api.h a member of its library.
#define TARRY_CHECKED_MEMBER(name, suffix, ...) const Checked<__VA_ARGS__> name{*this, #name #suffix};

}  // namespace tarry::cuda
