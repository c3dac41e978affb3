#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>

#include "tarry/export.h"

namespace tarry {

inline constexpr int kMaxRank = 8;

/// Up to `kMaxRank` integers, held inline: a shape, strides, or a list of axes.
class TARRY_API Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<std::int64_t> sizes) : Shape(std::span(sizes.begin(), sizes.size())) {}
  explicit Shape(std::span<const std::int64_t> sizes) {
    for (const std::int64_t size : sizes) push_back(size);
  }
  static Shape filled(int rank, std::int64_t size) {
    Shape shape;
    while (shape.rank() < rank) shape.push_back(size);
    return shape;
  }

  int rank() const { return rank_; }
  std::int64_t elements() const {
    std::int64_t product = 1;
    for (const std::int64_t size : *this) product *= size;
    return product;
  }

  std::int64_t operator[](int axis) const { return sizes_[axis]; }
  std::int64_t& operator[](int axis) { return sizes_[axis]; }
  std::int64_t back() const { return sizes_[rank_ - 1]; }
  const std::int64_t* begin() const { return sizes_.data(); }
  const std::int64_t* end() const { return sizes_.data() + rank_; }
  std::int64_t* begin() { return sizes_.data(); }
  std::int64_t* end() { return sizes_.data() + rank_; }

  void push_back(std::int64_t size) {
    if (rank_ == kMaxRank) throw_rank_limit();
    sizes_[rank_++] = size;
  }
  void insert(int axis, std::int64_t size) {
    push_back(size);
    std::rotate(begin() + axis, end() - 1, end());
  }
  void erase(int axis) {
    std::copy(begin() + axis + 1, end(), begin() + axis);
    --rank_;
  }

  friend bool operator==(const Shape& a, const Shape& b) {
    bool same = a.rank_ == b.rank_;
    for (int axis = 0; same && axis < a.rank_; ++axis) same = a[axis] == b[axis];
    return same;
  }

 private:
  [[noreturn]] static void throw_rank_limit();

  std::array<std::int64_t, kMaxRank> sizes_{};
  int rank_ = 0;
};

/// As in "[2, 3]".
TARRY_API std::string to_string(const Shape& shape);

/// The axes that an op works on: one (`1`), several (`{0, -1}`), or by default all.
class Axes {
 public:
  Axes() = default;
  Axes(std::integral auto axis) : list_(Shape{static_cast<std::int64_t>(axis)}) {}
  Axes(std::initializer_list<std::int64_t> axes) : list_(Shape(axes)) {}
  Axes(const Shape& axes) : list_(axes) {}

  /// Empty for "all".
  const std::optional<Shape>& list() const { return list_; }

 private:
  std::optional<Shape> list_;
};

}  // namespace tarry
