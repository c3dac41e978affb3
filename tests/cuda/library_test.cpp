#include "kernels/cuda/device/library.h"

#include "tests/cuda/support.h"

namespace tarry::testing {
namespace {

TEST_CASE("a kernel gets the definitions that it needs, in order, and no comments") {
  const std::string source = cuda::link_with_library("", "stored0 = tile_start(task, n, 64);");
  CHECK(count_of(source, "inline Index tile_start(") == 1);
  CHECK(source.find("inline Index peel(") < source.find("inline Index tile_start("));
  CHECK(count_of(source, "inline") == 2);
  CHECK(count_of(source, "template") == 0);
  CHECK(count_of(source, "//") == 0);
}

TEST_CASE("each definition of the device library is found by its name") {
  constexpr std::string_view kOpening = "\n\n/// `";
  const std::string_view text = cuda::kLibraryText;
  for (std::size_t at = 0; (at = text.find(kOpening, at)) != std::string_view::npos;) {
    at += kOpening.size();
    const std::string_view name = text.substr(at, text.find('`', at) - at);
    INFO(name);
    CHECK(count_of(cuda::link_with_library("", name), name) > 1);
  }
}

}  // namespace
}  // namespace tarry::testing
