// What a host program may have set: a floating-point mode, a small stack, a memory limit.

#include <algorithm>
#include <cfenv>
#include <cmath>

#include <pthread.h>

#include "tarry/explain.h"
#include "tests/faults/common.h"
#include "tests/support/oracle.h"
#include "tests/support/process.h"

namespace tarry::testing {
namespace {

TEST_CASE("the source of a kernel does not depend on the host's rounding mode", "[cpu]") {
  const Tensor x = stored(sample({100}));
  const Tensor y = exp(x) + log10(x) + sin(x) + atan(x) + tanh(x) + asin(x) + tan(x) + expm1(x) + log1p(x);
  const auto source = [&](int mode) {
    std::fesetround(mode);
    const std::string text = explain(y).text({.sources = true});
    std::fesetround(FE_TONEAREST);
    return text.substr(text.find("define void"));
  };
  const bool is_the_same = source(FE_UPWARD) == source(FE_DOWNWARD);
  CHECK(is_the_same);
}

#if defined(__x86_64__)
TEST_CASE("results do not depend on the host's floating-point mode, which is left as it was", "[cpu]") {
  const SettingsGuard guard;
  const Tensor x = sample({1 << 19});
  const auto results = [&] {
    const Tensor subnormal = x * 1e-30 * 1e-10;
    const Tensor all =
        concat({subnormal, subnormal * 1e30, x / 3 + 0.1, tanh(x), sqrt(x) / 0, full({1}, 1e-40),
                astype(linspace(0, 1, 50, true, DType::Float64) * 1e10 % 1, DType::Float32)});
    return bits_of(all);
  };
  const auto expected = results();
  const Child child([&]() -> std::string {
    constexpr unsigned kFlushSubnormals = 0x8040;
    constexpr unsigned kExceptionFlags = 0x3f;
    std::fesetround(FE_UPWARD);
    std::feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
    const unsigned mode = (__builtin_ia32_stmxcsr() | kFlushSubnormals) & ~kExceptionFlags;
    __builtin_ia32_ldmxcsr(mode);
    for (const int count : {1, 4}) {
      set_threads(count);
      if (results() != expected) return "other bits";
    }
    const bool restored =
        (__builtin_ia32_stmxcsr() & ~kExceptionFlags) == mode && std::fegetround() == FE_UPWARD;
    return restored ? "the same" : "another mode";
  });
  CHECK(child.wait() == "the same");
}
#endif

#ifndef TARRY_SANITIZED  // Sanitizers need larger frames.
TEST_CASE("a thread with 64 KiB of stack plans, compiles and runs", "[cpu]") {
  const Child child([] {
    set_cache_dir("");
    set_threads(4);
    const auto work = [](void* report) -> void* {
      bool right = true;
      for (const DType dtype : {DType::Float32, DType::Int64}) {
        for (const std::int64_t length : {1000, 200'000}) {
          const Tensor falling = arange(length - 1, -1, -1, dtype);
          right &= all((sort(falling) == arange(length)) & (argsort(falling) == falling)).item<bool>();
        }
      }
      Tensor x = stored(ones({2, 200, 64}));
      for (int step = 0; step < 90; ++step) x = maximum(x * 0.5, 1);
      const Tensor weight = stored(ones({64, 64}));
      const Tensor attended = nn::attention(x, x, nn::linear(x, quantize(weight, BlockFormat::Q8_0)));
      right &= allclose(matmul(attended, weight), 64 * 64, 1e-2);
      *static_cast<std::string*>(report) = right ? "right" : "wrong";
      return nullptr;
    };
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 64 << 10);
    std::string report;
    if (pthread_t thread{}; pthread_create(&thread, &attributes, work, &report) == 0)
      pthread_join(thread, nullptr);
    return report;
  });
  CHECK(child.wait() == "right");
}
#endif

TEST_CASE("packed weights are given up when memory is needed", "[cpu]") {
  constexpr std::int64_t kMebibyte = 1 << 20;
  const Child child([]() -> std::string {
    const std::int64_t others = stats().bytes_live;
    Tensors weights;
    while (weights.size() < 40) weights.push_back(stored(eye(512)));
    const Tensor input = stored(ones({16, 512}));
    const auto serve = [&] {
      Tensor x = input;
      for (const Tensor& weight : weights) x = matmul(x, weight);
      eval(x);
      const Tensor large = stored(tile(x, {256, 1}));
      return sum(large).item<float>() == 256 * 16 * 512;
    };
    set_memory_limit(others + 60 * kMebibyte);
    for (int request = 0; request < 6; ++request) {
      if (!serve()) return "wrong";
    }
    if (stats().bytes_live < others + 44 * kMebibyte) return "more was given up than was needed";
    const std::int64_t trips = stats_during(serve).system_allocations;
    if (trips > 20) return "it packs and drops at each request";
    set_memory_limit(others + 41 * kMebibyte);
    return stats().bytes_live <= others + 41 * kMebibyte ? "served" : "over a lower limit";
  });
  CHECK(child.wait() == "served");
}

}  // namespace
}  // namespace tarry::testing
