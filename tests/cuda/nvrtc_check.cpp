// nvrtc_check FOLDER: compiles each source that the simulator left in FOLDER/used with the real NVRTC, for
// sm_90, and one in 16 for the oldest and newest architectures too. What has passed before is not done again.

#include <atomic>
#include <filesystem>
#include <fstream>
#include <limits>
#include <optional>
#include <sstream>
#include <vector>

#include <fmt/format.h>

#include "kernels/disk_cache.h"
#include "runtime/counters.h"
#include "runtime/cuda/nvrtc.h"
#include "runtime/thread_pool.h"
#include "tarry/error.h"

namespace {

namespace fs = std::filesystem;
using tarry::cuda::Nvrtc;

constexpr int kSkipped = 77;
constexpr int kSampleEvery = 16;

/// A custom op may use the toolkit's headers, which the simulator does not have.
constexpr const char* kCallersKernel = R"(#include <cuda_fp16.h>
extern "C" __global__ void twice(const __half* in, __half* out) { out[threadIdx.x] = __hadd(in[threadIdx.x], in[threadIdx.x]); }
)";

struct Tally {
  std::atomic<int> compiled = 0;
  std::atomic<int> known = 0;
  std::atomic<int> failed = 0;
};

void check(const Nvrtc& nvrtc, const fs::path& file, const fs::path& passed, Tally& tally) {
  const std::string source = (std::ostringstream() << std::ifstream(file).rdbuf()).str();
  const bool sampled = tarry::digest_of(source)[0] % kSampleEvery == 0;
  for (const int capability : sampled ? std::vector{90, 75, 120} : std::vector{90}) {
    try {
      const tarry::Digest digest = tarry::digest_of(nvrtc.identity(capability) + source);
      const fs::path note = passed / fmt::format("{:x}", std::bit_cast<__uint128_t>(digest));
      if (fs::exists(note)) {
        ++tally.known;
        continue;
      }
      if (!nvrtc.compile(source, capability).starts_with("\177ELF"))
        throw std::runtime_error("no CUBIN came out");
      std::ofstream(note).close();
      ++tally.compiled;
    } catch (const std::exception& error) {
      fmt::print(stderr, "{} for sm_{}: {}\n", file.string(), capability, error.what());
      ++tally.failed;
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  std::optional<Nvrtc> nvrtc;
  try {
    nvrtc.emplace(std::numeric_limits<int>::max());
  } catch (const tarry::Error& error) {
    fmt::print("{}\n", error.what());
    return kSkipped;
  }
  const fs::path folder = argv[1];
  fs::create_directories(folder / "used");
  fs::create_directories(folder / "passed");
  std::ofstream(folder / "used" / "callers_kernel.cu") << kCallersKernel;
  const std::vector<fs::path> files(fs::directory_iterator(folder / "used"), {});
  Tally tally;
  const std::int64_t start = tarry::now();
  tarry::parallel_for(std::ssize(files), [&](std::int64_t index, int /*thread*/) {
    check(*nvrtc, files[index], folder / "passed", tally);
  });
  fmt::print("{} kernels, {}: {} compiles in {} s, {} passed before, {} failed\n", files.size(),
             nvrtc->path(), tally.compiled.load(), (tarry::now() - start) / 1'000'000'000, tally.known.load(),
             tally.failed.load());
  return files.size() < 2 || tally.failed > 0 ? 1 : 0;
}
