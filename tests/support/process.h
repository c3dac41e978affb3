#pragma once

#include <functional>
#include <string>

namespace tarry::testing {

/// A forked process. It cannot use Catch2, so it reports in words.
class Child {
 public:
  /// The process is ended if `body` takes over five minutes.
  explicit Child(const std::function<std::string()>& body);

  /// What the body returned or threw, or how the process died. Call it once.
  std::string wait() const;
  void kill() const;

 private:
  int id_;
  int pipe_;
};

}  // namespace tarry::testing
