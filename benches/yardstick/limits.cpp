// Measures this machine's ceilings, memory bandwidth and float32 multiply-add rate, and prints them as JSON.
// With `--rate-only` it leaves out the bandwidth, and takes a third of a second.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <string_view>

#include <sys/mman.h>

namespace {

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif
using Vector = float __attribute__((vector_size(kLanes * sizeof(float))));

constexpr std::int64_t kBytes = 512 << 20;
constexpr std::int64_t kVectors = kBytes / sizeof(Vector);
constexpr std::size_t kHugePage = 2 << 20;

/// Keeps a result from being optimised away.
void use(const Vector& result) { asm volatile("" : : "m"(result)); }

double fastest_seconds(auto run) {
  double best = std::numeric_limits<double>::infinity();
  for (int trial = 0; trial < 9; ++trial) {
    const auto start = std::chrono::steady_clock::now();
    run();
    best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

Vector* filled_memory() {
  auto* data = static_cast<Vector*>(std::aligned_alloc(kHugePage, kBytes));
  if (data == nullptr) return nullptr;
  madvise(data, kBytes, MADV_HUGEPAGE);
#pragma omp parallel for
  for (std::int64_t i = 0; i < kVectors; ++i) data[i] = Vector{} + static_cast<float>(i % 7);
  return data;
}

double bytes_read_per_second(const Vector* data) {
  constexpr std::int64_t kQuarter = kVectors / 4;
  return kBytes / fastest_seconds([&] {
#pragma omp parallel
           {
             std::array<Vector, 4> sums{};
#pragma omp for
             for (std::int64_t i = 0; i < kQuarter; ++i) {
               for (int k = 0; k < 4; ++k) sums[k] += data[i + k * kQuarter];
             }
             use(sums[0] + sums[1] + sums[2] + sums[3]);
           }
         });
}

double bytes_copied_per_second(const Vector* from, Vector* to) {
  return 2.0 * kBytes / fastest_seconds([&] {
#pragma omp parallel for
           for (std::int64_t i = 0; i < kVectors; ++i) to[i] = from[i] * 1.5F;
         });
}

double flops_per_thread() {
  constexpr std::int64_t kSteps = 20'000'000;
  constexpr int kChains = 12;
  std::array<Vector, kChains> data;
  for (int k = 0; k < kChains; ++k) data[k] = Vector{} + static_cast<float>(k);
  asm volatile("" : "+m"(data));  // So that nothing is folded.
  return 2.0 * kLanes * kChains * kSteps / fastest_seconds([&] {
#pragma omp parallel
           {
             std::array<Vector, kChains> chains;
             for (int k = 0; k < kChains; ++k) chains[k] = data[k];
             const Vector scale = data[1] * 0.5F;
             const Vector shift = data[2];
             for (std::int64_t step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
               for (int k = 0; k < kChains; ++k) chains[k] = chains[k] * scale + shift;
             }
             Vector total{};
             for (int k = 0; k < kChains; ++k) total += chains[k];
             use(total);
           }
         });
}

}  // namespace

int main(int count, char** arguments) {
  int threads = 0;
#pragma omp parallel reduction(+ : threads)
  ++threads;
  const double gflop_s = threads * flops_per_thread() / 1e9;
  if (count > 1 && arguments[1] == std::string_view("--rate-only")) {
    std::printf("{\"gflop_s\": %.0f}\n", gflop_s);
    return EXIT_SUCCESS;
  }

  Vector* from = filled_memory();
  Vector* to = filled_memory();
  if (from == nullptr || to == nullptr) {
    std::perror("tarry_limits needs 1 GiB");
    return EXIT_FAILURE;
  }
  std::printf("{\"threads\": %d, \"read_gb_s\": %.1f, \"copy_gb_s\": %.1f, \"gflop_s\": %.0f}\n", threads,
              bytes_read_per_second(from) / 1e9, bytes_copied_per_second(from, to) / 1e9, gflop_s);
}
