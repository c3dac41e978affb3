// What is past a limit of docs/limits.md is refused at once, and what is at one works.

#include <fstream>

#include <sys/resource.h>
#include <unistd.h>

#include "tests/faults/common.h"
#include "tests/support/process.h"

namespace tarry::testing {
namespace {

/// The refusal comes from the call, before anything is planned or allocated.
void check_refused(const std::function<void()>& call, std::string_view text,
                   std::source_location where = std::source_location::current()) {
  const Stats moved = stats_during([&] { check_error(call, ErrorKind::Value, text, where); });
  CHECK(moved.flushes + moved.allocations == 0);
}

TEST_CASE("eight dimensions work, and a ninth is refused") {
  const Tensor x = sample(Shape::filled(kMaxRank, 3), DType::Int32);
  check_against_oracle([&] { return sum(permute_dims(x, {7, 0, 5, 2, 3, 4, 1, 6}) * flip(x), {1, 4, 6}); });
  check_refused([&] { expand_dims(x, 0); }, "8");
  check_refused([&] { stack({x, x}); }, "8");
  check_refused([&] { take(x, zeros({2, 2}, DType::Int32), 0); }, "8");
}

TEST_CASE("a tensor of 2^60 elements is refused, however it is made") {
  constexpr std::int64_t kHalf = std::int64_t{1} << 30;
  const Tensor line = ones({kHalf});
  const Tensor column = expand_dims(line, 1);
  const Tensor most = ones({kHalf, kHalf - 1});
  check_refused([&] { zeros({kHalf, kHalf}); }, "too");
  check_refused([&] { broadcast_to(line, {kHalf, kHalf}); }, "too");
  check_refused([&] { column + line; }, "too");
  check_refused([&] { matmul(column, column.mT()); }, "too");
  check_refused([&] { tile(line, {kHalf}); }, "too");
  check_refused([&] { repeat(line, kHalf); }, "too");
  check_refused([&] { concat({most, most}); }, "too");
  check_refused([&] { pad(most, {{1, 1}}); }, "too");
  check_refused([&] { take(column.mT(), zeros({kHalf}, DType::Int32), 0); }, "too");
  check_refused([&] { eye(kHalf); }, "too");
  check_values(most[{-1, -1}], {1});
}

TEST_CASE("bounds that make no sense are refused") {
  check_refused([] { set_queue_limits({.ops = 0}); }, "16777216");
  check_refused([] { set_queue_limits({.ops = (1 << 24) + 1}); }, "16777216");
  check_refused([] { set_threads(257); }, "256");
}

#ifndef TARRY_SANITIZED  // Sanitizers need all the address space.
TEST_CASE("with the address space running out, a compile works or is a memory error", "[cpu]") {
  const SettingsGuard guard;
  set_cache_dir("");
  const auto compile_with = [](std::int64_t spare_bytes) {
    return Child([=] {
             const Tensor y = cumulative_sum(asarray({1, 2, 3}, DType::UInt16) ^ 1);
             std::int64_t pages = 0;
             std::ifstream("/proc/self/statm") >> pages;
             rlimit limit{static_cast<rlim_t>(pages * getpagesize() + spare_bytes), RLIM_INFINITY};
             setrlimit(RLIMIT_AS, &limit);
             std::string report = "computed";
             try {
               eval(y);
             } catch (const std::bad_alloc&) {
               report = "refused";
             } catch (const Error& error) {
               report = error.kind() == ErrorKind::Memory ? "refused" : error.what();
             }
             limit.rlim_cur = RLIM_INFINITY;
             setrlimit(RLIMIT_AS, &limit);
             return values(y) == Values{0, 3, 5} ? report : "wrong afterwards";
           })
        .wait();
  };
  CHECK(compile_with(0) == "refused");
  for (std::int64_t spare = 1 << 16; spare < 1 << 28; spare *= 2) {
    const std::string report = compile_with(spare);
    INFO(spare << " bytes to spare: " << report);
    CHECK((report == "refused" || report == "computed"));
  }
  CHECK(compile_with(1 << 29) == "computed");
}
#endif

}  // namespace
}  // namespace tarry::testing
