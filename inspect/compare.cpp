#include "tarry/compare.h"

#include <algorithm>

#include "graph/fail.h"
#include "inspect/elements.h"
#include "inspect/measure.h"
#include "inspect/totals.h"
#include "inspect/wording.h"
#include "runtime/counters.h"
#include "tarry/random.h"
#include "tarry/settings.h"

namespace tarry {
namespace {

using namespace inspect;

/// The two ways take turns, so that a change in the machine's speed falls on both.
constexpr int kRounds = 5;
constexpr double kMostSeconds = 86400;

const CallSite kSite = CallSite("", 0).named("compare");

/// Runs a subject one way, and keeps its figures.
class Way {
 public:
  Way(const Subject& subject, bool fuse) : subject_(subject), fuse_(fuse) {}

  std::vector<Elements> run_cold() {
    const std::vector<Tensor> results = run();
    figures_.cold_seconds = times_.back();
    times_.clear();
    std::vector<Elements> copies;
    for (const Tensor& result : results)
      result.read_into(copies.emplace_back(result.dtype(), result.shape()).bytes, result.dtype(), kSite);
    return copies;
  }

  void run_for(double seconds) {
    const auto end = now() + static_cast<std::int64_t>(1e9 * seconds);
    do {
      run();
    } while (now() < end);
  }

  Measurement figures() {
    figures_.runs = std::ssize(times_);
    figures_.warm_seconds = quantile(times_, 0.5);
    figures_.warm_low_seconds = quantile(times_, 0.25);
    figures_.warm_high_seconds = quantile(times_, 0.75);
    return figures_;
  }

  /// Of the coarsest input.
  double tolerance = 0;

 private:
  std::vector<Tensor> run() {
    set_fusion(fuse_);
    std::vector<Tensor> inputs = subject_.prepare();
    for (const Tensor& input : inputs) {
      if (input.defined()) tolerance = std::max(tolerance, tolerance_for(input.dtype()));
    }
    reset_peak_memory();
    const Stats before = stats();
    const std::int64_t start = now();
    std::vector<Tensor> results = subject_.record(std::move(inputs));
    eval(results);
    times_.push_back(1e-9 * static_cast<double>(now() - start));
    if (results.empty()) fail(kSite, ErrorKind::Value, "the function gives no tensor");
    const Stats after = stats();
    figures_.kernels_compiled += after.kernels_compiled - before.kernels_compiled;
    figures_.kernels_loaded += after.kernels_loaded - before.kernels_loaded;
    figures_.launches = after.kernels_launched - before.kernels_launched;
    figures_.bytes_moved = after.bytes_moved - before.bytes_moved;
    figures_.bytes_peak = after.bytes_peak - before.bytes_live;
    return results;
  }

  const Subject& subject_;
  bool fuse_;
  Measurement figures_;
  std::vector<double> times_;
};

void judge(Comparison& comparison, const std::vector<Elements>& fused, const std::vector<Elements>& unfused,
           double input_tolerance, const CompareOptions& options) {
  const auto is_alike = [](const Elements& a, const Elements& b) {
    return a.dtype == b.dtype && a.shape == b.shape;
  };
  if (!std::ranges::equal(fused, unfused, is_alike))
    fail(kSite, ErrorKind::Value, "two calls of the function gave results of different shapes or dtypes");
  for (std::size_t place = 0; place < fused.size(); ++place) {
    const Difference difference(fused[place], unfused[place]);
    const double tolerance =
        options.tolerance.value_or(std::max(input_tolerance, tolerance_for(fused[place].dtype)));
    comparison.identical &= difference.is_none();
    comparison.error = std::max(comparison.error, difference.error);
    if (difference.error <= tolerance || !std::exchange(comparison.agree, false)) continue;
    comparison.disagreement = fmt::format("result {} is {}", place, difference.text);
  }
}

std::string verdict_of(const Comparison& comparison) {
  if (comparison.identical) return "identical";
  return comparison.agree ? fmt::format("within {:.0e}", comparison.error)
                          : "DIFFERENT: " + comparison.disagreement;
}

std::string time_text(double seconds) { return duration(1e9 * seconds); }
std::string bytes_text(std::int64_t bytes) { return quantity(static_cast<double>(bytes), "B"); }

/// "16 -> 2 MB": a unit that both have is said once.
std::string change_text(std::string before, const std::string& after) {
  const std::size_t space = before.find(' ');
  if (space != std::string::npos && after.ends_with(before.substr(space))) before.erase(space);
  return fmt::format("{} -> {}", before, after);
}

/// Half the distance between the quartiles, of the noisier way.
double spread_of(const Comparison& comparison) {
  const auto spread = [](const Measurement& way) {
    return (way.warm_high_seconds - way.warm_low_seconds) / 2 / way.warm_seconds;
  };
  return std::max(spread(comparison.fused), spread(comparison.unfused));
}

}  // namespace

Comparison inspect::compare_subject(const Subject& subject, const CompareOptions& options) {
  if (!(options.seconds >= 0 && options.seconds <= kMostSeconds))
    fail(kSite, ErrorKind::Value, "the time must be from 0 to {} seconds, not {}", kMostSeconds,
         options.seconds);
  if (options.tolerance && !(*options.tolerance >= 0))
    fail(kSite, ErrorKind::Value, "the tolerance must not be negative, and is {}", *options.tolerance);
  const std::shared_ptr<void> restores_fusion(nullptr, [was = fusion_enabled()](void*) { set_fusion(was); });
  Way fused(subject, true);
  Way unfused(subject, false);
  Comparison comparison;
  {
    const random::Generator& generator = random::Generator::global();
    const auto [seed, drawn] = generator.reserve(0);
    const std::vector<Elements> fused_results = fused.run_cold();
    generator.seed(seed);
    generator.reserve(drawn);
    judge(comparison, fused_results, unfused.run_cold(), fused.tolerance, options);
  }
  for (int turn = 0; turn < 2 * kRounds; ++turn) {
    if (options.progress) options.progress((turn + 1.0) / (2 * kRounds + 1));
    (turn % 2 == 0 ? fused : unfused).run_for(options.seconds / (2 * kRounds));
  }
  if (options.progress) options.progress(1);
  comparison.fused = fused.figures();
  comparison.unfused = unfused.figures();
  return comparison;
}

Comparison compare(const ComparedFunction& function, List<Tensor> inputs, const CompareOptions& options) {
  eval(inputs);
  return compare_subject({[&] { return std::vector(inputs.begin(), inputs.end()); }, function}, options);
}

std::string Comparison::text() const {
  Table rows{{"", "warm", "quartiles", "runs", "cold", "compiled", "loaded", "launches", "moved", "peak"}};
  for (const Measurement* way : {&unfused, &fused}) {
    rows.push_back(
        {way == &fused ? "fused" : "unfused", time_text(way->warm_seconds),
         fmt::format("{} to {}", time_text(way->warm_low_seconds), time_text(way->warm_high_seconds)),
         fmt::to_string(way->runs), time_text(way->cold_seconds), fmt::to_string(way->kernels_compiled),
         fmt::to_string(way->kernels_loaded), fmt::to_string(way->launches), bytes_text(way->bytes_moved),
         bytes_text(way->bytes_peak)});
  }
  return fmt::format("{}fused is {:.2f}x as fast; results: {}\n", table(rows, "<>>>>>>>>>"), speedup(),
                     verdict_of(*this));
}

std::string comparison_table(List<Comparison> comparisons) {
  Table rows{
      {"unfused -> fused", "launches", "moved", "peak", "cold", "warm", "speed-up", "spread", "results"}};
  for (const Comparison& each : comparisons) {
    const auto both = [&](auto field, auto text) {
      return change_text(text(each.unfused.*field), text(each.fused.*field));
    };
    rows.push_back({printable(each.name), fmt::format("{} -> {}", each.unfused.launches, each.fused.launches),
                    both(&Measurement::bytes_moved, bytes_text), both(&Measurement::bytes_peak, bytes_text),
                    both(&Measurement::cold_seconds, time_text), both(&Measurement::warm_seconds, time_text),
                    fmt::format("{:.1f}x", each.speedup()), fmt::format("{:.0f}%", 100 * spread_of(each)),
                    verdict_of(each)});
  }
  return table(rows, "<>>>>>>><");
}

}  // namespace tarry
