// Vector loops. In one step of such a loop, each of a block's threads along x has `kItems` elements, its
// items, and moves them `kPack` at a time. With two threads, four items each and packs of two:
//
//     element          0 1 2 3 4 5 6 7
//     aligned          a a b b a a b b    coalesced, with up to 16 bytes in each access
//     not aligned      a b a b a b a b    coalesced, an element at a time
//     kBlocked         a a a a b b b b    for scans, in which a thread's items must be neighbours
//
// Settings: `kItems`, `kPack` and `kBlocked`.

/// `Pack` is aligned so that copying it is one vectorised access, such as `ld.global.v4.f32`.
template <class T, int kCount>
struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) Pack {
  T item[kCount];
};

/// `Lanes` gives the loop counter of each of a thread's items. Items past the end are clamped to the last
/// ones, so loads need no branch. Only stores and reductions ask `has`.
template <bool kInPacks>
struct Lanes {
  static constexpr int kRun = kInPacks ? kPack : 1;  // Neighbouring items that one access moves.
  Index start, end;
  Index limit;  // `end`, or 0 for a thread that has no items.

  // Where the run that holds item `k` starts.
  Index run(int k) const {
    return start + Index(kBlocked ? threadIdx.x * kItems + k / kRun * kRun
                                  : (threadIdx.x + k / kRun * blockDim.x) * kRun);
  }
  Index operator[](int k) const { return least(run(k), end - kRun) + k % kRun; }
  bool has(int k) const { return run(k) < limit; }
};

/// `in_lanes` runs one step of a vector loop. The body is instantiated twice: in packs, and in single
/// elements for a launch that is not aligned or a last step that ends inside a pack.
template <class Body>
__forceinline__ void in_lanes(Index start, Index end, bool aligned, Body body, bool idle = false) {
  if constexpr (kPack > 1) {
    if (aligned && (end % kPack == 0 || start + Index(blockDim.x * kItems) <= end))
      return body(Lanes<true>{start, end, idle ? 0 : end});
  }
  body(Lanes<false>{start, end, idle ? 0 : end});
}

/// `load` reads a thread's items from a contiguous access, a run at a time.
template <class T, class At>
void load(T (&to)[kItems], const T* from, const Index (&offset)[kItems], At) {
  using Run = Pack<T, At::kRun>;
  Run run;
  EACH(k, kItems) {
    if (k % At::kRun == 0) run = *(const Run*)(from + offset[k]);
    to[k] = run.item[k % At::kRun];
  }
}

/// `store` writes them, but for those past the end.
template <class T, class At>
void store(T* to, const Index (&offset)[kItems], const T (&from)[kItems], At at) {
  using Run = Pack<T, At::kRun>;
  Run run;
  EACH(k, kItems) {
    run.item[k % At::kRun] = from[k];
    if (k % At::kRun == At::kRun - 1 && at.has(k)) *(Run*)(to + offset[k + 1 - At::kRun]) = run;
  }
}

/// `load_transposed` reads a tile through shared memory, for an access that is contiguous down the rows and
/// not along the lanes. In a block of 8 x 32 threads, each warp reads one column at a time, which is
/// coalesced, and then each thread takes the items of its own row. The tile is padded from 32 to 33 against
/// bank conflicts.
template <class T, class At>
void load_transposed(T (&to)[kItems], T (&tile)[8 * kItems][33], const T* corner, Index stride, Index rows,
                     At at) {
  const Index columns = at.end - at.start;
  const int thread = threadIdx.y * 8 + threadIdx.x;
  const int row = thread % 32;
  EACH(k, kItems) {
    const int column = thread / 32 + 8 * k;
    if (row < rows && column < columns) tile[column][row] = corner[column * stride + row];
  }
  __syncthreads();
  EACH(k, kItems) to[k] = tile[at[k] - at.start][least(threadIdx.y, rows - 1)];
}
