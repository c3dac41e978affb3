// Sites that name their callers.

#include <thread>

#include "tests/inspect/support.h"

namespace tarry::testing {
namespace {

Tensor dense(const Tensor& x, const CallSite& caller) {
  return matmul(x, x, called_from(CallSite("layers.cpp", 12), caller));
}

TEST_CASE("a chain is kept once, and outlives the names that it was made from") {
  const auto chain = [](std::uint32_t line) {
    const std::string files[] = {"layers.cpp", "model.cpp", "main.cpp"};
    return called_from(CallSite(files[0].c_str(), 12).named("dense"),
                       called_from(CallSite(files[1].c_str(), 40), CallSite(files[2].c_str(), line)));
  };
  const CallSite site = chain(7);
  CHECK(to_string(site) == "layers.cpp:12 < model.cpp:40 < main.cpp:7");
  CHECK(std::string_view(site.file) == "layers.cpp");
  CHECK(std::string_view(site.op) == "dense");
  CHECK(caller_of(site)->line == 40);
  CHECK(static_cast<const void*>(chain(7).file) == site.file);
  CHECK(to_string(chain(8)) == "layers.cpp:12 < model.cpp:40 < main.cpp:8");
  CHECK(caller_of(CallSite()) == nullptr);
  CHECK(caller_of(called_from(CallSite(), CallSite("", 0))) == nullptr);
}

TEST_CASE("reports and errors name the caller that a helper passes on") {
  const Tensor y = dense(dense(ramp({4, 4}), CallSite("model.cpp", 40)), CallSite("model.cpp", 41));
  const std::string text = explain(y).text();
  check_has(text, "layers.cpp:12 < model.cpp:40");
  check_has(text, "layers.cpp:12 < model.cpp:41");
  try {
    dense(ramp({2, 3}), CallSite("model.cpp", 42));
    FAIL("the shapes do not fit");
  } catch (const Error& error) {
    check_has(error.what(), "(at layers.cpp:12 < model.cpp:42)");
  }
}

TEST_CASE("threads that make the same chains at once get the same ones") {
  std::vector<std::string> texts[2];
  std::vector<const void*> files[2];
  const auto make_chains = [&](int thread) {
    for (std::uint32_t line = 1; line <= 200; ++line) {
      const CallSite site = called_from(CallSite("layers.cpp", 12), CallSite("threads.cpp", line));
      texts[thread].push_back(to_string(site));
      files[thread].push_back(site.file);
    }
  };
  std::thread other(make_chains, 1);
  make_chains(0);
  other.join();
  CHECK(files[0] == files[1]);
  CHECK(texts[1].back() == "layers.cpp:12 < threads.cpp:200");
}

}  // namespace
}  // namespace tarry::testing
