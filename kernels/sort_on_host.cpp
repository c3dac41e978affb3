// Each element becomes an unsigned key whose order is the wanted one, so one sort serves each width.

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "graph/dtype_traits.h"
#include "kernels/sort.h"
#include "runtime/thread_pool.h"

namespace tarry {
namespace {

/// Up to here, counting each element's rank beats the radix sort's tables. The count is branch-free.
constexpr std::int64_t kMostToRank = 64;
/// A top-k is selected when it is at most this share of its row.
constexpr std::int64_t kSelectionShare = 16;
constexpr std::int64_t kElementsPerTask = 4096;
/// Rows this long are shared among the threads, if there are too few rows to go round.
constexpr std::int64_t kLongRow = 1 << 16;
constexpr int kMostParts = 16;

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

 private:
  static constexpr Key kAll = static_cast<Key>(~Key{0});
  static constexpr Key kSign = kAll ^ (kAll >> 1);

  bool is_float_;
  Key infinity_;
  Key flip_;
};

template <class Key, class Place>
class RowSorter {
 public:
  RowSorter(Encoding<Key> encode, std::int64_t length, std::int64_t wanted)
      : encode_(encode), length_(length), wanted_(wanted) {
    if (length > kMostToRank)
      entries_ = std::make_unique_for_overwrite<Entry[]>(selects() ? capacity() : 2 * length);
  }

  void sort(const Key* row, std::int64_t* order, int parts) {
    if (length_ <= kMostToRank) return rank(row, order);
    const Entry* const sorted = selects() ? select(row) : radix_sort(row, parts);
    for (std::int64_t place = 0; place < wanted_; ++place) order[place] = sorted[place].place;
  }

 private:
  struct Entry {
    Key key;
    Place place;
    bool operator<(const Entry& other) const {
      return key != other.key ? key < other.key : place < other.place;
    }
  };
  using Counts = std::array<Place, 256>;

  bool selects() const { return wanted_ <= length_ / kSelectionShare; }
  std::int64_t capacity() const { return 2 * wanted_ + 16; }

  void rank(const Key* row, std::int64_t* order) const {
    // Whole blocks of a fixed size, so that the compiler vectorises them.
    constexpr int kBlock = 16;
    std::array<Key, kMostToRank> keys{};
    std::array<Key, kMostToRank> places;
    for (int place = 0; place < kMostToRank; ++place) places[place] = static_cast<Key>(place);
    for (int place = 0; place < length_; ++place) keys[place] = encode_(row[place]);
    for (int first = 0; first < length_; first += kBlock) {
      std::array<Key, kBlock> ranks{};
      for (int other = 0; other < length_; ++other) {
        for (int lane = 0; lane < kBlock; ++lane) {
          const Key key = keys[first + lane];
          ranks[lane] +=
              (keys[other] < key) | ((keys[other] == key) & (places[other] < places[first + lane]));
        }
      }
      for (int lane = 0; lane < kBlock && first + lane < length_; ++lane) {
        if (static_cast<std::int64_t>(ranks[lane]) < wanted_) order[ranks[lane]] = first + lane;
      }
    }
  }

  /// Gathers what beats the worst of the best so far, and thins it out whenever the room is full.
  const Entry* select(const Key* row) {
    Entry* const best = entries_.get();
    const auto thin_out = [&](std::int64_t count) {
      std::nth_element(best, best + wanted_ - 1, best + count);
      return best[wanted_ - 1].key;
    };
    std::int64_t count = 0;
    for (; count < wanted_; ++count) best[count] = {encode_(row[count]), static_cast<Place>(count)};
    Key bar = thin_out(count);

    constexpr int kBlock = 32;
    const Encoding<Key> encode = encode_;
    for (std::int64_t first = wanted_; first < length_; first += kBlock) {
      if (first + kBlock <= length_) {
        Key beaten = 0;
        for (int lane = 0; lane < kBlock; ++lane) beaten |= encode(row[first + lane]) < bar ? 1 : 0;
        if (beaten == 0) continue;
      }
      for (std::int64_t place = first; place < std::min(length_, first + kBlock); ++place) {
        best[count] = {encode(row[place]), static_cast<Place>(place)};
        count += best[count].key < bar ? 1 : 0;
        if (count == capacity()) bar = thin_out(std::exchange(count, wanted_));
      }
    }
    std::sort(best, best + count);
    return best;
  }

  /// A byte at a time, from the lowest. Each of `parts` threads counts and moves its own stretch of the row.
  const Entry* radix_sort(const Key* row, int parts) {
    Entry* from = entries_.get();
    Entry* to = from + length_;
    const auto in_parts = [&](const auto& body) {
      parallel_for(parts, [&](std::int64_t part, int) {
        body(part, length_ * part / parts, length_ * (part + 1) / parts);
      });
    };
    in_parts([&, encode = encode_](std::int64_t, std::int64_t begin, std::int64_t end) {
      for (std::int64_t place = begin; place < end; ++place)
        from[place] = {encode(row[place]), static_cast<Place>(place)};
    });
    std::array<Counts, kMostParts> counts;
    for (unsigned shift = 0; shift < 8 * sizeof(Key); shift += 8) {
      const auto digit = [shift](const Entry& entry) { return (entry.key >> shift) & 0xff; };
      in_parts([&](std::int64_t part, std::int64_t begin, std::int64_t end) {
        counts[part] = {};
        for (std::int64_t place = begin; place < end; ++place) ++counts[part][digit(from[place])];
      });
      std::int64_t alike = 0;
      for (int part = 0; part < parts; ++part) alike += counts[part][digit(*from)];
      if (alike == length_) continue;
      Place start = 0;
      for (std::size_t value = 0; value < Counts().size(); ++value) {
        for (int part = 0; part < parts; ++part) start += std::exchange(counts[part][value], start);
      }
      in_parts([&](std::int64_t part, std::int64_t begin, std::int64_t end) {
        for (std::int64_t place = begin; place < end; ++place)
          to[counts[part][digit(from[place])]++] = from[place];
      });
      std::swap(from, to);
    }
    return from;
  }

  Encoding<Key> encode_;
  std::int64_t length_;
  std::int64_t wanted_;
  std::unique_ptr<Entry[]> entries_;
};

template <class Key, class Place>
void sort_rows(const DenseTensor& rows, const DenseTensor& order, bool descending) {
  const std::int64_t length = rows.shape.back();
  const std::int64_t wanted = order.shape.back();
  const std::int64_t count = rows.shape.elements() / length;
  const bool shares_rows = length >= kLongRow && count < threads();
  const int parts = shares_rows ? std::min(threads(), kMostParts) : 1;
  const std::int64_t rows_per_task =
      shares_rows ? count : std::max<std::int64_t>(1, kElementsPerTask / length);
  const std::int64_t tasks = (count + rows_per_task - 1) / rows_per_task;

  // Tasks must not throw, so their memory is allocated here.
  std::vector<RowSorter<Key, Place>> sorters;
  while (std::ssize(sorters) < std::min<std::int64_t>(tasks, threads())) {
    sorters.emplace_back(Encoding<Key>(rows.dtype, descending), length, wanted);
  }
  parallel_for(tasks, static_cast<int>(sorters.size()), [&](std::int64_t task, int thread) {
    for (std::int64_t row = task * rows_per_task; row < std::min(count, (task + 1) * rows_per_task); ++row) {
      sorters[thread].sort(reinterpret_cast<const Key*>(rows.data) + row * length,
                           reinterpret_cast<std::int64_t*>(order.data) + row * wanted, parts);
    }
  });
}

template <class Key>
void sort_keys(const DenseTensor& rows, const DenseTensor& order, bool descending) {
  if (rows.shape.back() >> 32 == 0) return sort_rows<Key, std::uint32_t>(rows, order, descending);
  sort_rows<Key, std::int64_t>(rows, order, descending);
}

}  // namespace

void sort_on_host(const DenseTensor& rows, const DenseTensor& order, bool descending) try {
  switch (size_of(rows.dtype)) {
    case 1: return sort_keys<std::uint8_t>(rows, order, descending);
    case 2: return sort_keys<std::uint16_t>(rows, order, descending);
    case 4: return sort_keys<std::uint32_t>(rows, order, descending);
    default: return sort_keys<std::uint64_t>(rows, order, descending);
  }
} catch (const std::bad_alloc&) {
  throw Error(ErrorKind::Memory, "there is no memory to sort in");
}

}  // namespace tarry
