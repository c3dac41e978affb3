// Runs a few workloads with fusion off and on, checks that they agree, and shows what fusion saved.

#include <tarry/tarry.h>

#include "common/timing.h"
#include "demo/workloads.h"

namespace {

using examples::Inputs;
using examples::kWorkloads;
using examples::Workload;
using tarry::Tensor;

struct Run {
  Tensor result;
  std::int64_t kernels = 0;
  double megabytes = 0;
  double milliseconds = 0;
};

Run measure(const Workload& workload, const Inputs& inputs, bool fused) {
  tarry::set_fusion(fused);
  Run run;
  const auto compute = [&] {
    run.result = workload.build(inputs);  // This only records.
    eval(run.result);
  };
  run.milliseconds = 1e3 * examples::median_seconds(/*repeats=*/15, compute);
  const tarry::Stats before = tarry::stats();
  compute();
  run.kernels = tarry::stats().kernels_launched - before.kernels_launched;
  run.megabytes = 1e-6 * static_cast<double>(tarry::stats().bytes_moved - before.bytes_moved);
  return run;
}

bool run_workloads() {
  fmt::print("Each figure is unfused -> fused, on {} with {} CPU threads.\n\n", tarry::default_device(),
             tarry::threads());
  fmt::print("{:<22}  {:>8}  {:>14}  {:>16}  {:>8}  {}\n", "workload", "kernels", "MB moved", "ms",
             "speed-up", "results");
  tarry::random::seed(0);
  bool all_agree = true;
  for (const Workload& workload : kWorkloads) {
    Inputs inputs;
    for (const tarry::Shape& shape : workload.shapes) inputs.push_back(tarry::random::uniform(-1, 1, shape));
    eval(inputs);
    const Run plain = measure(workload, inputs, /*fused=*/false);
    const Run fused = measure(workload, inputs, /*fused=*/true);

    // Only sums may differ, since the two may add in different orders.
    const bool same = all(plain.result == fused.result).item<bool>();
    const bool close = same || allclose(plain.result, fused.result, /*rtol=*/1e-5, /*atol=*/1e-5);
    all_agree &= close;
    fmt::print("{:<22}  {:>3} -> {}  {:>5.1f} -> {:>5.1f}  {:>6.2f} -> {:>6.2f}  {:>7.1f}x  {}\n",
               workload.name, plain.kernels, fused.kernels, plain.megabytes, fused.megabytes,
               plain.milliseconds, fused.milliseconds, plain.milliseconds / fused.milliseconds,
               same    ? "identical"
               : close ? "within 1e-5"
                       : "DIFFERENT");
  }
  const tarry::Stats totals = tarry::stats();
  fmt::print("\n{} kernels were compiled, in {} ms, and {} came from the disk cache.\n",
             totals.kernels_compiled, totals.compile_nanoseconds / 1'000'000, totals.kernels_loaded);
  return all_agree;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const tarry::StreamScope scope{tarry::Stream(tarry::Device::parse(argc > 1 ? argv[1] : "cpu"))};
    return run_workloads() ? 0 : 1;
  } catch (const tarry::Error& error) {
    fmt::print(stderr, "error: {}\nusage: tarry_demo [cpu | cuda | cuda:N]\n", error.what());
    return 1;
  }
}
