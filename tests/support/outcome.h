#pragma once

#include <cstdint>
#include <span>

#include "graph/scalar_op.h"

// The oracle's arithmetic. It computes with the set of results that Tarry's promises allow, so a tolerance is
// never chosen: it follows from the program and its data. docs/testing.md states the rules.

namespace tarry::testing {

/// What one element may be.
struct Outcome {
  enum class Kind : std::uint8_t {
    Exact,    ///< `bits`. A NaN stands for every NaN.
    Range,    ///< A float from `low` to `high`, with -0 below +0.
    Unknown,  ///< Anything, as when a comparison hangs on a rounding error.
  };

  static Outcome exactly(std::uint64_t bits, DType dtype);
  /// The floats of `dtype` that the reals from `low` to `high` round to.
  static Outcome between(double low, double high, DType dtype);

  bool exact() const { return kind == Kind::Exact; }
  bool unknown() const { return kind == Kind::Unknown; }
  bool allows(std::uint64_t actual, DType dtype) const;

  Kind kind = Kind::Unknown;
  std::uint64_t bits = 0;
  double low = 0;  ///< If exact, both ends are its value.
  double high = 0;
};

/// `op` of operands of dtype `from`, as `to`.
Outcome apply(ScalarOp op, std::span<const Outcome> operands, DType from, DType to);
Outcome convert(const Outcome& value, DType from, DType to);

/// A reduction, a scan or a sum of products, in whatever order a kernel may take its terms.
class Fold {
 public:
  Fold(ScalarOp op, DType dtype);

  void add(const Outcome& term);
  void add_product(const Outcome& a, const Outcome& b);
  /// Lets a sum be reordered into one whose terms' sizes add up to `size`, and are quarters if these are
  /// whole.
  void allow_winograd(long double size);
  Outcome result() const;

 private:
  void add_real(long double low, long double high, bool whole);
  Outcome sum() const;
  Outcome product() const;

  ScalarOp op_;
  DType dtype_;
  /// Whether the order can change the value. If not, `folded_` is the result.
  bool rounds_;
  Outcome folded_;

  std::int64_t terms_ = 0;
  bool unknown_ = false;
  bool whole_ = true;      ///< Every term is exactly an integer.
  long double grain_ = 1;  ///< What whole terms may be split into.
  long double low_;
  long double high_;
  /// The largest and the least that a partial result can be, zeros and infinities aside.
  long double largest_;
  long double least_ = 1;
};

}  // namespace tarry::testing
