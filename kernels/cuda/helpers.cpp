#include "kernels/cuda/helpers.h"

#include <array>
#include <ranges>

#include "graph/scalar_op.h"

namespace tarry::cuda {
namespace {

struct Helper {
  std::string_view mention;  ///< Text that needs it has this in it.
  std::string_view text;
};

constexpr std::string_view kTypes =
    R"(using i8 = signed char; using i16 = short; using i32 = int; using i64 = long long;
using u8 = unsigned char; using u16 = unsigned short; using u32 = unsigned; using u64 = unsigned long long;
using f16 = u16; using bf16 = u16; using f32 = float; using f64 = double;
)";

static_assert(Philox::kRounds == 10 && Philox::kMultipliers[0] == 0xD2511F53 &&
              Philox::kMultipliers[1] == 0xCD9E8D57 && Philox::kKeySteps[0] == 0x9E3779B9 &&
              Philox::kKeySteps[1] == 0xBB67AE85);

// Each may use those before it.
constexpr std::array kHelpers = std::to_array<Helper>({
    {"EACH_ITEM", R"(
#define EACH_ITEM _Pragma("unroll") for (int k = 0; k < kItems; ++k)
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
)"},
    {"minimum<", R"(
template <class T> T minimum(T a, T b) { return b < a || b != b ? b : a; }
)"},
    {"quotient<", R"(
template <class T> T quotient(T a, T b) { return b == 0 ? 0 : T(-1) < T(1) && b == T(-1) ? T(0 - u64(a)) : a / b; }
)"},
    {"leftover<", R"(
template <class T> T leftover(T a, T b) { return b == 0 || (T(-1) < T(1) && b == T(-1)) ? 0 : a % b; }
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
    {"share(", R"(
// Where a part of a split axis starts: at a whole pack.
inline Index share(Index part, Index parts, Index extent) {
  return least(extent, part * (((extent - 1) / parts / kPack + 1) * kPack));
}
)"},

    // The elements of one thread, in one step of a loop that runs in lanes.
    {"Pack<", R"(
template <class T, int kCount> struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) Pack { T item[kCount]; };
)"},
    {"Lanes", R"(
// Neighbouring threads have neighbouring packs if the buffers are aligned for that, and else neighbouring elements.
struct Lanes {
  Index start, end, first;
  int gap, leap;
  bool packed;  // None of this thread's packs is cut by the end.
  Lanes(Index start, Index end, bool aligned) : start(start), end(end) {
    first = start + Index(threadIdx.x) * (kInRuns ? kItems : aligned ? kPack : 1);
    gap = kInRuns || aligned ? 1 : blockDim.x;
    leap = kInRuns ? kPack : blockDim.x * kPack;
    packed = aligned && (end % kPack == 0 || has(kItems - 1));
  }
  Index operator[](int k) const { return first + k / kPack * leap + k % kPack * gap; }
  bool has(int k) const { return (*this)[k] < end; }
};
)"},
    {"load_whole(", R"(
template <class T> void load_whole(T (&to)[kItems], const T* from, const Index (&offset)[kItems]) {
  Pack<T, kPack> pack;
  EACH_ITEM {
    if (k % kPack == 0) pack = *(const Pack<T, kPack>*)(from + offset[k]);
    to[k] = pack.item[k % kPack];
  }
}
)"},
    {"load(", R"(
template <class T> void load(T (&to)[kItems], const T* from, const Index (&offset)[kItems], const Lanes& at) {
  if (at.packed) {
    Pack<T, kPack> packs[kItems / kPack] = {};
    EACH_ITEM if (k % kPack == 0 && at.has(k)) packs[k / kPack] = *(const Pack<T, kPack>*)(from + offset[k]);
    EACH_ITEM to[k] = packs[k / kPack].item[k % kPack];
  } else {
    EACH_ITEM to[k] = at.has(k) ? from[offset[k]] : T(0);
  }
}
)"},
    {"store(", R"(
template <class T> void store(T* to, const Index (&offset)[kItems], const T (&from)[kItems], const Lanes& at) {
  if (at.packed) {
    Pack<T, kPack> pack;
    EACH_ITEM {
      pack.item[k % kPack] = from[k];
      if (k % kPack == kPack - 1 && at.has(k)) *(Pack<T, kPack>*)(to + offset[k + 1 - kPack]) = pack;
    }
  } else {
    EACH_ITEM if (at.has(k)) to[offset[k]] = from[k];
  }
}
)"},
    {"turn(", R"(
// A block of 8 x 32 threads reads a tile along its rows, which are neighbours in memory, and takes it by columns.
template <class T> void turn(T (&to)[kItems], T (&tile)[8 * kItems][33], const T* corner, Index stride, Index rows,
                             Index columns, const Lanes& at) {
  const int thread = threadIdx.y * 8 + threadIdx.x, row = thread % 32;
  EACH_ITEM {
    const int column = thread / 32 + 8 * k;
    if (row < rows && column < columns) tile[column][row] = corner[column * stride + row];
  }
  __syncthreads();
  EACH_ITEM to[k] = at.has(k) ? tile[at[k] - at.start][threadIdx.y] : T(0);
}
)"},

    // Threads that work on one result.
    {"Team", R"(
// `size` threads, `stride` apart. A team that is wider than a warp has the block to itself.
struct Team {
  int stride, size, thread, member;
  u32 mask;
  u64* scratch;
  Team(int stride, int size, u64* scratch) : stride(stride), size(size), scratch(scratch) {
    thread = threadIdx.y * blockDim.x + threadIdx.x;
    member = u32(thread) / stride % size;
    mask = span() >= 32 ? ~0u : ((1u << span()) - 1) << (thread & 31 & -span());
  }
  int span() const { return stride * size; }
  // Whether this is the one member to store. It waits until the others have read what may be overwritten.
  bool leads() const {
    if (span() > 32) __syncthreads(); else if (size > 1) __syncwarp(mask);
    return member == 0;
  }
};
)"},
    {"reduce(", R"(
// Gives every member the same total, in an order that only the team's shape decides.
template <class T, class Combine> T reduce(T x, const Team& team, Combine combine) {
  for (int distance = team.stride; distance < team.span() && distance < 32; distance *= 2) {
    const T other = T(__shfl_xor_sync(team.mask, +x, distance));
    const bool is_second = team.thread & distance;
    x = combine(is_second ? other : x, is_second ? x : other);
  }
  if (team.span() <= 32) return x;
  T* const totals = (T*)team.scratch + (team.thread & (team.stride - 1));
  if (team.thread % 32 < team.stride) totals[team.thread / 32 * team.stride] = x;
  __syncthreads();
  x = totals[0];
#pragma unroll 1
  for (int warp = 1; warp < team.span() / 32; ++warp) x = combine(x, totals[warp * team.stride]);
  __syncthreads();
  return x;
}
)"},
    {"scan(", R"(
// Each member has a run of neighbours. `carry` is the total of the steps before, and then of this one too.
template <class T, class Combine> void scan(T (&x)[kItems], T& carry, const Team& team, Combine combine) {
  EACH_ITEM if (k > 0) x[k] = combine(x[k - 1], x[k]);
  const int width = team.size < 32 ? team.size : 32, lane = team.member % 32;
  T through = x[kItems - 1];
  for (int distance = 1; distance < width; distance *= 2) {
    const T earlier = T(__shfl_up_sync(team.mask, +through, distance, width));
    if (lane >= distance) through = combine(earlier, through);
  }
  const T lanes_before = T(__shfl_up_sync(team.mask, +through, 1, width));
  T before = carry;
  if (team.size <= 32) {
    carry = combine(carry, T(__shfl_sync(team.mask, +through, width - 1, width)));
  } else {
    T* const totals = (T*)team.scratch;
    if (lane == 31) totals[team.member / 32] = through;
    __syncthreads();
    for (int warp = 0; warp < team.size / 32; ++warp) {
      if (warp == team.member / 32) before = carry;
      carry = combine(carry, totals[warp]);
    }
    __syncthreads();
  }
  if (lane > 0) before = combine(before, lanes_before);
  EACH_ITEM x[k] = combine(before, x[k]);
}
)"},
});

}  // namespace

std::string with_helpers(std::string_view settings, std::string_view kernel) {
  std::string text = '\n' + std::string(kernel);
  for (const Helper& helper : kHelpers | std::views::reverse) {
    if (text.find(helper.mention) != std::string::npos) text.insert(0, helper.text.substr(1));
  }
  return std::string(kTypes).append(settings).append("\n").append(text);
}

}  // namespace tarry::cuda
