// What Tarry itself costs: recording an op, a flush whose plan is cached, and compiling a kernel.

#include <functional>

#include <tarry/tarry.h>

#include "common/timing.h"

namespace {

using examples::median;
using examples::median_seconds;
using examples::seconds_for;
using tarry::Tensor;

Tensor stored(const tarry::Shape& shape) {
  Tensor x = tarry::random::uniform(-1, 1, shape);
  eval(x);
  return x;
}

Tensor ten_ops(const Tensor& x, const Tensor& y) {
  return abs(maximum((x + y) * 0.5 - x * y, y) * x + 1 - y) * 2;
}

/// Only the calls are timed. The ops are dropped afterwards, unrun.
double nanoseconds_to_record(int ops_in_step, const std::function<Tensor(const Tensor&)>& step) {
  constexpr int kSteps = 100;
  const Tensor start = stored({16, 16});
  std::vector<double> times;
  while (times.size() < 2000) {
    Tensor x = start;
    times.push_back(seconds_for([&] {
      for (int count = 0; count < kSteps; ++count) x = step(x);
    }));
  }
  return 1e9 * median(times) / kSteps / ops_in_step;
}

double microseconds_for(const auto& call) {
  constexpr int kCalls = 1000;
  return 1e6 / kCalls * median_seconds(/*repeats=*/200, [&] {
           for (int count = 0; count < kCalls; ++count) call();
         });
}

/// For each of some common kernels, the time from a new graph to its result, less the time of a second run.
std::vector<double> milliseconds_to_compile() {
  namespace nn = tarry::nn;
  const Tensor x = stored({96, 250});
  const Tensor y = stored({96, 250});
  const Tensor row = stored({250});
  const std::function<Tensor()> graphs[] = {
      [&] { return x * y + row; },
      [&] { return nn::gelu(x + row); },
      [&] { return nn::silu(x) * y; },
      [&] { return nn::softmax(x * 0.125); },
      [&] { return nn::layer_norm(x + y, row, row); },
      [&] { return nn::rms_norm(x, row); },
      [&] { return sum(x * x, 0); },
      [&] { return contiguous(x.mT() + 1); },
      [&] { return tarry::concat({x, exp(y)}, 1); },
      [&] { return matmul(x, row); },
      [&] { return nn::relu(nn::linear(x, y)); },
  };
  std::vector<double> times;
  for (const auto& graph : graphs) {
    const std::int64_t before = tarry::stats().kernels_compiled;
    const double first = seconds_for([&] { eval(graph()); });
    const double again = seconds_for([&] { eval(graph()); });
    times.push_back(1e3 * (first - again) / static_cast<double>(tarry::stats().kernels_compiled - before));
  }
  return times;
}

void report(std::string_view what, double value, std::string_view unit) {
  fmt::print("{:<52}{:>8.2f} {}\n", what, value, unit);
}

}  // namespace

int main() {
  tarry::set_cache_dir("");
  const Tensor x = stored({16, 16});
  const Tensor y = stored({16, 16});
  report("recording an elementwise op",
         nanoseconds_to_record(10, [&](const Tensor& z) { return ten_ops(z, y); }), "ns");
  report("recording a view", nanoseconds_to_record(1, [](const Tensor& z) { return z.mT(); }), "ns");
  report("recording a matmul", nanoseconds_to_record(1, [&](const Tensor& z) { return matmul(z, y); }), "ns");

  const auto captured = tarry::capture(ten_ops);
  report("10 ops on 16 x 16: recorded, flushed and run", microseconds_for([&] { eval(ten_ops(x, y)); }),
         "us");
  report("the same, captured", microseconds_for([&] { eval(captured(x, y)); }), "us");

  const std::vector<double> compiles = milliseconds_to_compile();
  report(fmt::format("planning and compiling a kernel: the median of {}", compiles.size()), median(compiles),
         "ms");
  report("the slowest of them", std::ranges::max(compiles), "ms");
}
