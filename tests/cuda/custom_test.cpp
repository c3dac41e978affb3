// The caller's own CUDA kernel as an op.

#include <tarry/capture.h>
#include <tarry/tarry.h>

#include "tests/cuda/simulator/simulator.h"
#include "tests/cuda/support.h"

namespace tarry::testing {
namespace {

constexpr const char* kReverseRows = R"(
  extern "C" __global__ void reverse_rows(const float* in, float* out, long long length) {
    extern __shared__ float row[];
    for (int place = threadIdx.x; place < length; place += blockDim.x) row[place] = in[blockIdx.y * length + place];
    __syncthreads();
    for (int place = threadIdx.x; place < length; place += blockDim.x) out[blockIdx.y * length + place] = row[length - 1 - place];
  })";

CudaKernel::Launch block_for_each_row(const CustomCall& call) {
  const std::int64_t length = call.result.shape[1];
  return {{1, call.result.shape[0], 1}, {96, 1, 1}, static_cast<int>(4 * length), {length}};
}

Tensor reversed(const Tensor& x) {
  static const CustomOp op("reverse_rows", {}, CudaKernel{kReverseRows, "reverse_rows", block_for_each_row});
  return op({x}, x.shape(), x.dtype());
}

TEST_CASE("a custom kernel gets the shared memory that it asks for, up to the device's") {
  for (const int length : {10, 15000, 200}) {
    const Tensor x = sample({3, length});
    check_values(reversed(x * 2) / 2, values(flip(x, 1)));
  }
  check_error([] { eval(reversed(zeros({1, 1 << 20}))); }, ErrorKind::Device, "cuFuncSetAttribute");
}

TEST_CASE("a custom kernel's mistakes fail its result alone") {
  const Tensor x = sample({3, 10});
  const CustomOp misnamed("misnamed", {}, CudaKernel{kReverseRows, "reverse", block_for_each_row});
  check_error([&] { eval(misnamed({x}, x.shape(), x.dtype())); }, ErrorKind::Value,
              "no extern \"C\" kernel named 'reverse'");
  check_error([] { eval(reversed(zeros({70000, 1}))); }, ErrorKind::Device, "cuLaunchKernel");
  check_values(reversed(reversed(x)), values(x));
}

TEST_CASE("a custom function gets the stream, in order with the work around it") {
  const auto copy_operand = [](const CustomCall& call) {
    cuda::driver().cuMemcpyAsync(cuda::address_of(call.result.data), cuda::address_of(call.operands[0].data),
                                 4 * call.result.shape.elements(),
                                 static_cast<cuda::StreamHandle>(call.cuda_stream));
  };
  const CustomOp copied("copied", {}, copy_operand);
  const auto step = capture([&](const Tensor& x) { return copied({x + 1}, x.shape(), x.dtype()) * 2; });
  for (const double start : {1, 2, 3}) check_values(step(full({50}, start)), {2 * start + 2});
}

TEST_CASE("custom kernels are part of a replay's graph", "[simulator]") {
  const Tensor x = sample({3, 10});
  const auto step = capture([](const Tensor& given) { return reversed(reversed(given * 2) * 2) / 4; });
  for (int call = 0; call < 3; ++call) check_values(step(x), values(x));
  CHECK(calls_during("cuLaunchKernel", [&] { step(x); }) == 0);
}

}  // namespace
}  // namespace tarry::testing
