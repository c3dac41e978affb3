#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "streams/observer.h"

namespace tarry::testing {

/// Counts how often each kind of op and each path of the optimizer comes up, so that the programs
/// cannot drift away from one unnoticed.
class Reach final : public Observer {
 public:
  /// Starts with every count at zero.
  Reach();

  void flush_started(const Flush& flush) override;
  const std::map<std::string, std::int64_t>& counts() const { return counts_; }

 private:
  std::map<std::string, std::int64_t> counts_;
};

}  // namespace tarry::testing
