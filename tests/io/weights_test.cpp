// What it costs in memory to multiply by a weight from a file.

#include <fcntl.h>
#include <unistd.h>

#include "tarry/tarry.h"
#include "tests/support/harness.h"

namespace tarry::testing {
namespace {

/// Whether this process has the page in its page table, by the kernel's pagemap.
bool is_resident(const void* address) {
  const int pagemap = open("/proc/self/pagemap", O_RDONLY);
  const auto page = reinterpret_cast<std::uintptr_t>(address) / sysconf(_SC_PAGESIZE);
  std::uint64_t entry = 0;
  REQUIRE(pread(pagemap, &entry, sizeof entry, static_cast<off_t>(page * sizeof entry)) == sizeof entry);
  close(pagemap);
  return entry >> 63 != 0;
}

TEST_CASE("a loaded weight is packed at its first use, and a mapped one then leaves memory", "[cpu]") {
  const TemporaryFolder folder;
  const std::string path = folder.path() + "/weight.safetensors";
  const Tensor original = sample({512, 512}, DType::Float32, {.whole = true});
  save(path, {{"w", original}});
  const Tensor x = sample({16, 512}, DType::Float32, {.whole = true});
  const Values expected = values(matmul(x, original));

  const bool copy = GENERATE(true, false);
  const Tensor weight = load(path, {.copy = copy}).at("w");
  const auto bytes_kept = [&] {
    return stats_during([&] { CHECK((values(matmul(x, weight)) == expected)); }).bytes_live;
  };
  CHECK(bytes_kept() == weight.size() * 4);
  CHECK(bytes_kept() == 0);
  const auto* const middle = static_cast<const float*>(export_read_only(weight).data) + weight.size() / 2;
  CHECK(is_resident(middle) == copy);
  CHECK((values(weight) == values(original)));
}

}  // namespace
}  // namespace tarry::testing
