// Device functions on single numbers and indices.

#include <array>

#include "graph/scalar_op.h"
#include "kernels/cuda/device/helpers.h"

namespace tarry::cuda {
namespace {

static_assert(Philox::kRounds == 10 && Philox::kMultipliers[0] == 0xD2511F53 &&
              Philox::kMultipliers[1] == 0xCD9E8D57 && Philox::kKeySteps[0] == 0x9E3779B9 &&
              Philox::kKeySteps[1] == 0xBB67AE85);

constexpr std::array kHelpers = std::to_array<Helper>({
    {"EACH(", R"(
#define EACH(counter, count) _Pragma("unroll") for (int counter = 0; counter < (count); ++counter)
)"},
    {"EACH_ITEM", R"(
#define EACH_ITEM EACH(k, kItems)
)"},
    {"least(", R"(
inline Index least(Index a, Index b) { return a < b ? a : b; }
)"},

    // Arithmetic.
    {"from_f16(", R"(
inline f32 from_f16(f16 x) { f32 y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x)); return y; }
)"},
    {"to_f16(", R"(
inline f16 to_f16(f32 x) { f16 y; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x)); return y; }
)"},
    {"from_bf16(", R"(
inline f32 from_bf16(bf16 x) { return __uint_as_float(u32(x) << 16); }
)"},
    {"to_bf16(", R"(
inline bf16 to_bf16(f32 x) {
#if __CUDA_ARCH__ >= 800
  bf16 y; asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(y) : "f"(x)); return y;
#else
  const u32 bits = __float_as_uint(x);
  return x != x ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
#endif
}
)"},
    {"saturate<", R"(
template <class T, class F> T saturate(F x, T low, T high) {
  return x != x ? T(0) : x <= F(low) ? low : x >= F(high) ? high : T(x);
}
)"},
    {"maximum<", R"(
template <class T> T maximum(T a, T b) { return a < b || b != b ? b : a; }
#if __CUDA_ARCH__ >= 800
template <> inline f32 maximum(f32 a, f32 b) { f32 y; asm("max.NaN.f32 %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b)); return y; }
#endif
)"},
    {"minimum<", R"(
template <class T> T minimum(T a, T b) { return b < a || b != b ? b : a; }
#if __CUDA_ARCH__ >= 800
template <> inline f32 minimum(f32 a, f32 b) { f32 y; asm("min.NaN.f32 %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b)); return y; }
#endif
)"},
    {"quotient<", R"(
template <class T> T quotient(T a, T b) { return b == 0 ? 0 : T(-1) < T(1) && b == T(-1) ? T(0 - u64(a)) : a / b; }
)"},
    {"leftover<", R"(
template <class T> T leftover(T a, T b) { return b == 0 || (T(-1) < T(1) && b == T(-1)) ? 0 : a % b; }
)"},
    {"integer_power<", R"(
template <class T> T integer_power(T base, T exponent) {
  if (i64(exponent) < 0 && T(-1) < T(1) && base != T(1) && base != T(-1)) return 0;
  u64 result = 1;
  for (u64 square = u64(base), bits = u64(exponent); bits != 0; square *= square, bits >>= 1) {
    if (bits & 1) result *= square;
  }
  return T(result);
}
)"},
    {"philox(", R"(
inline u64 philox(u64 counter, u64 key) {
  u32 a = u32(counter), b = u32(counter >> 32), c = 0, d = 0;
#pragma unroll
  for (u32 round = 0; round < 10; ++round) {
    const u64 first = u64(a) * 0xD2511F53u, second = u64(c) * 0xCD9E8D57u;
    a = u32(second >> 32) ^ b ^ (u32(key) + round * 0x9E3779B9u);
    c = u32(first >> 32) ^ d ^ (u32(key >> 32) + round * 0xBB67AE85u);
    b = u32(second);
    d = u32(first);
  }
  return u64(b) << 32 | a;
}
)"},

    // Indices.
    {"Fault", R"(
struct Fault { i64 index, bound; };
)"},
    {"checked(", R"(
inline Index checked(i64 index, Index bound, bool counts, Fault* fault) {
  if (index >= -i64(bound) && index < bound) return Index(index < 0 ? index + bound : index);
  if (counts) { fault->index = index; fault->bound = bound; }
  return 0;
}
)"},
    {"peel(", R"(
// Takes the fastest counter off a flat position.
inline Index peel(Index& position, Index extent) {
  const Index counter = Count(position) % Count(extent);
  position = Count(position) / Count(extent);
  return counter;
}
)"},
    {"owns(", R"(
inline bool owns(Index index) { return (u32(index) & (gridDim.y - 1)) == blockIdx.y; }
)"},
    {"share(", R"(
// Where a part of a split axis starts: at a whole pack.
inline Index share(Index part, Index parts, Index extent) {
  return least(extent, part * (((extent - 1) / parts / kPack + 1) * kPack));
}
)"},
});

}  // namespace

std::span<const Helper> scalar_helpers() { return kHelpers; }

}  // namespace tarry::cuda
