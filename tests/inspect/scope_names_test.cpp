// The names of scopes, which a server may make anew for every request.

#include "inspect/names.h"
#include "streams/thread_state.h"
#include "tarry/tarry.h"
#include "tests/support/harness.h"

namespace tarry::testing {
namespace {

/// Opens and closes 40 MB of distinct names, and gives the first one's id.
std::uint32_t serve_requests() {
  std::uint32_t first = 0;
  for (int request = 0; request < 400; ++request) {
    const NameScope scope(std::to_string(request) + std::string(100'000, '.'));
    if (request == 0) first = this_thread().scope;
  }
  return first;
}

TEST_CASE("old scope names are forgotten, and new ones are still shown") {
  CHECK(inspect::scope_path(serve_requests()).empty());
  const NameScope scope("the latest");
  CHECK(explain(ones({2}) + 1).json().find("the latest") != std::string::npos);
}

TEST_CASE("a scope that is open, in a report or in a captured function keeps its name") {
  const auto named_op = [](const char* name, const Tensor& x) {
    const NameScope scope(name);
    return x + 1;
  };
  const Report report = explain(named_op("reported", ones({2})));
  const auto function = capture([&](const Tensor& x) { return named_op("captured", x); });
  const Tensor argument = stored(ones({2}));
  function(argument);
  const NameScope outer("open");
  serve_requests();

  CHECK(report.json().find("reported") != std::string::npos);
  CHECK(explain(named_op("inner", ones({2}))).json().find("open/inner") != std::string::npos);
  const Profile profile;
  function(argument);
  profile.stop();
  CHECK(profile.kernels().at(0).scope == "captured");
}

}  // namespace
}  // namespace tarry::testing
