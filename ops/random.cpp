#include "tarry/random.h"

#include <cmath>
#include <mutex>
#include <numbers>
#include <random>

#include "ops/composing.h"
#include "runtime/fork.h"
#include "streams/index_checks.h"
#include "streams/record.h"
#include "streams/recording.h"
#include "tarry/dtype_info.h"

namespace tarry::random {

struct Generator::State {
  Range reserve(std::uint64_t count) {
    const std::lock_guard lock(mutex);
    // A forked child takes a key of its own, or every worker would draw the same numbers.
    if (is_unseeded && std::exchange(keyed_in_generation, fork_generation()) != fork_generation())
      next = {std::uint64_t{std::random_device()()} << 32 | std::random_device()(), 0};
    return std::exchange(next, {next.key, next.counter + count});
  }

  /// Whether a function is being captured, and did not make this generator. One that it made starts afresh
  /// at each call, and so gives a replay the same values.
  bool is_outside_capture() const {
    return Recording::in_progress() != 0 && Recording::in_progress() != made_in;
  }

  std::mutex mutex;
  Range next{};
  bool is_unseeded = false;
  int keyed_in_generation = -1;
  std::int64_t made_in = Recording::in_progress();
};

namespace {

/// 64 random bits for each element. Every random op draws here, and nowhere else.
Tensor draw(const Shape& shape, const Options& options) {
  check_shape(shape);
  const Device device = options.device.value_or(default_device());
  const Generator& generator = options.generator ? *options.generator : Generator::global();
  Generator::State& state = generator.state();
  const Generator::Range range = state.reserve(shape.elements());
  const Tensor key = primitive::constant({}, range.key, DType::UInt64, device);
  const Tensor first = primitive::constant({}, range.counter, DType::UInt64, device);
  if (state.is_outside_capture()) {
    Recording::redraw_at_replay({key, first}, [generator, count = shape.elements()] {
      const Generator::Range next = generator.state().reserve(count);
      return std::vector{next.key, next.counter};
    });
  }

  const Tensor counters =
      astype(primitive::reshape(primitive::iota(shape.elements(), device), shape), DType::UInt64) + first;
  const Operand counter_operand(counters);
  const Operand key_operand(key);
  return primitive::map(ScalarOp::Philox, DType::UInt64, {&counter_operand, &key_operand});
}

/// Evenly spaced in `[0, 1)` from the high bits, or with `open`, half as many that lie strictly inside.
Tensor fraction(const Tensor& bits, DType dtype, bool open) {
  const bool wide = dtype == DType::Float64;
  const int digits = wide ? 53 : 24;
  const Tensor whole = astype(bits >> (64 - digits), wide ? DType::Int64 : DType::Int32);
  return astype(open ? whole | 1 : whole, working(dtype)) * std::ldexp(1.0, -digits);
}

DType float_dtype(const Options& options) {
  const DType dtype = options.dtype.value_or(DType::Float32);
  require_float(dtype);
  require_arithmetic(dtype);
  return dtype;
}

Tensor unit_exponential(const Shape& shape, const Options& options) {
  return -log(fraction(draw(shape, options), float_dtype(options), true));
}

/// The greatest value of `dtype` that is less than `bound`.
double just_below(double bound, DType dtype) {
  const std::uint64_t bits = Scalar(bound).bits_as(dtype);
  const double nearest = Scalar::from_bits(bits, dtype).to_double();
  if (nearest < bound) return nearest;
  if (nearest == 0) return -Scalar::from_bits(1, dtype).to_double();
  return Scalar::from_bits(nearest > 0 ? bits - 1 : bits + 1, dtype).to_double();
}

Options beside(const Tensor& x, Options options) {
  if (!options.device) options.device = x.device();
  return options;
}

}  // namespace

Generator::Generator(std::uint64_t seed) : Generator(Range{seed, 0}) {}
Generator::Generator(Range position) : state_(std::make_shared<State>()) { state_->next = position; }

const Generator& Generator::global() {
  static const Generator generator = [] {
    Generator unseeded(0);
    unseeded.state_->is_unseeded = true;
    unseeded.state_->made_in = 0;
    hold_across_fork(unseeded.state_->mutex, LockRank::Leaf);
    return unseeded;
  }();
  return generator;
}

void Generator::seed(std::uint64_t seed) const {
  if (state_->is_outside_capture()) Recording::note_obstacle("it seeds a generator");
  const std::lock_guard lock(state_->mutex);
  state_->next = {seed, 0};
  state_->is_unseeded = false;
}

Generator::Range Generator::reserve(std::uint64_t count) const {
  if (state_->is_outside_capture()) Recording::note_obstacle("it reads a generator's state");
  return state_->reserve(count);
}

void seed(std::uint64_t seed) { Generator::global().seed(seed); }

Tensor uniform(double low, double high, const Shape& shape, const Options& options, CallSite site) {
  const Call call(site, "uniform");
  const DType dtype = float_dtype(options);
  const double most = finfo(dtype).max;
  if (!(low <= high && low >= -most && high <= most))
    reject(ErrorKind::Value, "[{}, {}) is no range of {}", low, high, dtype);
  // Two half steps, since the whole width may overflow. Rounding can reach either end, hence the clip.
  const Tensor half = fraction(draw(shape, options), dtype, false) * (high / 2 - low / 2);
  const double least = -just_below(-std::nextafter(low, -kInfinity), dtype);
  return clip(astype(low + half + half, dtype), least, std::max(least, just_below(high, dtype)));
}

Tensor normal(double mean, double stddev, const Shape& shape, const Options& options, CallSite site) {
  const Call call(site, "normal");
  const DType dtype = float_dtype(options);
  if (!(stddev >= 0)) reject(ErrorKind::Value, "the standard deviation must not be {}", stddev);
  // Box and Muller's transform. One draw has bits enough for two float32 fractions.
  const Tensor bits = draw(shape, options);
  const Tensor radius = sqrt(log(fraction(bits, dtype, true)) * -2);
  const Tensor phase = fraction(dtype == DType::Float64 ? draw(shape, options) : bits << 32, dtype, false);
  return astype(radius * cos(phase * (2 * std::numbers::pi)) * stddev + mean, dtype);
}

Tensor bernoulli(const Operand& p, const Shape& shape, const Options& options, CallSite site) {
  const Call call(site, "bernoulli");
  const DType dtype = options.dtype.value_or(DType::Bool);
  if (p.tensor() == nullptr) {
    const double chance = p.number().to_double();
    if (!(chance >= 0 && chance <= 1)) reject(ErrorKind::Value, "{} is no probability", chance);
    return astype((draw(shape, options) >> 1) < static_cast<std::uint64_t>(std::ldexp(chance, 63)), dtype);
  }
  const Tensor chances = detach(*p.tensor(), Call::site());
  const Tensor bits = draw(broadcast_shapes(chances.shape(), shape), beside(chances, options));
  return astype(fraction(bits, chances.dtype(), false) < chances, dtype);
}

Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape, const Options& options,
               CallSite site) {
  const Call call(site, "randint");
  const DType dtype = options.dtype.value_or(DType::Int64);
  if (low >= high) reject(ErrorKind::Value, "the range [{}, {}) is empty", low, high);
  bits_in(low, dtype);
  bits_in(high - 1, dtype);
  const std::uint64_t width = static_cast<std::uint64_t>(high) - static_cast<std::uint64_t>(low);
  // The high half of bits * width, in 32-bit pieces.
  const Tensor bits = draw(shape, options);
  constexpr std::uint64_t kLow = 0xFFFFFFFF;
  const Tensor upper = bits >> 32;
  const Tensor lower = bits & kLow;
  const Tensor middle = upper * (width & kLow) + (lower * (width & kLow) >> 32);
  const Tensor offset =
      upper * (width >> 32) + (middle >> 32) + ((lower * (width >> 32) + (middle & kLow)) >> 32);
  return astype(astype(offset, DType::Int64) + low, dtype);
}

Tensor exponential(double rate, const Shape& shape, const Options& options, CallSite site) {
  const Call call(site, "exponential");
  if (!(rate > 0)) reject(ErrorKind::Value, "the rate must be positive, not {}", rate);
  return astype(unit_exponential(shape, options) / rate, float_dtype(options));
}

Tensor gumbel(const Shape& shape, const Options& options, CallSite site) {
  const Call call(site, "gumbel");
  return astype(-log(unit_exponential(shape, options)), float_dtype(options));
}

Tensor categorical(const Tensor& logits, int axis, const Options& options, CallSite site) {
  const Call call(site, "categorical", logits);
  Options noise = beside(logits, options);
  noise.dtype = working(logits.dtype());
  const int dim = dim_of(axis, logits.shape());
  const std::int64_t classes = logits.shape()[dim];
  require_at_least(classes, 1, "the number of classes");
  // The Gumbel-max trick. The maximum is subtracted first, or large logits would round the noise away. A row
  // with no finite maximum becomes NaN.
  const Tensor wide = widen(detach(logits));
  const Tensor scores = wide - max(wide, dim, /*keepdims=*/true) + gumbel(logits.shape(), noise);
  const Tensor is_best = scores == max(scores, dim, /*keepdims=*/true);
  const Tensor best = flatten(min(where(is_best, positions(scores, dim), classes), dim));
  // In a row of NaN, `best` is `classes`. This gather finds it out of range, and so reports the row.
  const Tensor all = primitive::iota(classes, logits.device());
  const Tensor checked = record({.kind = OpKind::Gather,
                                 .dtype = DType::Int64,
                                 .arity = 2,
                                 .dims = DimSet::of(0),
                                 .immediate = static_cast<std::uint64_t>(Check::ClassIsPossible),
                                 .shape = best.shape(),
                                 .site = Call::site()},
                                {&all, &best});
  Shape shape = logits.shape();
  shape.erase(dim);
  return astype(reshape(checked, shape), options.dtype.value_or(DType::Int64));
}

}  // namespace tarry::random
