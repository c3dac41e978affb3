// Device functions for loops that are vectorised, and for the teams that reduction and scan along them.

#include <array>

#include "kernels/cuda/device/helpers.h"

namespace tarry::cuda {
namespace {

constexpr std::array kHelpers = std::to_array<Helper>({
    // The elements of one thread, in one step of a loop that is vectorised.
    {"Pack<", R"(
template <class T, int kCount> struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) Pack { T item[kCount]; };
)"},
    {"in_lanes(", R"(
// Neighbouring threads have neighbouring packs, or else neighbouring elements. Items past the end stand on the last
// ones again, so that loads need no branch.
template <bool kInPacks> struct Lanes {
  static constexpr int kRun = kInPacks ? kPack : 1;
  Index start, end, limit;
  Index run(int k) const { return start + Index(kInRuns ? threadIdx.x * kItems + k / kRun * kRun : (threadIdx.x + k / kRun * blockDim.x) * kRun); }
  Index operator[](int k) const { return least(run(k), end - kRun) + k % kRun; }
  bool has(int k) const { return run(k) < limit; }
};

// One step of a loop in lanes. The body is compiled twice, so that packs pay nothing for the general case.
template <class Body> __forceinline__ void in_lanes(Index start, Index end, bool aligned, Body body, bool idle = false) {
  if constexpr (kPack > 1) {
    if (aligned && (end % kPack == 0 || start + Index(blockDim.x * kItems) <= end)) return body(Lanes<true>{start, end, idle ? 0 : end});
  }
  body(Lanes<false>{start, end, idle ? 0 : end});
}
)"},
    {"load(", R"(
template <class T, class At> void load(T (&to)[kItems], const T* from, const Index (&offset)[kItems], At) {
  Pack<T, At::kRun> pack;
  EACH_ITEM {
    if (k % At::kRun == 0) pack = *(const Pack<T, At::kRun>*)(from + offset[k]);
    to[k] = pack.item[k % At::kRun];
  }
}
)"},
    {"store(", R"(
template <class T, class At> void store(T* to, const Index (&offset)[kItems], const T (&from)[kItems], At at) {
  Pack<T, At::kRun> pack;
  EACH_ITEM {
    pack.item[k % At::kRun] = from[k];
    if (k % At::kRun == At::kRun - 1 && at.has(k)) *(Pack<T, At::kRun>*)(to + offset[k + 1 - At::kRun]) = pack;
  }
}
)"},
    {"turn(", R"(
// A block of 8 x 32 threads reads a tile along its rows, which are neighbours in memory, and takes it by columns.
template <class T, class At> void turn(T (&to)[kItems], T (&tile)[8 * kItems][33], const T* corner, Index stride, Index rows, At at) {
  const Index columns = at.end - at.start;
  const int thread = threadIdx.y * 8 + threadIdx.x, row = thread % 32;
  EACH_ITEM {
    const int column = thread / 32 + 8 * k;
    if (row < rows && column < columns) tile[column][row] = corner[column * stride + row];
  }
  __syncthreads();
  EACH_ITEM to[k] = tile[at[k] - at.start][least(threadIdx.y, rows - 1)];
}
)"},

    // Threads that work on one result.
    {"Team", R"(
// `size` threads along x, or along y and so `stride` apart. A team that is wider than a warp has the block to itself.
template <bool kIsRow> struct Team {
  int stride, size, thread, member;
  u32 mask;
  u64* scratch;
  Team(int size, u64* scratch) : stride(kIsRow ? 1 : blockDim.x), size(size), scratch(scratch) {
    thread = threadIdx.y * blockDim.x + threadIdx.x;
    member = u32(thread) / stride % size;
    mask = span() >= 32 ? ~0u : ((1u << span()) - 1) << (thread & 31 & -span());
  }
  int span() const { return stride * size; }
  // Whether this is the one member to store. It waits until the others have read what may be overwritten.
  bool leads() const {
    if (size == 1) return true;
    if (span() > 32) __syncthreads(); else __syncwarp(mask);
    return member == 0;
  }
};
)"},
    {"with_partner(", R"(
// Both threads of a pair get the same bits.
template <class T, class Combine> T with_partner(T x, u32 mask, int distance, bool is_second, Combine combine) {
  const T other = T(__shfl_xor_sync(mask, +x, distance));
  return combine(is_second ? other : x, is_second ? x : other);
}
)"},
    {"reduce(", R"(
// Gives every member the same total, in an order that only the team's shape decides.
template <class T, bool kIsRow, class Combine> T reduce(T x, const Team<kIsRow>& team, Combine combine) {
  if (kIsRow && team.size >= 32) {
    EACH(bit, 5) x = with_partner(x, ~0u, 1 << bit, team.thread >> bit & 1, combine);
  } else {
#pragma unroll 1
    for (int distance = team.stride; distance < team.span() && distance < 32; distance *= 2) x = with_partner(x, team.mask, distance, team.thread & distance, combine);
  }
  if (team.span() <= 32 || team.size == 1) return x;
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
// Each member has a run of neighbours. `carry`, which may be wider, is the total of the steps before, and then of this one too.
// At each level a part takes in the last item of the part before it, so that a sum of positive terms never falls.
template <class T, class Wide, class Combine, class CombineWide>
void scan(T (&x)[kItems], Wide& carry, const Team<true>& team, Combine combine, CombineWide combine_wide) {
  EACH_ITEM if (k > 0) x[k] = combine(x[k - 1], x[k]);
  const int width = team.size < 32 ? team.size : 32, lane = team.member % 32;
  for (int half = 1; half < width; half *= 2) {
    const T earlier = T(__shfl_sync(team.mask, +x[kItems - 1], (lane & -2 * half) + half - 1, width));
    EACH_ITEM if (lane & half) x[k] = combine(earlier, x[k]);
  }
  T total;
  if (team.size <= 32) {
    total = T(__shfl_sync(team.mask, +x[kItems - 1], width - 1, width));
  } else {
    T* const totals = (T*)team.scratch;
    if (lane == 31) totals[team.member / 32] = x[kItems - 1];
    __syncthreads();
    total = totals[0];
    for (int warp = 1; warp < team.size / 32; ++warp) {
      if (warp == team.member / 32) { EACH_ITEM x[k] = combine(total, x[k]); }
      total = combine(total, totals[warp]);
    }
    __syncthreads();
  }
  EACH_ITEM x[k] = T(combine_wide(carry, x[k]));
  carry = combine_wide(carry, total);
}
)"},
});

}  // namespace

std::span<const Helper> lane_helpers() { return kHelpers; }

}  // namespace tarry::cuda
