#pragma once

#include <algorithm>
#include <optional>
#include <tuple>

#include "streams/node.h"
#include "tests/random/calls.h"
#include "tests/random/layouts.h"
#include "tests/random/recipes.h"
#include "tests/support/fences.h"

namespace tarry::testing {

/// What the oracle gets through in a moment: the elements of a tensor, and the terms of a product.
inline constexpr std::int64_t kMostElements = 150'000;
inline constexpr std::int64_t kMostTerms = 3'000'000;

/// The choices that recipes share: sizes, axes, and operands that fit.
class Pantry : protected Ingredients {
 protected:
  explicit Pantry(Ingredients ingredients) : Ingredients(std::move(ingredients)) {}

  const Shape& shape() const { return x.tensor.shape(); }
  DType dtype() const { return x.tensor.dtype(); }
  int rank() const { return shape().rank(); }
  int below(std::int64_t bound) { return static_cast<int>(dice.below(std::max<std::int64_t>(bound, 1))); }
  int axis() { return below(rank()); }
  DType any_dtype() {
    if (dice.one_in(2)) return DType::Float32;
    return script.differentiable && dice.one_in(2) ? DType::Float64 : dice.pick(kAllDTypes);
  }

  std::int64_t size_within(std::int64_t most) {
    int place = std::max(below(4), below(4));
    while (place > 0 && script.sizes[place] > most) --place;
    return std::clamp<std::int64_t>(most, 1, script.sizes[place]);
  }

  Shape some_axes() {
    Shape axes;
    const int first = axis();
    for (int dim = 0; dim < rank(); ++dim) {
      if (dim == first || dice.one_in(4)) axes.push_back(dim);
    }
    return axes;
  }

  std::tuple<int, std::int64_t, std::int64_t, std::int64_t> range() {
    const int along = axis();
    const std::int64_t size = x.tensor.shape(along);
    const std::int64_t low = dice.one_in(2) ? 0 : below(size);
    const std::int64_t high = dice.one_in(2) ? size : low + 1 + below(size - low);
    const std::int64_t step = dice.pick({1, 1, 1, 2, 3});
    if (dice.one_in(5)) return {along, high - 1, low - 1 - size, -step};
    return {along, low, high, step};
  }

  /// `sizes`, with some made 1.
  Shape thinned(Shape sizes) {
    for (std::int64_t& size : sizes) size = dice.one_in(4) ? 1 : size;
    return sizes;
  }

  Shape with_rows(std::int64_t rows) const {
    Shape sizes = shape();
    if (rank() < 2) sizes.insert(0, 1);
    sizes[sizes.rank() - 2] = rows;
    return sizes;
  }

  /// The elements of `x`, repeated or cut short.
  Expression as_matrix(std::int64_t rows, std::int64_t columns) {
    const Expression enough = CALL(repeat_dim, CALL(flatten, x), 0, rows * columns / x.tensor.size() + 1);
    return CALL(reshape, CALL(slice, enough, 0, 0, rows * columns), Shape{rows, columns});
  }

  Expression small_rows(const Expression& whole) {
    return CALL(slice, CALL(slice, whole, 0, 0, 17), -2, below(2), 18);
  }

  Expression fresh(const Shape& sizes, DType type) {
    // Sums of whole numbers are exact, which leaves the oracle more to say about a long program.
    const bool is_special = dice.one_in(script.differentiable ? 40 : 10);
    const bool is_whole = !dice.one_in(script.differentiable ? 4 : 3);
    const Data kind = is_special ? Data::Special : is_whole ? Data::Whole : Data::Fractions;
    Expression made = CALL(data, sizes, type, kind, below(1000));
    if (dice.one_in(5)) {
      made = CALL(strided, made, below(1000));
    } else if (dice.one_in(3)) {
      made = CALL(fenced, made, !dice.one_in(4));
    }
    made.tensor = supply(made.tensor);
    if (!script.differentiable || !is_float(type)) return made;
    return leaves.emplace_back(CALL(trainable, made));
  }

  /// A tensor of this shape: made from the other operand if that can be done, and else new.
  Expression exactly(const Shape& sizes, std::optional<DType> type = {}) {
    const Shape& has = other.tensor.shape();
    if (type.value_or(other.tensor.dtype()) == other.tensor.dtype() && !dice.one_in(5)) {
      if (has.rank() > 1 && other.tensor.mT().shape() == sizes && (has != sizes || dice.one_in(2))) {
        return CALL(matrix_transpose, other);
      }
      if (has == sizes) return other;
      if (has.elements() == sizes.elements()) return CALL(reshape, other, sizes);
    }
    return fresh(sizes, type.value_or(dice.one_in(8) ? any_dtype() : dtype()));
  }

  /// A tensor that broadcasts to this shape.
  Expression partner(const Shape& sizes) {
    const Shape& has = other.tensor.shape();
    bool fits = has.rank() <= sizes.rank();
    for (int dim = 1; fits && dim <= has.rank(); ++dim) {
      fits = has[has.rank() - dim] == 1 || has[has.rank() - dim] == sizes[sizes.rank() - dim];
    }
    if (fits && !dice.one_in(3)) return other;
    return exactly(dice.one_in(2) ? sizes : thinned(sizes));
  }

  /// New data behind a cast that is still pending. Loops that read it take steps of another width.
  Expression cast_data(const Shape& sizes, DType type) {
    const DType stored = dice.pick({DType::Float64, DType::Float64, DType::Int8, DType::Float16});
    return CALL(astype, CALL(data, sizes, stored, Data::Whole, below(1000)), type);
  }

  /// The same elements, with the prime factors of some leading dimensions dealt out anew.
  Shape regrouped(const Shape& from) {
    const int kept = from.rank() > 1 && dice.one_in(2) ? 1 : 0;
    Shape sizes = Shape::filled(1 + below(3), 1);
    for (std::int64_t left = from.elements() / (kept > 0 ? from.back() : 1), factor = 2; left > 1; ++factor) {
      for (; left % factor == 0; left /= factor) sizes[below(sizes.rank())] *= factor;
    }
    if (kept > 0) sizes.push_back(from.back());
    return sizes;
  }

  /// `x` with a slice written. A write first makes sure of the lookups that it depends on, and may compute
  /// some for that. The oracle needs them pending.
  Expression write(int along, std::int64_t start, std::int64_t stop, std::int64_t step,
                   const Expression& value) {
    if (unchecked_writes != nullptr) {
      for (const Tensor& operand : {x.tensor, value.tensor}) Handle::node(operand)->unchecked = false;
    }
    try {
      Expression written = CALL(assigned, x, along, start, stop, step, value);
      if (unchecked_writes != nullptr) unchecked_writes->push_back(written.tensor);
      return written;
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Index) throw BadWrite(error.what());
      throw;
    }
  }

  /// Now and then one may be out of range.
  Expression indices_along(int along, const Shape& sizes) {
    const std::int64_t size = x.tensor.shape(along);
    const DType type = dice.pick({DType::Int64, DType::Int64, DType::Int32, DType::Int8, DType::UInt16});
    return CALL(indices, sizes, type, -size, dice.one_in(25) ? size + 1 : size - 1, below(1000));
  }

  Expression reduction(const Expression& of, const Shape& axes, bool keepdims) {
    using Function = Tensor (*)(const Tensor&, const Axes&, bool, CallSite);
#define ROW(name) {#name, name},
    static constexpr std::pair<const char*, Function> kAll[] = {TARRY_REDUCTIONS(ROW)};
    static constexpr std::pair<const char*, Function> kCommon[] = {ROW(sum) ROW(sum) ROW(max) ROW(mean)};
#undef ROW
    const auto [name, function] = dice.one_in(3) ? dice.pick(kAll) : dice.pick(kCommon);
    return {function(of.tensor, axes, keepdims, CallSite()),
            fmt::format("{}({}, {}, {})", name, of.text, text_of(axes), keepdims)};
  }
};

}  // namespace tarry::testing
