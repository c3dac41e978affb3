// One model against another on the same inputs: how far apart their outputs are, and how long each takes.

#include <algorithm>
#include <cmath>

#include <nlohmann/json.hpp>

#include "inspect/totals.h"
#include "inspect/wording.h"
#include "ops/composing.h"
#include "runtime/counters.h"
#include "tarry/gradients.h"
#include "tarry/onnx.h"
#include "tarry/random.h"

namespace tarry::onnx {
namespace {

/// The models take turns, so that a change in the machine's speed falls on both.
constexpr int kRounds = 5;
constexpr double kMostSeconds = 86400;

std::vector<Tensor> tensors_in(const Value& value) {
  if (value.is_sequence()) return value.sequence();
  return value.is_tensor() ? std::vector{value.tensor()} : std::vector<Tensor>();
}

void compute(const Values& values) {
  std::vector<Tensor> all;
  for (const auto& [name, value] : values) std::ranges::copy(tensors_in(value), std::back_inserter(all));
  eval(all);
}

/// Calls a model, and keeps its times.
struct Timed {
  Values call() {
    const std::int64_t start = now();
    Values outputs = model(inputs, Call::site());
    compute(outputs);
    times.push_back(1e-9 * static_cast<double>(now() - start));
    return outputs;
  }

  void call_for(double seconds) {
    const auto end = now() + static_cast<std::int64_t>(1e9 * seconds);
    do {
      call();
    } while (now() < end);
  }

  const Model& model;
  const Values& inputs;
  std::vector<double> times{};
};

OutputError error_of(const std::string& name, const Value& found, const Value& reference) {
  const std::vector<Tensor> ours = tensors_in(found);
  const std::vector<Tensor> theirs = tensors_in(reference);
  const auto shape_of = [](const Tensor& tensor) { return tensor.shape(); };
  if (!std::ranges::equal(ours, theirs, {}, shape_of, shape_of)) return {name, kInfinity, kInfinity};

  double difference_norm = 0;
  double reference_norm = 0;
  double largest = 0;
  for (std::size_t place = 0; place < ours.size(); ++place) {
    if (ours[place].size() == 0) continue;
    const Tensor a = astype(detach(ours[place]), DType::Float64).to_device(theirs[place].device());
    const Tensor b = astype(detach(theirs[place]), DType::Float64);
    const Tensor difference = where((a == b) | (isnan(a) & isnan(b)), 0, abs(a - b));
    const auto most = max(difference).item<double>();
    if (!std::isfinite(most)) return {name, kInfinity, kInfinity};
    largest = std::max(largest, most);
    difference_norm = std::hypot(difference_norm, norm(flatten(difference)).item<double>());
    reference_norm = std::hypot(reference_norm, norm(flatten(where(isfinite(b), b, 0))).item<double>());
  }
  return {name, difference_norm == 0 ? 0 : difference_norm / reference_norm, largest};
}

}  // namespace

ModelComparison compare(const Model& model, const Model& reference, const Values& inputs, double seconds,
                        CallSite site) {
  const Call call(site, "onnx.compare");
  if (!(seconds >= 0 && seconds <= kMostSeconds))
    reject(ErrorKind::Value, "the time must be from 0 to {} seconds, not {}", kMostSeconds, seconds);
  for (const Port& port : reference.outputs()) {
    if (std::ranges::count(model.outputs(), port.name, &Port::name) == 0)
      reject(ErrorKind::Value, "the reference has an output {:?}, and the model has none", port.name);
  }
  compute(inputs);
  Timed ours{model, inputs};
  Timed theirs{reference, inputs};
  ModelComparison comparison{.precision = model.precision(), .reference_precision = reference.precision()};
  {
    const random::Generator& generator = random::Generator::global();
    const auto [seed, drawn] = generator.reserve(0);
    const Values expected = theirs.call();
    generator.seed(seed);
    generator.reserve(drawn);
    const Values found = ours.call();
    for (const Port& port : reference.outputs())
      comparison.outputs.push_back(error_of(port.name, found.at(port.name), expected.at(port.name)));
  }
  for (Timed* const each : {&ours, &theirs}) {
    each->call();  // This one packs the weights.
    each->times.clear();
  }
  for (int turn = 0; turn < 2 * kRounds; ++turn)
    (turn % 2 == 0 ? ours : theirs).call_for(seconds / (2 * kRounds));
  comparison.seconds = inspect::quantile(ours.times, 0.5);
  comparison.reference_seconds = inspect::quantile(theirs.times, 0.5);
  return comparison;
}

std::string ModelComparison::text() const {
  inspect::Table rows{{"output", "relative error", "largest difference"}};
  for (const auto& [name, relative, largest] : outputs)
    rows.push_back(
        {inspect::printable(name), fmt::format("{:.2e}", relative), fmt::format("{:.2e}", largest)});
  return fmt::format("{}{} takes {} and the {} reference {}: {:.2f}x as fast\n", inspect::table(rows, "<>>"),
                     to_string(precision), inspect::duration(1e9 * seconds), to_string(reference_precision),
                     inspect::duration(1e9 * reference_seconds), speedup());
}

std::string ModelComparison::json() const {
  using Json = nlohmann::ordered_json;
  Json errors = Json::array();
  for (const auto& [name, relative, largest] : outputs)
    errors.push_back({{"name", name}, {"relative", relative}, {"largest", largest}});
  const Json all{{"precision", to_string(precision)},
                 {"reference_precision", to_string(reference_precision)},
                 {"seconds", seconds},
                 {"reference_seconds", reference_seconds},
                 {"speedup", speedup()},
                 {"outputs", errors}};
  return all.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace tarry::onnx
