// A stable sort of each row: a bitonic sort of short runs in shared memory, and then merges of pairs of runs.
// An entry is a key with its place in the row, so no two are equal. A top-k keeps only the first k entries of
// each run, at every level.
//
// Settings: `Key`, an unsigned integer as wide as the elements, and `kSlots`, the entries that a block holds.

/// `key_of` maps an element's bits to an unsigned number in the wanted order. For floats, every NaN becomes
/// the largest key, and both zeros become one. `infinity` is its bits, or 0 for integers. `flip` has the bits
/// to invert: the sign of a signed integer, and all of them for a descending sort.
inline Key key_of(Key bits, Key infinity, Key flip) {
  constexpr Key kSign = Key(1) << (8 * sizeof(Key) - 1);
  if (infinity == 0) return bits ^ flip;
  const Key magnitude = bits & Key(~kSign);
  const Key ascending = magnitude > infinity ? Key(~Key(0))
                        : bits >= kSign      ? Key(kSign - magnitude)
                                             : Key(kSign + magnitude);
  return ascending ^ flip;
}

/// `sort_runs` is Batcher's bitonic sort of each `span` elements, a power of two. A block takes as many runs
/// as fill its slots, and writes the first `kept` entries of each.
extern "C" __global__ void __launch_bounds__(256)
    sort_runs(const Key* rows, Key* keys, i64* places, Index length, Index runs, Index runs_in_row,
              Index kept, int span, Key infinity, Key flip) {
  __shared__ Key key[kSlots];
  __shared__ u16 origin[kSlots];  // The place in the run.
  const Index first_run = Index(blockIdx.x) * (kSlots / span);
  const int used = int(least(kSlots / span, runs - first_run)) * span;

  // A row's last run is padded with the largest key.
  for (int slot = threadIdx.x; slot < used; slot += blockDim.x) {
    Index row = first_run + slot / span;
    const Index place = peel(row, runs_in_row) * span + slot % span;
    key[slot] = place < length ? key_of(rows[row * length + place], infinity, flip) : Key(~Key(0));
    origin[slot] = slot % span;
  }

  // The first level of each merge compares mirrored slots, so that every comparator sorts upwards.
  for (int size = 2; size <= span; size *= 2) {
    for (int distance = size / 2; distance > 0; distance /= 2) {
      __syncthreads();
      for (int pair = threadIdx.x; pair < used / 2; pair += blockDim.x) {
        const int a = 2 * pair - (pair & (distance - 1));
        const int b = a ^ (2 * distance == size ? size - 1 : distance);
        const Key first = key[a], second = key[b];
        const u16 first_origin = origin[a], second_origin = origin[b];
        if (first < second || (first == second && first_origin < second_origin)) continue;
        key[a] = second;
        origin[a] = second_origin;
        key[b] = first;
        origin[b] = first_origin;
      }
    }
  }
  __syncthreads();

  for (int slot = threadIdx.x; slot < used; slot += blockDim.x) {
    const Index run = first_run + slot / span;
    const Index to = run * kept + slot % span;
    if (slot % span >= kept) continue;
    keys[to] = key[slot];
    places[to] = run % runs_in_row * span + origin[slot];
  }
}

/// `merge_runs` merges by rank, with a thread for each entry. An entry's new position is its own plus the
/// number of entries before it in the other run, found by binary search. Of equal keys, the earlier run's go
/// first.
extern "C" __global__ void __launch_bounds__(256)
    merge_runs(const Key* keys, const i64* places, Key* merged_keys, i64* merged_places, Index length,
               Index entries, Index runs_in_row, Index kept, Index merged_kept, Index span) {
  const Index entry = Index(blockIdx.x) * blockDim.x + threadIdx.x;
  Index row = entry;
  const Index position = peel(row, kept);
  const Index run = peel(row, runs_in_row);
  const Index other = run ^ 1;
  if (entry >= entries || position >= length - run * span) return;

  const Key key = keys[entry];
  const Index others = (row * runs_in_row + other) * kept;
  Index low = 0, high = least(kept, length - other * span);
  while (low < high) {
    const Index middle = (low + high) / 2;
    const Key found = keys[others + middle];
    if (found < key || (found == key && other < run)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }

  if (position + low >= merged_kept) return;
  const Index to = (row * ((runs_in_row + 1) / 2) + run / 2) * merged_kept + position + low;
  merged_keys[to] = key;
  merged_places[to] = places[entry];
}
