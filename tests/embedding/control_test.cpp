#include <filesystem>
#include <map>
#include <semaphore>
#include <thread>

#include "tarry/tarry.h"
#include "tests/support/harness.h"
#include "tests/support/process.h"

namespace tarry::testing {
namespace {

constexpr std::int64_t kMegabyte = 1 << 20;

struct ControlGuard : SettingsGuard {
  ~ControlGuard() {
    set_memory_limit({});
    set_allocator({});
    set_log_callback({});
    set_cache_read_only(false);
    set_compile_allowed(true);
  }
};

Tensor megabytes(std::int64_t count) { return full({count * kMegabyte}, 1, DType::Int8); }

/// A kernel that only the callers with this `depth` need.
Tensor rare_kernel(int depth) {
  Tensor x = sample({5}, DType::Int16, {.low = 1, .high = 1});
  for (int step = 0; step < depth; ++step) x = (x ^ 3) * 1;
  return x;
}

TEST_CASE("the memory limit empties the pool, and then fails only the tensor that passes it") {
  const ControlGuard guard;
  const std::int64_t limit = stats().bytes_live + 10 * kMegabyte;
  set_memory_limit(limit);
  for (const int size : {4, 5, 6, 7, 8}) {
    eval(megabytes(size));
    CHECK(stats().bytes_live + stats().bytes_pooled <= limit);
  }
  const Tensor held = stored(megabytes(8));
  check_error([] { eval(megabytes(4)); }, ErrorKind::Memory, "memory limit");
  check_values(sum(held), {8 * kMegabyte});

  set_memory_limit({});
  check_values(sum(stored(megabytes(4))), {4 * kMegabyte});
  check_error([] { set_memory_limit(-1); }, ErrorKind::Value, "negative");
}

TEST_CASE("each buffer goes back to the allocator that it came from", "[cpu]") {
  const ControlGuard guard;
  const auto lent = std::make_shared<std::map<void*, std::size_t>>();
  set_allocator(Allocator{[=](std::size_t bytes, std::size_t alignment) -> void* {
                            if (bytes > kMegabyte) return nullptr;
                            return lent->emplace(std::aligned_alloc(alignment, bytes), bytes).first->first;
                          },
                          [=](void* data, std::size_t bytes) {
                            if (lent->at(data) == bytes) lent->erase(data);
                            std::free(data);
                          }});
  Tensor x = stored(sample({100}) + 1);
  CHECK(lent->contains(export_memory(x).data));
  check_error([] { eval(megabytes(2)); }, ErrorKind::Memory);

  set_allocator({});
  CHECK(lent->size() == 1);
  x = Tensor();
  CHECK(lent->empty());
}

TEST_CASE("a warmed cache serves another process that may neither write nor compile", "[cpu]") {
  const ControlGuard guard;
  const TemporaryFolder folder;
  set_cache_dir(folder.path());
  const Child warming([] {
    eval(rare_kernel(8));
    return std::string();
  });
  REQUIRE(warming.wait().empty());
  const auto entries = [&] { return std::distance(std::filesystem::directory_iterator(folder.path()), {}); };
  REQUIRE(entries() == 1);

  set_cache_read_only(true);
  set_compile_allowed(false);
  CHECK(stats_during([] { check_values(rare_kernel(8), {1}); }).kernels_loaded == 1);
  const Tensor unseen = rare_kernel(9);
  check_error([&] { eval(unseen); }, ErrorKind::Compile, "control_test.cpp");

  set_compile_allowed(true);
  check_values(unseen, {2});
  CHECK(entries() == 1);
}

TEST_CASE("the log hears of what is at its level, and cannot fail the work") {
  const ControlGuard guard;
  const TemporaryFolder folder;
  set_cache_dir(folder.write("a file", "") + "/cache");
  std::vector<std::string> messages;
  set_log_callback([&](LogLevel /*level*/, std::string_view message) {
    messages.emplace_back(message);
    throw std::runtime_error("the log is full");
  });
  check_values(rare_kernel(10), {1});
  REQUIRE(messages.size() == 2);
  CHECK(messages[0].starts_with("compiled a kernel"));
  CHECK(messages[1].find("cannot be made") != std::string::npos);
}

const CustomOp& weighted_sum() {
  static const CustomOp op("weighted_sum", [](const CustomCall& call) {
    for (std::int64_t place = 0; place < call.result.shape.elements(); ++place) {
      double total = 0;
      for (const MemoryView& operand : call.operands)
        total = 10 * total + static_cast<float*>(operand.data)[place];
      if (total < 0) throw std::domain_error("a sum is negative");
      static_cast<double*>(call.result.data)[place] = total;
    }
  });
  return op;
}

TEST_CASE("a custom op is recorded, and sees dense operands", "[cpu]") {
  fused_and_unfused([] {
    const Tensor x = asarray({{1.0, 2.0}, {3.0, 4.0}});
    Tensor result;
    const Stats recording = stats_during([&] {
      result = weighted_sum()({x, x.mT(), x + 1, ones({2, 2}), flip(x)}, {2, 2}, DType::Float64) + 0.5;
    });
    CHECK(recording.kernels_launched == 0);
    check_values(result, {11214.5, 23313.5, 32412.5, 44511.5});
  });
}

TEST_CASE("a custom op's failures name it", "[cpu]") {
  const Tensor bad = weighted_sum()({full({2}, -1.0)}, {2}, DType::Float64);
  check_error([&] { eval(bad + 1); }, ErrorKind::Value, "weighted_sum: a sum is negative");
  check_values(weighted_sum()({ones({2})}, {2}, DType::Float64), {1});

  const Tensor leaf = asarray({1.0}, {}, Device::cpu(), /*requires_grad=*/true);
  check_error([&] { weighted_sum()({leaf}, {1}, DType::Float64); }, ErrorKind::Value, "no gradient");
  check_error([&] { weighted_sum()({}, {1}, DType::Float64); }, ErrorKind::Value, "one operand");
  check_error([&] { weighted_sum()({zeros({0})}, {1}, DType::Float64); }, ErrorKind::Value, "empty");
  check_error([&] { CustomOp("gpu_only", {})({ones({1})}, {1}, DType::Bool); }, ErrorKind::Device,
              "no code for cpu");
}

TEST_CASE("a custom op has a function for the CPU and a kernel for CUDA") {
  const auto on_cpu = [](const CustomCall& call) {
    const auto* const in = static_cast<const float*>(call.operands[0].data);
    std::reverse_copy(in, in + call.result.shape[0], static_cast<float*>(call.result.data));
  };
  const char* const source = R"(
    extern "C" __global__ void reverse(const float* in, float* out, long long count) {
      const long long place = blockIdx.x * 32ll + threadIdx.x;
      if (place < count) out[place] = in[count - 1 - place];
    })";
  const auto launch = [](const CustomCall& call) -> CudaKernel::Launch {
    const std::int64_t count = call.result.shape[0];
    return {.grid = {(count + 31) / 32, 1, 1}, .block = {32, 1, 1}, .arguments = {count}};
  };
  const CustomOp reverse("reverse", on_cpu, CudaKernel{source, "reverse", launch});
  const Tensor x = sample({70});
  check_values(reverse({x * 2}, x.shape(), x.dtype()) / 2, values(flip(x)));
}

TEST_CASE("eval_async returns while its work still runs", "[cpu]") {
  static std::binary_semaphore gate(0);
  const CustomOp held_up("held_up", [](const CustomCall& call) {
    gate.acquire();
    *static_cast<float*>(call.result.data) = 4;
  });
  const Stream stream;
  const auto future = [&] {
    const StreamScope scope(stream);
    return to_vector_async<float>(broadcast_to(held_up({ones({1})}, {1}, DType::Float32) * 2, {3}));
  }();
  CHECK(!future.ready());
  check_values(ones({2}) + 1, {2});  // Other streams go on.
  gate.release();
  while (!future.ready()) std::this_thread::yield();
  CHECK(stats_during([&] { CHECK(future.get() == std::vector<float>{8, 8, 8}); }).kernels_launched == 0);
}

TEST_CASE("an asynchronous failure is thrown by wait, and harms nothing else") {
  const Tensor good = ones({4}) * 2;
  const Evaluation evaluation = eval_async(take(ones({4}), asarray({9})), good);
  check_values(good, {2});
  check_error([&] { evaluation.wait(); }, ErrorKind::Index, "take");
  check_error([] { eval_async(Tensor()); }, ErrorKind::Value, "undefined");
  CHECK(eval_async(good).ready());
}

}  // namespace
}  // namespace tarry::testing
