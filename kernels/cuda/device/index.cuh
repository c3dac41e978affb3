// Loop counters and indices.
//
// Settings: `Index` is i32 or i64, and `Count` is its unsigned twin.

/// `EACH` is a fully unrolled loop. An array that only such counters index stays in registers.
#define EACH(counter, count) _Pragma("unroll") for (int counter = 0; counter < (count); ++counter)

/// `EACH_ITEM` is how generated code goes over the elements that one thread has in a vector loop.
#define EACH_ITEM EACH(k, kItems)

/// `least` converts both sides to `Index`, since the built-in counters are unsigned.
inline Index least(Index a, Index b) { return a < b ? a : b; }

/// `Fault` is where a kernel leaves an index that was out of range, for the host to report.
struct Fault {
  i64 index, bound;
};

/// `checked` bounds an index that came from data. A negative one counts from the end. One that is out of
/// range becomes 0, which is safe to use, and is reported unless this lane is only padding.
inline Index checked(i64 index, Index bound, bool report, Fault* fault) {
  if (index >= -i64(bound) && index < bound) return Index(index < 0 ? index + bound : index);
  if (report) {
    fault->index = index;
    fault->bound = bound;
  }
  return 0;
}

/// `peel` takes the fastest counter off a flat position: with an extent of 10, 47 gives 7 and leaves 4. It
/// divides unsigned numbers, which takes fewer instructions.
inline Index peel(Index& position, Index extent) {
  const Index counter = Count(position) % Count(extent);
  position = Count(position) / Count(extent);
  return counter;
}

/// `owns` tells whether this block writes a scatter's index ("owner computes", so no atomics are needed).
/// The blocks along y, a power of two, own the indices in turn.
inline bool owns(Index index) { return (u32(index) & (gridDim.y - 1)) == blockIdx.y; }

/// `partial_start` is where a split-K partial starts: at a whole pack, so that its accesses stay aligned.
inline Index partial_start(Index partial, Index partials, Index extent) {
  const Index packs_each = (extent - 1) / partials / kPack + 1;
  return least(extent, partial * (packs_each * kPack));
}
