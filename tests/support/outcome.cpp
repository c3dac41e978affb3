#include "tests/support/outcome.h"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <optional>
#include <tuple>

#include "tarry/stream.h"
#include "tests/support/arithmetic.h"

namespace tarry::testing {
namespace {

using enum ScalarOp;

/// What the math functions may be off by. On CUDA some have wider bounds, which its programming guide lists.
int ulps_allowed(ScalarOp op, DType dtype) {
  if (default_device() == Device::cpu()) return 2;
  if (op == Erfc) return dtype == DType::Float64 ? 5 : 4;
  if (dtype == DType::Float64) return op == Acosh || op == Asinh ? 3 : 2;
  if (op == Acosh || op == Pow || op == Tan) return 4;
  return op == Asinh || op == Atan2 || op == Atanh || op == Hypot || op == Sinh ? 3 : 2;
}

/// As `<`, but with -0 below +0.
bool below(double a, double b) { return a < b || (a == b && std::signbit(a) && !std::signbit(b)); }

bool is_nan(const Outcome& value) { return value.exact() && std::isnan(value.low); }
bool spans_zero(const Outcome& value) { return below(value.low, 0.0) && below(-0.0, value.high); }

Outcome either(const Outcome& a, const Outcome& b, DType dtype) {
  if (a.unknown() || b.unknown() || is_nan(a) != is_nan(b)) return {};
  if (is_nan(a) || (a.exact() && b.exact() && a.bits == b.bits)) return a;
  if (!is_float(dtype)) return {};
  return Outcome::between(std::min(a.low, b.low, below), std::max(a.high, b.high, below), dtype);
}

/// Zeros, infinities and NaNs are the special cases, which must be right.
Outcome near(long double value, int ulps, DType dtype) {
  const auto widen = [&]<class Real>(Real low) {
    Real high = low;
    for (int step = 0; step < ulps && value != 0 && std::isfinite(value); ++step) {
      if (low != 0 || value < 0) low = std::nextafter(low, Real{-INFINITY});
      if (high != 0 || value > 0) high = std::nextafter(high, Real{INFINITY});
    }
    return Outcome::between(low, high, dtype);
  };
  return dtype == DType::Float64 ? widen(static_cast<double>(value)) : widen(static_cast<float>(value));
}

Outcome apply_to_exact(ScalarOp op, std::span<const Outcome> operands, DType from, DType to) {
  const Outcome& a = operands.front();
  const Outcome& b = operands.back();
  if (is_float(from)) {
    if (is_approximate(op)) return near(compute_wide(op, a.low, b.low, from), ulps_allowed(op, from), to);
    // Neither the bits of a NaN nor the larger of two zeros is promised.
    if ((op == Bitcast || op == CopySign) && is_nan(b)) return {};
    if ((op == Maximum || op == Minimum) && a.low == 0 && b.low == 0) return either(a, b, to);
  }
  std::array<std::uint64_t, 3> bits{};
  std::ranges::transform(operands, bits.begin(), &Outcome::bits);
  return Outcome::exactly(compute(op, std::span(bits).first(operands.size()), from, to), to);
}

/// Whether the op's extremes over these ranges lie at their ends or at zero.
bool is_monotonic(ScalarOp op, const Outcome& a, const Outcome& b) {
  const auto keeps_sign = [&](double (*function)(double)) {
    return a.high - a.low < 1 && function(a.low) * function(a.high) > 0;
  };
  switch (op) {
    case Bitcast:
    case Fmod: return false;
    case Tan: return keeps_sign(std::cos);
    case Pow: return b.exact() || a.low > 0;
    case Equal:
    case NotEqual:
      return a.high < b.low || b.high < a.low || is_nan(a) || is_nan(b) ||
             (a.low == a.high && b.low == b.high);
    default: return true;
  }
}

/// A sine or a cosine moves no faster than its argument.
Outcome apply_wave(ScalarOp op, const Outcome& angle, DType dtype) {
  const double width = angle.high - angle.low;
  if (!std::isfinite(width)) return {};
  const long double start = compute_wide(op, angle.low, 0, dtype);
  const int ulps = ulps_allowed(op, dtype);
  return either(near(start - width, ulps, dtype), near(start + width, ulps, dtype), dtype);
}

/// Tries each end of each range among the operands, from number `place` on.
Outcome apply_to_ends(ScalarOp op, std::span<Outcome> operands, std::size_t place, DType from, DType to) {
  if (place == operands.size()) return apply_to_exact(op, operands, from, to);
  const Outcome range = operands[place];
  if (range.exact()) return apply_to_ends(op, operands, place + 1, from, to);
  std::optional<Outcome> result;
  const std::array<double, 4> points{range.low, range.high, -0.0, 0.0};
  for (const double point : std::span(points).first(spans_zero(range) ? 4 : 2)) {
    operands[place] = Outcome::between(point, point, from);
    const Outcome here = apply_to_ends(op, operands, place + 1, from, to);
    result = either(result.value_or(here), here, to);
  }
  operands[place] = range;
  return *result;
}

struct Accumulator {
  long double roundoff;
  long double largest;
  long double least_normal;
};
Accumulator accumulator_for(DType dtype) {
  return dtype == DType::Float64 ? Accumulator{DBL_EPSILON / 2, DBL_MAX, DBL_MIN}
                                 : Accumulator{FLT_EPSILON / 2, FLT_MAX, FLT_MIN};
}

Outcome between_wide(long double low, long double high, DType dtype) {
  return Outcome::between(static_cast<double>(low), static_cast<double>(high), dtype);
}

bool is_whole(const Outcome& value) { return value.low == value.high && value.low == std::trunc(value.low); }

}  // namespace

Outcome Outcome::exactly(std::uint64_t bits, DType dtype) {
  const double value = Scalar::from_bits(bits, dtype).to_double();
  return {Kind::Exact, bits, value, value};
}

Outcome Outcome::between(double low, double high, DType dtype) {
  const Outcome first = exactly(Scalar(low).bits_as(dtype), dtype);
  const Outcome last = exactly(Scalar(high).bits_as(dtype), dtype);
  if (is_nan(first) != is_nan(last)) return {};
  if (is_nan(first) || first.bits == last.bits) return first;
  return {Kind::Range, 0, first.low, last.high};
}

bool Outcome::allows(std::uint64_t actual, DType dtype) const {
  const Outcome value = exactly(actual, dtype);
  if (exact()) return actual == bits || (is_nan(*this) && is_nan(value));
  return unknown() || (!is_nan(value) && !below(value.low, low) && !below(high, value.low));
}

Outcome apply(ScalarOp op, std::span<const Outcome> operands, DType from, DType to) {
  if (op == Where) {
    return operands[0].exact() ? operands[operands[0].bits != 0 ? 1 : 2]
                               : either(operands[1], operands[2], to);
  }
  if (std::ranges::all_of(operands, &Outcome::exact)) return apply_to_exact(op, operands, from, to);
  if (std::ranges::any_of(operands, &Outcome::unknown)) return {};
  if (op == Sin || op == Cos) return apply_wave(op, operands[0], to);
  if (!is_monotonic(op, operands.front(), operands.back())) return {};
  std::array<Outcome, 3> ends;
  std::ranges::copy(operands, ends.begin());
  return apply_to_ends(op, std::span(ends).first(operands.size()), 0, from, to);
}

Outcome convert(const Outcome& value, DType from, DType to) {
  return from == to ? value : apply(Cast, {&value, 1}, from, to);
}

Fold::Fold(ScalarOp op, DType dtype)
    : op_(op),
      dtype_(dtype),
      rounds_(is_float(dtype) && (op == Add || op == Multiply)),
      folded_(Outcome::exactly(identity_of(op, dtype).bits_as(dtype), dtype)),
      low_(folded_.low),
      high_(low_),
      largest_(low_) {}

void Fold::add(const Outcome& term) {
  if (!rounds_) {
    folded_ = apply(op_, std::array{folded_, term}, dtype_, dtype_);
    return;
  }
  unknown_ |= term.unknown() || (op_ == Multiply && spans_zero(term) && term.low != term.high);
  add_real(term.low, term.high, is_whole(term));
}

void Fold::add_product(const Outcome& a, const Outcome& b) {
  if (!rounds_) return add(apply(Multiply, std::array{a, b}, dtype_, dtype_));
  const auto times = [](long double x, long double y) { return x * y; };
  if (a.exact() && b.exact())
    return add_real(times(a.low, b.low), times(a.low, b.low), is_whole(a) && is_whole(b));
  const auto [low, high] =
      std::minmax({times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  // An infinity times a range may be NaN, or either infinity.
  unknown_ |= a.unknown() || b.unknown() || std::isinf(a.low + b.low) || std::isinf(a.high + b.high);
  add_real(low, high, is_whole(a) && is_whole(b));
}

void Fold::add_real(long double low, long double high, bool whole) {
  ++terms_;
  whole_ &= whole;
  const long double size = std::max(std::abs(low), std::abs(high));
  const bool finite = size <= LDBL_MAX;
  unknown_ |= !finite && low < high;
  if (op_ == Add) {
    low_ += low;
    high_ += high;
    if (finite) largest_ += size;
    return;
  }
  std::tie(low_, high_) = std::minmax({low_ * low, low_ * high, high_ * low, high_ * high});
  if (finite && size > 1) largest_ *= size;
  if (finite && size > 0) least_ *= std::min({1.0L, std::abs(low), std::abs(high)});
}

void Fold::allow_winograd(long double size) {
  // With a term that is not finite, the result is that of the plain sum.
  if (!std::isfinite(size)) return;
  largest_ = std::max(largest_, size);
  grain_ = 0.25;
}

Outcome Fold::result() const {
  if (!rounds_) return folded_;
  const Accumulator accumulator = accumulator_for(dtype_);
  if (unknown_ || largest_ > accumulator.largest / 2 || least_ < 2 * accumulator.least_normal) return {};
  if (!std::isfinite(low_)) return between_wide(low_, high_, dtype_);
  if (whole_ && largest_ * accumulator.roundoff <= grain_) {
    return low_ == 0 ? Outcome::between(-0.0, 0.0, dtype_) : between_wide(low_, high_, dtype_);
  }
  return op_ == Add ? sum() : product();
}

/// A plain loop may lose one rounding a term. Summing in blocks must do much better on long sums.
Outcome Fold::sum() const {
  const Accumulator accumulator = accumulator_for(dtype_);
  const auto terms = static_cast<double>(terms_);
  const double roundings = std::min(terms + 1, 64 + 4 * std::sqrt(terms));
  const long double error =
      accumulator.roundoff * (roundings * largest_ + 2 * terms * accumulator.least_normal);
  return between_wide(low_ - error, high_ + error, dtype_);
}

Outcome Fold::product() const {
  if (low_ == 0 && high_ == 0) return Outcome::between(-0.0, 0.0, dtype_);
  const long double error = static_cast<double>(terms_ + 1) * accumulator_for(dtype_).roundoff;
  return between_wide(low_ - error * std::abs(low_), high_ + error * std::abs(high_), dtype_);
}

}  // namespace tarry::testing
