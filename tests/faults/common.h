#pragma once

#include "tarry/async.h"
#include "tarry/tarry.h"
#include "tests/support/harness.h"

/// A test case that runs fused and then unfused.
#define FAULT_TEST(...) FAULT_TEST_AT(__LINE__, __VA_ARGS__)
#define FAULT_TEST_AT(line, ...) FAULT_TEST_NAMED(line, __VA_ARGS__)
#define FAULT_TEST_NAMED(line, ...)                            \
  void checks_##line();                                        \
  TEST_CASE(__VA_ARGS__) { fused_and_unfused(checks_##line); } \
  void checks_##line()

namespace tarry::testing {

inline Tensor floats(const Values& elements) {
  return from_vector<float>({elements.begin(), elements.end()}, {std::ssize(elements)});
}

}  // namespace tarry::testing
