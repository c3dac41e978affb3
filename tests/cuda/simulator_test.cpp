// The simulator is only worth something if it notices faults. These kernels have them.

#include "tests/cuda/simulator/simulator.h"

#include <fmt/format.h>

#include "tests/cuda/support.h"

namespace tarry::testing {
namespace {

constexpr int kThreads = 64;

/// One block of a kernel on `int* data`, which has an element for each thread.
class Trial {
 public:
  Trial() = default;
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  ~Trial() { SIMULATOR(simulator_recover)(); }

  void launch(const std::string& body, cuda::Geometry geometry = {.threads = {kThreads}}) {
    module_ = cuda::module_for(
        executor_.gpu(),
        fmt::format("extern \"C\" __global__ void __launch_bounds__(128) trial(int* data) {{\n"
                    "const int t = threadIdx.x;\n{}\n}}\n",
                    body));
    executor_.launch({module_->function("trial"), geometry, {std::bit_cast<std::int64_t>(data_->data)}});
  }

  std::vector<int> read(cuda::StreamExecutor& reader) {
    std::vector<int> data(kThreads);
    reader.download(std::as_writable_bytes(std::span(data)), *data_, 0);
    return data;
  }

  std::vector<int> run(const std::string& body) {
    launch(body);
    return read(executor_);
  }

 private:
  cuda::StreamExecutor executor_{cuda::gpu(0)};
  BufferRef data_ = executor_.allocate(kThreads * sizeof(int));
  std::shared_ptr<const cuda::DeviceModule> module_;
};

TEST_CASE("the simulator runs barriers, shuffles and shared memory", "[simulator]") {
  const std::vector<int> data = Trial().run(R"(
    __shared__ int sums[2];
    int sum = t;
    for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0u, sum, distance);
    if (t % 32 == 0) sums[t / 32] = sum;
    __syncthreads();
    data[t] = sums[1 - t / 32] + __shfl_up_sync(~0u, t, 1);)");
  CHECK(data[0] == 1520);
  CHECK(data[5] == 1524);
  CHECK(data[63] == 496 + 62);
}

TEST_CASE("the simulator runs nothing until something waits for it", "[simulator]") {
  Trial trial;
  trial.run("data[t] = 1;");
  trial.launch("data[t] = 2;");
  cuda::StreamExecutor unordered(cuda::gpu(0));
  CHECK(trial.read(unordered)[0] == 1);
  CHECK(trial.run("data[t] *= 3;")[0] == 6);
}

TEST_CASE("the simulator enforces the limits of a launch", "[simulator]") {
  Trial trial;
  const auto refuses = [&](cuda::Geometry geometry, const char* reason) {
    check_error([&] { trial.launch("data[t] = 1;", geometry); }, ErrorKind::Device, reason);
  };
  refuses({.blocks = {1, 65536}}, "the grid is too large");
  refuses({.threads = {1, 1, 65}}, "the block is too large");
  refuses({.threads = {256}}, "launch bounds");
  refuses({.shared_bytes = 50000}, "more shared memory");
}

TEST_CASE("the simulator stops a faulty kernel", "[simulator]") {
  const auto faults = [](const char* body, const char* reason) {
    check_error([&] { Trial().run(body); }, ErrorKind::Device, reason);
  };
  faults("data[t + 1] = 0;", "a write of 4 bytes out of bounds");
  faults("data[t] = data[t - 1];", "a read of 4 bytes out of bounds");
  faults("struct alignas(16) Four { int item[4]; }; *(Four*)data = *(Four*)(data + 5);", "misaligned");
  faults("__shared__ int row[64]; row[t] = t; data[t] = row[0];", "shared memory");
  faults("__shared__ int row[64]; row[t] = t; __syncthreads(); data[t] = row[t ^ 1]; row[t] = 0;", "a race");
  faults("__shared__ int row[64]; data[t] = row[t];", "unwritten shared memory");
  faults("extern __shared__ int row[]; row[t] = t;", "out of bounds");
  faults("if (t < 32) __syncthreads();", "not all its threads reach");
  faults("if (t < 32) __syncthreads();\nelse __syncthreads();", "different barriers");
  faults("if (t % 2) data[t] = __shfl_xor_sync(~0u, t, 2);", "not all its threads reach");
  faults("data[t] = __shfl_xor_sync(1u << t % 32, t, 1);", "outside its mask");
}

}  // namespace
}  // namespace tarry::testing
