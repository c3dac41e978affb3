// Reductions and scans across threads: by shuffles within a warp, and through shared memory between warps.
// There are no atomics, and the order of the steps depends only on the team's shape, so every run gives the
// same bits.
//
// A shuffle takes no type narrower than int, so `T(__shfl_sync(mask, +x, ...))` promotes `x` and converts
// back.

/// `Team` is the threads that work on one result. A row team is `size` neighbours along x. A column team lies
/// along y, so its members are `blockDim.x` apart. A team that spans more than a warp has the block to
/// itself, and may therefore use the block's barrier.
template <bool kIsRow>
struct Team {
  int stride, size;
  int thread;  // This thread's number in the block.
  int member;  // And in the team.
  u32 mask;    // The lanes of this warp that the team spans.
  u64* shared;

  Team(int size, u64* shared) : stride(kIsRow ? 1 : blockDim.x), size(size), shared(shared) {
    thread = threadIdx.y * blockDim.x + threadIdx.x;
    member = u32(thread) / stride % size;
    mask = span() >= 32 ? ~0u : ((1u << span()) - 1) << (thread & 31 & -span());
  }

  int span() const { return stride * size; }

  // Waits for the other members, who may still be reading what this one is about to overwrite. The whole team
  // must call it.
  void sync() const {
    if (size == 1) return;
    if (span() > 32) {
      __syncthreads();
    } else {
      __syncwarp(mask);
    }
  }

  // Whether this is the member that stores. The whole team must call it.
  bool leads() const {
    sync();
    return member == 0;
  }
};

/// `butterfly` is one level of a butterfly reduction. Both threads of a pair combine their values in the same
/// order, so they get the same bits.
template <class T, class Combine>
T butterfly(T x, u32 mask, int distance, bool is_second, Combine combine) {
  const T other = T(__shfl_xor_sync(mask, +x, distance));
  return combine(is_second ? other : x, is_second ? x : other);
}

/// `reduce` is an all-reduce: every member gets the total.
template <class T, bool kIsRow, class Combine>
T reduce(T x, const Team<kIsRow>& team, Combine combine) {
  // Within each warp.
  if (kIsRow && team.size >= 32) {
    EACH(bit, 5) x = butterfly(x, ~0u, 1 << bit, team.thread >> bit & 1, combine);
  } else {
#pragma unroll 1
    for (int distance = team.stride; distance < team.span() && distance < 32; distance *= 2)
      x = butterfly(x, team.mask, distance, team.thread & distance, combine);
  }
  if (team.span() <= 32 || team.size == 1) return x;

  // Across the warps. The column teams of a block are interleaved, and so are their totals.
  T* const totals = (T*)team.shared + (team.thread & (team.stride - 1));
  if (team.thread % 32 < team.stride) totals[team.thread / 32 * team.stride] = x;
  __syncthreads();
  x = totals[0];
#pragma unroll 1
  for (int warp = 1; warp < team.span() / 32; ++warp) x = combine(x, totals[warp * team.stride]);
  __syncthreads();
  return x;
}

/// `scan` is an inclusive scan of one step of a vector loop, in place. `carry` is the total of the steps
/// before, perhaps in a wider type, and this step is added to it.
///
/// Within a warp it is Sklansky's scan: at each level, all of a right half take in the last item of the left
/// half. Neighbours then share their prefix bit for bit, so a rounded sum of positive terms never falls.
template <class T, class Wide, class Combine, class CombineWide>
void scan(T (&x)[kItems], Wide& carry, const Team<true>& team, Combine combine, CombineWide combine_wide) {
  // Within each thread.
  EACH(k, kItems) {
    if (k > 0) x[k] = combine(x[k - 1], x[k]);
  }

  // Within each warp.
  const int width = team.size < 32 ? team.size : 32;
  const int lane = team.member % 32;
  for (int half = 1; half < width; half *= 2) {
    const T earlier = T(__shfl_sync(team.mask, +x[kItems - 1], (lane & -2 * half) + half - 1, width));
    EACH(k, kItems) {
      if (lane & half) x[k] = combine(earlier, x[k]);
    }
  }

  // Across the warps.
  T total;
  if (team.size <= 32) {
    total = T(__shfl_sync(team.mask, +x[kItems - 1], width - 1, width));
  } else {
    T* const totals = (T*)team.shared;
    if (lane == 31) totals[team.member / 32] = x[kItems - 1];
    __syncthreads();
    total = totals[0];
    for (int warp = 1; warp < team.size / 32; ++warp) {
      if (warp == team.member / 32) {
        EACH(k, kItems) x[k] = combine(total, x[k]);
      }
      total = combine(total, totals[warp]);
    }
    __syncthreads();
  }

  // Across the steps.
  EACH(k, kItems) x[k] = T(combine_wide(carry, x[k]));
  carry = combine_wide(carry, total);
}
