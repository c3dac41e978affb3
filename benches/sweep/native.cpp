// The sweep's C++ and C side. It reads a job from sweep.py as JSON, and answers with the times.

#include "native.h"

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <iostream>
#include <numeric>

#include <nlohmann/json.hpp>

#include "tarry/tarry.h"

namespace sweep {
namespace {

using nlohmann::json;

/// As `Case.seconds` in cases.py.
double median_seconds(const Runner& runner, double budget) {
  const auto time = [&](int calls) {
    const auto start = std::chrono::steady_clock::now();
    runner.run(calls);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  // The first call compiles, and the second may pack weights.
  const double once = std::min({time(1), time(1), time(1)});
  if (once > budget) return once;
  const int calls = std::max(1, static_cast<int>(budget / 7 / once));
  std::vector<double> times;
  while (times.size() < 3 || std::reduce(times.begin(), times.end()) < budget) times.push_back(time(calls));
  std::ranges::sort(times);
  return times[times.size() / 2] / calls;
}

json measure(const Runner& runner, double budget) {
  const double seconds = median_seconds(runner, budget);
  double total = 0;
  for (const tarry::Tensor& result : runner.results())
    total += sum(abs(astype(result, tarry::DType::Float64))).item<double>();
  return {{"seconds", seconds}, {"total", total}};
}

json answer(const json& job) {
  const std::filesystem::path file = job.at("inputs").get<std::string>();
  tarry::NamedTensors inputs = tarry::load(file, {.copy = true}).tensors;
  for (auto& [name, x] : inputs) {
    if (!job.at("transposed") || x.ndim() < 2) continue;
    const tarry::Tensor stored = contiguous(x.mT());
    x = stored.mT();
    eval(stored, x);
  }
  json answers = json::array();
  for (const json& request : job.at("cases")) {
    Case which{request.at("name"), {}, request.at("axis"), inputs.at("x"), file.parent_path()};
    for (const json& name : request.at("operands")) which.operands.push_back(inputs.at(name));
    json& interfaces = answers.emplace_back(json::object());
    if (const auto runner = in_cpp(which)) interfaces["C++"] = measure(*runner, job.at("seconds"));
    if (const auto runner = in_c(which)) interfaces["C"] = measure(*runner, job.at("seconds"));
  }
  return answers;
}

}  // namespace
}  // namespace sweep

int main() try {
  std::cout << sweep::answer(nlohmann::json::parse(std::cin)) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
