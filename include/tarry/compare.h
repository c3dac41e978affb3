#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tarry/list.h"
#include "tarry/profile.h"
#include "tarry/tensor.h"

namespace tarry {

struct CompareOptions {
  /// About how long the warm runs take, of both ways together. Each way runs at least five times.
  double seconds = 0.5;
  /// The difference allowed, as a share of a result's largest magnitude. By default it follows the dtype.
  std::optional<double> tolerance{};
  /// Called between runs with the share that is done. It may throw, to give up.
  std::function<void(double done)> progress{};
};

/// One way of running a function. A time covers recording, flushing and waiting.
struct Measurement {
  /// The first call, which plans, and compiles or loads the kernels that the process does not have yet.
  double cold_seconds = 0;
  std::int64_t kernels_compiled = 0;
  std::int64_t kernels_loaded = 0;

  /// The median of the later calls, and their quartiles.
  double warm_seconds = 0;
  double warm_low_seconds = 0;
  double warm_high_seconds = 0;
  std::int64_t runs = 0;

  // Of one warm call.
  std::int64_t launches = 0;
  std::int64_t bytes_moved = 0;
  std::int64_t bytes_peak = 0;  ///< Over what was live before it.
};

struct TARRY_API Comparison {
  std::string name;  ///< Yours to set, for tables.
  Measurement fused;
  Measurement unfused;
  bool agree = true;
  bool identical = true;
  double error = 0;          ///< The largest difference, measured as the tolerance is.
  std::string disagreement;  ///< The result and the element, unless they agree.

  double speedup() const { return unfused.warm_seconds / fused.warm_seconds; }
  std::string text() const;
  std::string json() const;
};

/// A line for each.
TARRY_API std::string comparison_table(List<Comparison> comparisons);
TARRY_API std::string comparison_json(List<Comparison> comparisons);

using ComparedFunction = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

/// Calls `function(inputs)` many times with fusion on and off, computes its results, checks that they agree
/// and measures both. Its first call each way gets the same numbers from the global generator. Fusion and the
/// counters belong to the process, so no other thread should be using Tarry.
TARRY_API Comparison compare(const ComparedFunction& function, List<Tensor> inputs,
                             const CompareOptions& options = {});

/// For a function with one result.
template <class Function>
  requires std::same_as<std::invoke_result_t<Function&, const std::vector<Tensor>&>, Tensor>
Comparison compare(Function function, List<Tensor> inputs, const CompareOptions& options = {}) {
  const ComparedFunction listed = [&](const std::vector<Tensor>& given) {
    return std::vector{function(given)};
  };
  return compare(listed, inputs, options);
}

/// The same for the graph of a profile's flush, on the default device, with inputs drawn from `seed`.
TARRY_API Comparison compare(const Profile& profile, int flush, std::uint64_t seed = 0,
                             const CompareOptions& options = {});

}  // namespace tarry
