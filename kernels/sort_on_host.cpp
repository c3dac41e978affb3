// Each element becomes an unsigned key whose order is the wanted one, so one sort serves each width. That is
// a sorting network for short rows, and Highway's vectorised quicksort for long ones. A key with its place
// below it is unique, which makes the order stable.

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include <hwy/contrib/sort/vqsort.h>

#include "graph/dtype_traits.h"
#include "graph/rounding.h"
#include "kernels/cpu/isa/host.h"
#include "kernels/cpu/microkernels/sorting_network.h"
#include "kernels/sort.h"
#include "kernels/tuning.h"
#include "runtime/thread_pool.h"

namespace tarry {
namespace {

__extension__ using Wide = unsigned __int128;

template <class Key>
class Encoding {
 public:
  Encoding(DType dtype, bool descending)
      : is_float_(is_float(dtype)),
        infinity_(static_cast<Key>(highest(dtype).bits_as(dtype))),
        flip_(static_cast<Key>((is_signed(dtype) ? kSign : 0) ^ (descending ? kAll : 0))) {}

  Key operator()(Key bits) const {
    if (!is_float_) return bits ^ flip_;
    const Key magnitude = bits & static_cast<Key>(~kSign);
    const Key negative = bits >= kSign ? kAll : 0;
    const auto ordered = static_cast<Key>(kSign + ((magnitude ^ negative) - negative));
    return (magnitude > infinity_ ? kAll : ordered) ^ flip_;
  }

  /// Right for all but the `shared_keys`.
  Key decode(Key key) const {
    key ^= flip_;
    return static_cast<Key>(!is_float_ ? key : key >= kSign ? key - kSign : kSign + (kSign - key));
  }

  /// The keys that stand for several patterns of bits: those of zero and NaN.
  std::span<const Key> shared_keys(std::array<Key, 2>& room) const {
    room = {(*this)(0), (*this)(kAll)};
    return std::span(room).first(is_float_ ? 2 : 0);
  }

 private:
  static constexpr Key kAll = static_cast<Key>(~Key{0});
  static constexpr Key kSign = kAll ^ (kAll >> 1);

  bool is_float_;
  Key infinity_;
  Key flip_;
};

template <class T>
void quicksort(const hwy::Sorter& sorter, T* items, std::int64_t count) {
  if constexpr (sizeof(T) == 1) {
    std::sort(items, items + count);
  } else {
    sorter(reinterpret_cast<std::conditional_t<sizeof(T) == 16, hwy::uint128_t, T>*>(items), count,
           hwy::SortAscending());
  }
}

/// What sorting rows of one length takes. The caller's thread makes it, so that no worker allocates.
template <class T>
struct Tools {
  Tools(std::int64_t length, int parts)
      : network(sizeof(T) <= 8 && length <= kLongestSortingNetwork
                    ? cpu::sorting_network(sizeof(T), cpu::instruction_set())
                    : nullptr),
        sorters(network == nullptr ? parts : 0) {}

  cpu::Entry* network;
  std::vector<hwy::Sorter> sorters;  ///< Without a network, one for each part of a row.
};

/// Fills `items` with `item(place)` for each place, in ascending order. Each part is for a thread, which
/// takes the items between two pivots.
template <class T>
void sort_into(T* items, std::int64_t count, const Tools<T>& tools, const auto item) {
  if constexpr (sizeof(T) <= 8) {
    if (tools.network != nullptr) {
      alignas(64) std::array<T, kLongestSortingNetwork + cpu::kNetworkPadding> padded;
      for (std::int64_t place = 0; place < count; ++place) padded[place] = item(place);
      std::fill_n(padded.begin() + count, cpu::kNetworkPadding, static_cast<T>(~T{0}));
      cpu::call(tools.network, cpu::NetworkWords{padded.data(), count});
      std::copy_n(padded.begin(), count, items);
      return;
    }
  }
  const std::int64_t parts = std::ssize(tools.sorters);
  if (parts == 1) {
    for (std::int64_t place = 0; place < count; ++place) items[place] = item(place);
    constexpr std::int64_t kFew = 32;
    return count <= kFew ? std::sort(items, items + count) : quicksort(tools.sorters[0], items, count);
  }
  constexpr std::int64_t kSamples = 1024;
  std::vector<T> samples(kSamples);
  for (std::int64_t sample = 0; sample < kSamples; ++sample)
    samples[sample] = item(count / kSamples * sample);
  quicksort(tools.sorters[0], samples.data(), kSamples);
  const auto pivot = [&](std::int64_t part) { return part == 0 ? T{0} : samples[kSamples * part / parts]; };
  const auto start_of = [&](std::int64_t part) {
    if (part == 0 || part == parts) return part == 0 ? 0 : count;
    const T bar = pivot(part);
    std::int64_t below = 0;
    for (std::int64_t place = 0; place < count; ++place) below += item(place) < bar ? 1 : 0;
    return below;
  };
  parallel_for(parts, [&](std::int64_t part, int) {
    T* const begin = items + start_of(part);
    T* const end = items + start_of(part + 1);
    const T least = pivot(part);
    const T width = pivot(part + 1 == parts ? 0 : part + 1) - least - 1;
    constexpr std::int64_t kBlock = 256;
    std::array<T, kBlock> block;
    T* next = begin;
    for (std::int64_t first = 0; first < count && next < end; first += kBlock) {
      const std::int64_t size = std::min(kBlock, count - first);
      for (std::int64_t place = 0; place < size; ++place) block[place] = item(first + place);
      for (std::int64_t place = 0; place < size && next < end; ++place) {
        *next = block[place];
        next += static_cast<T>(block[place] - least) <= width ? 1 : 0;
      }
    }
    quicksort(tools.sorters[part], begin, end - begin);
  });
}

template <class Key>
class ValueSorter {
 public:
  using Result = Key;

  ValueSorter(Encoding<Key> encode, std::int64_t length, std::int64_t /*wanted*/, int parts)
      : encode_(encode), length_(length), tools_(length, parts) {}

  void sort(const Key* row, Key* sorted) const {
    const Encoding<Key> encode = encode_;
    const std::int64_t length = length_;
    sort_into(sorted, length, tools_, [=](std::int64_t place) { return encode(row[place]); });

    std::array<Key, 2> room{};
    std::span shared = encode.shared_keys(room);
    Key found = 0;
    for (std::int64_t place = 0; place < length; ++place)
      found |= Key{sorted[place] == room[0]} | Key{sorted[place] == room[1]};
    if (found == 0) shared = {};
    std::array<std::span<Key>, 2> runs;
    std::ranges::transform(shared, runs.begin(),
                           [&](Key key) { return std::ranges::equal_range(sorted, sorted + length, key); });
    for (std::int64_t place = 0; place < length; ++place) sorted[place] = encode.decode(sorted[place]);
    for (std::size_t which = 0; which < shared.size(); ++which) {
      auto next = runs[which].begin();
      for (std::int64_t place = 0; place < length && next != runs[which].end(); ++place) {
        *next = row[place];
        next += encode(row[place]) == shared[which] ? 1 : 0;
      }
    }
  }

 private:
  Encoding<Key> encode_;
  std::int64_t length_;
  Tools<Key> tools_;
};

/// An `Entry` has a key in its high half, and a place in its low half.
template <class Key, class Entry>
class OrderSorter {
 public:
  using Result = std::int64_t;

  OrderSorter(Encoding<Key> encode, std::int64_t length, std::int64_t wanted, int parts)
      : encode_(encode),
        length_(length),
        wanted_(wanted),
        entries_(std::make_unique_for_overwrite<Entry[]>(selects() ? wanted : length)),
        tools_(length, parts) {}

  void sort(const Key* row, std::int64_t* order) {
    const std::int64_t wanted = wanted_;
    Entry* const entries = entries_.get();
    if (selects()) {
      select(row, entries);
    } else {
      sort_into(entries, length_, tools_,
                [row, encode = encode_](std::int64_t place) { return entry(encode(row[place]), place); });
    }
    for (std::int64_t rank = 0; rank < wanted; ++rank)
      order[rank] = static_cast<std::int64_t>(entries[rank] << kHalf >> kHalf);
  }

 private:
  static constexpr int kHalf = 4 * sizeof(Entry);
  static Entry entry(Key key, std::int64_t place) { return Entry{key} << kHalf | static_cast<Entry>(place); }

  bool selects() const { return wanted_ <= length_ / kLeastRowPerSelected; }

  /// Keeps the best so far in a heap. Few elements beat the worst of them, so most blocks are only tested.
  void select(const Key* row, Entry* first_best) const {
    const Encoding<Key> encode = encode_;
    const std::span best(first_best, wanted_);
    for (std::int64_t place = 0; place < wanted_; ++place) best[place] = entry(encode(row[place]), place);
    std::ranges::make_heap(best);
    auto bar = static_cast<Key>(best.front() >> kHalf);

    constexpr std::int64_t kBlock = 32;
    std::array<Key, kBlock> keys;
    for (std::int64_t first = wanted_; first < length_; first += kBlock) {
      const std::int64_t size = std::min(kBlock, length_ - first);
      Key beaten = 0;
      for (std::int64_t lane = 0; lane < size; ++lane) {
        keys[lane] = encode(row[first + lane]);
        beaten |= keys[lane] < bar ? 1 : 0;
      }
      for (std::int64_t lane = 0; beaten != 0 && lane < size; ++lane) {
        if (keys[lane] >= bar) continue;
        std::ranges::pop_heap(best);
        best.back() = entry(keys[lane], first + lane);
        std::ranges::push_heap(best);
        bar = static_cast<Key>(best.front() >> kHalf);
      }
    }
    std::ranges::sort_heap(best);
  }

  Encoding<Key> encode_;
  std::int64_t length_;
  std::int64_t wanted_;
  std::unique_ptr<Entry[]> entries_;
  Tools<Entry> tools_;
};

/// With an `OrderSorter`, `gathered` may ask for the values too, which are taken while their row is in cache.
template <class Key, class Sorter>
void sort_rows(const DenseTensor& rows, const DenseTensor& result, const DenseTensor* gathered,
               bool descending) {
  const std::int64_t length = rows.shape.back();
  const std::int64_t wanted = result.shape.back();
  const std::int64_t count = rows.shape.elements() / length;
  const bool shares_rows = length >= kLeastSharedSortRow && count < threads();
  const int parts = shares_rows ? std::min(threads(), kMostSortParts) : 1;
  const std::int64_t rows_per_task = shares_rows ? count : std::max<std::int64_t>(1, kSortedPerTask / length);
  const std::int64_t tasks = divide_up(count, rows_per_task);

  // Tasks must not throw, so their memory is allocated here.
  std::vector<Sorter> sorters;
  while (std::ssize(sorters) < std::min<std::int64_t>(tasks, threads())) {
    sorters.emplace_back(Encoding<Key>(rows.dtype, descending), length, wanted, parts);
  }
  parallel_for(tasks, static_cast<int>(sorters.size()), [&](std::int64_t task, int thread) {
    for (std::int64_t row = task * rows_per_task; row < std::min(count, (task + 1) * rows_per_task); ++row) {
      const Key* const keys = reinterpret_cast<const Key*>(rows.data) + row * length;
      auto* const sorted = reinterpret_cast<typename Sorter::Result*>(result.data) + row * wanted;
      sorters[thread].sort(keys, sorted);
      if (gathered == nullptr) continue;
      std::transform(sorted, sorted + wanted, reinterpret_cast<Key*>(gathered->data) + row * wanted,
                     [keys](auto index) { return keys[index]; });
    }
  });
}

template <class Key>
void sort_keys(const DenseTensor& rows, const DenseTensor* values, const DenseTensor* indices,
               bool descending) {
  if (indices == nullptr) return sort_rows<Key, ValueSorter<Key>>(rows, *values, nullptr, descending);
  if constexpr (sizeof(Key) <= 4) {
    if (rows.shape.back() >> 32 == 0)
      return sort_rows<Key, OrderSorter<Key, std::uint64_t>>(rows, *indices, values, descending);
  }
  sort_rows<Key, OrderSorter<Key, Wide>>(rows, *indices, values, descending);
}

}  // namespace

void sort_on_host(const DenseTensor& rows, const DenseTensor* values, const DenseTensor* indices,
                  bool descending) try {
  switch (size_of(rows.dtype)) {
    case 1: return sort_keys<std::uint8_t>(rows, values, indices, descending);
    case 2: return sort_keys<std::uint16_t>(rows, values, indices, descending);
    case 4: return sort_keys<std::uint32_t>(rows, values, indices, descending);
    default: return sort_keys<std::uint64_t>(rows, values, indices, descending);
  }
} catch (const std::bad_alloc&) {
  throw Error(ErrorKind::Memory, "there is no memory to sort in");
}

}  // namespace tarry
