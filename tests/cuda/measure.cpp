// cuda_measure [--device | --list] [--small]: the CUDA back end's timings, as one line of JSON each.
//   --device  only names the device.
//   --list    only lists the demo's workloads.
//   --small   takes sizes that the simulator can bear, and only shows that the program works.

#include <set>
#include <string_view>

#include <tarry/tarry.h>

#include "examples/common/timing.h"
#include "examples/demo/workloads.h"
#include "runtime/cuda/executor.h"
#include "streams/storage.h"

namespace {

using namespace tarry;
using examples::Inputs;
using examples::Workload;

struct Effort {
  std::int64_t rows;
  int calls;  ///< In one timing, with no wait between them.
  int timings;
};

Inputs inputs_for(const Workload& workload, DType dtype = DType::Float32) {
  Inputs inputs;
  for (const Shape& shape : workload.shapes) inputs.push_back(astype(random::uniform(-1, 1, shape), dtype));
  eval(inputs);
  return inputs;
}

void submit(const Tensor& tensor) { storage_of(tensor, CallSite()); }

double seconds_per_call(const Effort& effort, const auto& call, const auto& wait) {
  return examples::median_seconds(effort.timings,
                                  [&] {
                                    for (int done = 0; done < effort.calls; ++done) call();
                                    wait();
                                  }) /
         effort.calls;
}

double seconds_for(const Workload& workload, const Inputs& inputs, const Effort& effort) {
  return seconds_per_call(
      effort, [&] { submit(contiguous(workload.build(inputs))); }, [] { Stream::current().synchronize(); });
}

/// Bytes read and written in a second, by the driver's own copy.
double copy_bandwidth(const Effort& effort, std::int64_t bytes) {
  cuda::StreamExecutor executor(cuda::gpu(0));
  const BufferRef from = executor.allocate(bytes);
  const BufferRef to = executor.allocate(bytes);
  return 2.0 * bytes /
         seconds_per_call(
             effort, [&] { executor.copy(*to, *from, 0, bytes); }, [&] { executor.synchronize(); });
}

void measure_bandwidth(const Effort& effort) {
  constexpr std::int64_t kWidth = 4096;
  const Shape large{effort.rows, kWidth};
  const double copy = copy_bandwidth(effort, large.elements() * 4);
  const auto report = [&](const Workload& workload, DType dtype, bool has_target) {
    const Inputs inputs = inputs_for(workload, dtype);
    const double seconds = seconds_for(workload, inputs, effort);
    const std::int64_t before = stats().bytes_moved;
    eval(contiguous(workload.build(inputs)));
    fmt::print(
        R"({{"kind": "bandwidth", "name": "{}, {}", "bytes_per_second": {}, "copy": {}, "has_target": {}}})"
        "\n",
        workload.name, dtype, static_cast<double>(stats().bytes_moved - before) / seconds, copy, has_target);
  };
  for (const DType dtype : {DType::Float32, DType::BFloat16}) {
    report({"a * b + c", {large, large, large}, [](const Inputs& in) { return in[0] * in[1] + in[2]; }},
           dtype, true);
    report({"bias + GELU", {large, {kWidth}}, [](const Inputs& in) { return nn::gelu_tanh(in[0] + in[1]); }},
           dtype, true);
    report({"softmax", {large}, [](const Inputs& in) { return nn::softmax(in[0]); }}, dtype, true);
    report({"residual + layer norm",
            {large, large, {kWidth}},
            [](const Inputs& in) { return nn::layer_norm(in[0] + in[1], in[2], in[2]); }},
           dtype, true);
    report({"column sums", {large}, [](const Inputs& in) { return sum(in[0], 0); }}, dtype, false);
    report({"transpose", {large}, [](const Inputs& in) { return matrix_transpose(in[0]) + 1; }}, dtype,
           false);
    report({"matrix times vector", {large, {kWidth}}, [](const Inputs& in) { return matmul(in[0], in[1]); }},
           dtype, false);
  }
}

/// The host's time to flush a chain of tiny kernels, without the recording before or the wait after.
void measure_launches() {
  constexpr int kKernels = 200;
  constexpr int kTimings = 51;
  set_fusion(false);
  const Tensor start = from_vector<float>({1, 2}, {2});
  std::vector<double> times;
  for (int timing = 0; timing < kTimings; ++timing) {
    Tensor x = start;
    for (int step = 0; step < kKernels; ++step) x = x + 1;
    times.push_back(examples::seconds_for([&] { submit(x); }) / kKernels);
    Stream::current().synchronize();
  }
  set_fusion(true);
  fmt::print(R"({{"kind": "launch", "seconds": {}}})"
             "\n",
             examples::median(times));
}

void measure_demo(const Effort& effort, bool small, bool timed) {
  for (Workload workload : examples::kWorkloads) {
    std::string shapes;
    for (Shape& shape : workload.shapes) {
      for (std::int64_t& size : shape) size = small ? std::min<std::int64_t>(size, 32) : size;
      shapes += fmt::format("{}{}", shapes.empty() ? "" : ", ", shape);
    }
    fmt::print(R"({{"kind": "demo", "name": "{}", "shapes": [{}], "seconds": {}}})"
               "\n",
               workload.name, shapes, timed ? seconds_for(workload, inputs_for(workload), effort) : 0);
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::set<std::string_view> options(argv + 1, argv + argc);
  const bool small = options.contains("--small");
  const Effort effort = small ? Effort{16, 1, 1} : Effort{16384, 20, 7};
  try {
    if (options.contains("--list")) return measure_demo(effort, small, /*timed=*/false), 0;
    const StreamScope scope{Stream(Device::cuda())};
    fmt::print(R"({{"kind": "device", "name": "{}", "capability": {}}})"
               "\n",
               cuda::gpu(0).name, cuda::gpu(0).capability);
    if (options.contains("--device")) return 0;
    measure_bandwidth(effort);
    measure_launches();
    measure_demo(effort, small, /*timed=*/true);
    return 0;
  } catch (const Error& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}
