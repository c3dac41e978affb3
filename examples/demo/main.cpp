// Runs a few workloads with fusion off and on, checks that they agree, and shows what fusion saved.

#include <tarry/tarry.h>

#include "demo/workloads.h"

namespace {

bool run_workloads() {
  fmt::print("Unfused against fused, on {} with {} CPU threads.\n\n", tarry::default_device(),
             tarry::threads());
  tarry::random::seed(0);
  std::vector<tarry::Comparison> comparisons;
  bool all_agree = true;
  for (const examples::Workload& workload : examples::kWorkloads) {
    examples::Inputs inputs;
    for (const tarry::Shape& shape : workload.shapes) inputs.push_back(tarry::random::uniform(-1, 1, shape));
    // Only sums may differ, since the two may add in different orders.
    comparisons.push_back(tarry::compare(workload.build, inputs, {.seconds = 0.3, .tolerance = 1e-5}));
    comparisons.back().name = workload.name;
    all_agree &= comparisons.back().agree;
  }
  const tarry::Stats totals = tarry::stats();
  fmt::print("{}\n{} kernels were compiled, in {} ms, and {} came from the disk cache.\n",
             comparison_table(comparisons), totals.kernels_compiled, totals.compile_nanoseconds / 1'000'000,
             totals.kernels_loaded);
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
