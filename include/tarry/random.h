#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "tarry/tensor.h"

// A random value is a function of the seed, a counter that is reserved at the call, and the element's index.
// So it does not depend on when, or in which order, tensors are read.

namespace tarry::random {

/// A source of random numbers, which any thread may draw from. Copies share their state.
class TARRY_API Generator {
 public:
  struct Range {
    std::uint64_t key;
    std::uint64_t counter;
  };

  explicit Generator(std::uint64_t seed);
  /// One that goes on from where another was: `Generator(other.reserve(0))`.
  explicit Generator(Range position);
  /// The one that is used where none is given. Until it is seeded, it differs in each process, forked ones
  /// too.
  static const Generator& global();

  /// Starts again from the beginning of this seed's sequence.
  void seed(std::uint64_t seed) const;

  /// Sets aside the next `count` numbers of the sequence.
  Range reserve(std::uint64_t count) const;

  /// For the library's own use.
  struct State;
  State& state() const { return *state_; }

 private:
  std::shared_ptr<State> state_;
};

/// Seeds the global generator.
TARRY_API void seed(std::uint64_t seed);

struct Options {
  std::optional<DType> dtype{};    ///< By default float32; int64 for `randint`, and bool for `bernoulli`.
  std::optional<Device> device{};  ///< By default that of a tensor argument, or else `default_device()`.
  std::optional<Generator> generator{};
};

/// In `[low, high)`.
TARRY_API Tensor uniform(double low, double high, const Shape& shape, const Options& options = {},
                         CallSite site = CallSite());
TARRY_API Tensor normal(double mean, double stddev, const Shape& shape, const Options& options = {},
                        CallSite site = CallSite());
/// True with probability `p`, which broadcasts against `shape`.
TARRY_API Tensor bernoulli(const Operand& p, const Shape& shape = {}, const Options& options = {},
                           CallSite site = CallSite());
/// In `[low, high)`.
TARRY_API Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape, const Options& options = {},
                         CallSite site = CallSite());
TARRY_API Tensor exponential(double rate, const Shape& shape, const Options& options = {},
                             CallSite site = CallSite());
TARRY_API Tensor gumbel(const Shape& shape, const Options& options = {}, CallSite site = CallSite());
/// An index along `axis`, drawn with the probabilities `softmax(logits, axis)`. Where those are NaN, as
/// for a row that is all -inf, reading it is an error.
TARRY_API Tensor categorical(const Tensor& logits, int axis = -1, const Options& options = {},
                             CallSite site = CallSite());

}  // namespace tarry::random
