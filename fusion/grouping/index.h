#pragma once

#include <map>
#include <optional>
#include <vector>

#include "graph/program.h"
#include "graph/size.h"

namespace tarry::fusion {

using IndexId = std::int32_t;

/// A term of an index that is not linear in anything simpler.
struct Atom {
  enum class Kind : std::uint8_t {
    Axis,    ///< The counter of axis `of`.
    Div,     ///< Index `of`, divided by `size`.
    Mod,     ///< The remainder of that.
    Lookup,  ///< The group's lookup number `of`: a tensor's element, checked against `size`.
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
  /// Those it depends on, and any whose terms cancelled.
  AxisSet axes{};
  friend auto operator<=>(const Index&, const Index&) = default;
};

/// One kernel's axes, and arithmetic on its indices. Equal indices share an id.
class IndexTable {
 public:
  struct LoopAxis {
    Size extent;
    AxisId partial = kNoAxis;  ///< As in `Axis`.
  };

  explicit IndexTable(SizeTable& sizes) : sizes_(&sizes) {}

  AxisId add_axis(LoopAxis axis);
  const std::vector<LoopAxis>& axes() const { return axes_; }
  AxisSet all_axes() const { return AxisSet::below(static_cast<int>(axes_.size())); }
  /// The points of a loop nest over these axes.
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
  /// Right where the index is not negative. It divides by hand what it can.
  Quotient divide(IndexId index, Size divisor);

  std::optional<AxisId> as_counter(IndexId id) const;
  /// Whether different values of its counters always give different values.
  bool is_injective(IndexId id) const { return mixed_radix_span(id).has_value(); }
  /// Whether two indices differ, whatever the counters of each.
  bool never_meet(IndexId a, IndexId b) const;
  /// Whether it takes each value below `extent` once.
  bool covers(IndexId id, Size extent) const;

 private:
  IndexId intern(Index index);
  IndexId atom(Atom atom, AxisSet axes);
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
