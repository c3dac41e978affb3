#include <filesystem>

#include "tarry/format.h"
#include "tarry/tarry.h"
#include "tests/support/harness.h"
#include "tests/support/process.h"

namespace tarry::testing {
namespace {

/// A process that needs kernels which this one has never had. It reports their results, and its compiles.
Child start_newcomer() {
  return Child([] {
    const Tensor x = asarray({{1, 2}, {3, 4}}, DType::Int16);
    std::string report;
    const Stats moved = stats_during([&] {
      for (const Tensor& y : {max(x ^ 5), min(x | 8), max(matmul(x, x))})
        report += fmt::format("{} ", values(y)[0]);
    });
    return report + (moved.kernels_compiled > 0 ? "compiled" : "loaded");
  });
}

TEST_CASE("a second process compiles nothing, and mends what is damaged", "[cpu]") {
  const SettingsGuard guard;
  const TemporaryFolder folder;
  set_cache_dir(folder.path());
  CHECK(start_newcomer().wait() == "7 9 22 compiled");
  CHECK(start_newcomer().wait() == "7 9 22 loaded");
  for (const auto& entry : std::filesystem::directory_iterator(folder.path())) {
    std::filesystem::resize_file(entry, entry.file_size() / 2);
  }
  CHECK(start_newcomer().wait() == "7 9 22 compiled");
  CHECK(start_newcomer().wait() == "7 9 22 loaded");
}

TEST_CASE("sixteen processes compile into one cache, and some are killed meanwhile", "[cpu]") {
  const SettingsGuard guard;
  const TemporaryFolder folder;
  set_cache_dir(folder.path());
  std::vector<Child> children;
  for (int child = 0; child < 16; ++child) {
    children.push_back(start_newcomer());
    if (child % 4 == 3) children[child - 3].kill();
  }
  for (int child = 0; child < 16; ++child) {
    const std::string report = children[child].wait();
    INFO(report);
    CHECK((report.starts_with("7 9 22 ") || (child % 4 == 0 && report == "died of signal 9")));
  }
  CHECK(start_newcomer().wait() == "7 9 22 loaded");
}

}  // namespace
}  // namespace tarry::testing
