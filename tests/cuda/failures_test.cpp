#include <cstdlib>

#include <tarry/tarry.h>

#include "runtime/cuda/nvrtc.h"
#include "runtime/environment.h"
#include "tests/cuda/simulator/simulator.h"
#include "tests/cuda/support.h"
#include "tests/support/process.h"

namespace tarry::testing {
namespace {

/// Sets an environment variable while it lives.
class Variable {
 public:
  Variable(const char* name, const char* value) : name_(name), before_(environment_text(name).value_or("")) {
    setenv(name, value, 1);
  }
  ~Variable() { setenv(name_, before_.c_str(), 1); }
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;

 private:
  const char* name_;
  std::string before_;
};

TEST_CASE("a missing library or device is named, with what was tried") {
  {
    const Variable chosen("TARRY_CUDA_DRIVER", "/nowhere/libcuda.so.1");
    check_error([] { cuda::Driver(); }, ErrorKind::Device,
                "TARRY_CUDA_DRIVER says. Tried:\n  /nowhere/libcuda.so.1");
  }
  {
    const Variable chosen("TARRY_NVRTC", "libm.so.6");
    check_error([] { cuda::Nvrtc(13); }, ErrorKind::Device, "has no function nvrtcVersion");
  }
  check_error([] { Stream(Device::cuda(200)); }, ErrorKind::Device, "there is no device cuda:200");
  check_error([] { cuda::Nvrtc(13).compile("", 30); }, ErrorKind::Device, "cannot compile for sm_30");
  CHECK(cuda_device_count() > 0);
}

TEST_CASE("an old driver is offered no newer toolkit") {
  const auto is_13 = [](const std::string& file) { return file.ends_with(".13"); };
  CHECK(cuda::toolkit_candidates("libnvrtc", 13).front() == "libnvrtc.so.13");
  CHECK(std::ranges::none_of(cuda::toolkit_candidates("libnvrtc", 12), is_13));
}

TEST_CASE("a driver with no GPU says so", "[simulator]") {
  SIMULATOR(simulator_fail_next)("cuInit", 100);
  check_error([] { cuda::Driver(); }, ErrorKind::Device, "no usable GPU: cuInit gave error 100");
}

TEST_CASE("a refused launch fails its results at each read, and nothing else", "[simulator]") {
  const Tensor x = stored(ones({100}));
  const Tensor y = x * 2;
  SIMULATOR(simulator_fail_next)("cuLaunchKernel", 701);
  check_error([&] { values(y); }, ErrorKind::Device, "cuLaunchKernel failed with error 701");
  check_error([&] { values(y + 1); }, ErrorKind::Device, "failures_test.cpp");
  check_values(x * 2, {2});
}

TEST_CASE("no refused call goes unnoticed", "[simulator]") {
  const auto work = [] {
    const Tensor x = from_vector<float>({1, 2}, {2}, Device::cuda(1)).to_device(Device::cuda(0));
    check_values(x * 2, {2, 4});
  };
  for (const char* call :
       {"cuMemcpyAsync", "cuEventRecord", "cuStreamWaitEvent", "cuStreamSynchronize", "cuLaunchKernel"}) {
    SIMULATOR(simulator_fail_next)(call, 999);
    check_error(work, ErrorKind::Device, call);
    work();
  }
}

TEST_CASE("a full device is a memory error, after the pools have been trimmed") {
  const Tensor small = stored(ones({100}));
  check_error([] { eval(ones({1 << 20, 1 << 19}) * 2); }, ErrorKind::Memory, "no memory");
  CHECK(stats().bytes_pooled == 0);
  check_values(small + 1, {2});
}

TEST_CASE("a lost device is an error and no crash", "[simulator]") {
  const Tensor dangling =
      borrow({std::bit_cast<void*>(std::uintptr_t{4096}), DType::Float32, {4}, {}, Device::cuda()});
  check_error([&] { values(dangling * 2); }, ErrorKind::Device, "lost until the process restarts");
  check_error([] { values(ones({4}) * 2); }, ErrorKind::Device, "error 700");
  SIMULATOR(simulator_recover)();
}

TEST_CASE("a forked child is told that it cannot use CUDA") {
  const Tensor x = stored(ones({100}));
  const std::string report = Child([&] { return fmt::to_string(sum(x).item<float>()); }).wait();
  CHECK(report.find("forked") != std::string::npos);
  check_values(sum(x), {100});
}

}  // namespace
}  // namespace tarry::testing
