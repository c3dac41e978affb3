#pragma once

#include <map>
#include <optional>
#include <vector>

#include "graph/program.h"
#include "graph/size.h"

// Quasi-affine index expressions: how a kernel gets from its loop counters to an element of a tensor. Views
// move no data, and only compose these. Slices, flips, transposes and windows are affine. A reshape needs a
// quotient and a remainder, which are slow and hide the stride, so the table cancels them wherever it can.
// With j < n:
//
//   before                          after
//   (i * n + j) / n                 i
//   (i * n + j) % n                 j
//   (i * n + j) % (m * n)           (i % m) * n + j
//   (x / n) * n + x % n             x
//
// Each question about an index is conservative: true is a proof, and false may mean that none was found.

namespace tarry::fusion {

using IndexId = std::int32_t;

/// A variable of an index: a loop counter, or something that is not affine in the counters.
struct Atom {
  enum class Kind : std::uint8_t {
    Axis,    ///< The counter of axis `of`.
    Div,     ///< Index `of`, divided by `size`.
    Mod,     ///< Index `of`, modulo `size`.
    Lookup,  ///< An index that is read from a tensor, `Group::lookups[of]`, and checked against `size`.
  };
  Kind kind;
  std::int32_t of;
  SizeId size = 0;
  friend auto operator<=>(const Atom&, const Atom&) = default;
};

/// An integer as a function of a kernel's loop counters: `start` plus each atom times its factor.
struct Index {
  SizeId start;
  std::map<Atom, SizeId> terms{};
  /// The axes that it depends on. An axis stays here even if its term cancels, as in `i - i`.
  AxisSet axes{};
  friend auto operator<=>(const Index&, const Index&) = default;
};

/// One kernel's axes, and the arithmetic on its indices. Indices are interned: equal ones share an id.
class IndexTable {
 public:
  struct LoopAxis {
    Size extent;
    AxisId partial = kNoAxis;  ///< Split-K: the axis that counts this one's parts. See `Axis`.
  };

  explicit IndexTable(SizeTable& sizes) : sizes_(&sizes) {}

  AxisId add_axis(LoopAxis axis);
  const std::vector<LoopAxis>& axes() const { return axes_; }
  AxisSet all_axes() const { return AxisSet::below(static_cast<int>(axes_.size())); }
  /// The points of a loop nest over these axes. A split axis and the axis of its parts count once.
  Size volume(AxisSet axes) const;

  const Index& operator[](IndexId id) const { return *indices_[id]; }
  Size size(SizeId id) const { return (*sizes_)[id]; }

  IndexId constant(Size value) { return intern({value.id()}); }
  IndexId counter(AxisId axis);
  IndexId lookup(int number, Size bound, AxisSet axes);
  /// `base + factor * index`.
  IndexId add(IndexId base, Size factor, IndexId index);

  struct Quotient {
    IndexId quotient;
    IndexId remainder;
  };
  /// Valid wherever the index is not negative. It makes `Div` and `Mod` atoms only for what does not cancel.
  Quotient divide(IndexId index, Size divisor);
  /// Those atoms, whatever would cancel.
  Quotient divide_as_atoms(IndexId index, Size divisor);

  /// The axis, if the index is exactly one loop's counter.
  std::optional<AxisId> as_counter(IndexId id) const;
  /// Whether different values of its counters always give different indices. True of a slice, `2 * i + 1`,
  /// and false of a sliding window, `i + k`.
  bool is_injective(IndexId id) const { return mixed_radix_span(id).has_value(); }
  /// Whether no value of `a` is a value of `b`, as with `2 * i` and `2 * j + 1`. This is the GCD test.
  bool never_meet(IndexId a, IndexId b) const;
  /// Whether it takes each value from 0 to `extent - 1` exactly once, as `i * n + j` does for `m * n`.
  bool covers(IndexId id, Size extent) const;

 private:
  IndexId intern(Index index);
  IndexId atom(Atom atom, AxisSet axes);
  AxisSet axes_of_counter(AxisId axis) const;
  void rejoin(Index& index);
  std::optional<Quotient> divide_around_last_digit(IndexId id, Size divisor);
  bool stays_below(const Index& index, Size limit) const;
  std::optional<Size> mixed_radix_span(IndexId id) const;

  SizeTable* sizes_;
  std::vector<LoopAxis> axes_;
  std::map<Index, IndexId> ids_;
  std::vector<const Index*> indices_;
};

}  // namespace tarry::fusion
