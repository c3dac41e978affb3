#pragma once

#include "ops/call.h"

namespace tarry {

/// Part of a tensor, built one dimension at a time: what a view reads, or an update writes. A dimension of
/// the source that nothing moves along is read at index 0, or at what `pick` says.
struct Selection {
  explicit Selection(const Shape& source) : source(source) {}

  /// All of `source`, but for `count` steps from `start` along `dim`.
  static Selection along(const Shape& source, int dim, std::int64_t start, std::int64_t count,
                         std::int64_t step = 1) {
    Selection selection(source);
    selection.keep(0, dim).range(dim, start, count, step).keep(dim + 1, source.rank());
    return selection;
  }

  Selection& range(int dim, std::int64_t start, std::int64_t count, std::int64_t step = 1) {
    map.start[dim] += start;
    return append(dim, count, count == 1 ? 1 : step);
  }
  Selection& keep(int dim) { return range(dim, 0, source[dim]).mark_whole(); }
  Selection& keep(int first, int end) {
    for (int dim = first; dim < end; ++dim) keep(dim);
    return *this;
  }
  Selection& flip(int dim) { return range(dim, source[dim] - 1, source[dim], -1).mark_whole(); }
  Selection& broadcast(std::int64_t size = 1) { return append(IndexMap::kBroadcast, size, 0); }
  Selection& pick(int dim, std::int64_t index) {
    map.start[dim] = index;
    return *this;
  }

  /// The dimensions that move along `dim` of the source, or with `kBroadcast` along none.
  DimSet moving_along(int dim) const {
    DimSet dims;
    for (int own = 0; own < shape.rank(); ++own) {
      if (map.along[own] == dim) dims.add(own);
    }
    return dims;
  }

  /// Whether it is the source itself by construction, at any sizes.
  bool is_identity() const {
    bool same = shape.rank() == source.rank() && map.whole == DimSet::below(shape.rank());
    for (int dim = 0; same && dim < shape.rank(); ++dim) same = map.along[dim] == dim && map.step[dim] == 1;
    return same;
  }

  Shape source;
  Shape shape;
  IndexMap map;

 private:
  Selection& append(int along, std::int64_t size, std::int64_t step) {
    if (shape.rank() == kMaxRank) check_rank(kMaxRank + 1);
    map.along[shape.rank()] = static_cast<std::int8_t>(along);
    map.step[shape.rank()] = step;
    shape.push_back(size);
    return *this;
  }
  Selection& mark_whole() {
    map.whole.add(shape.rank() - 1);
    return *this;
  }
};

}  // namespace tarry
