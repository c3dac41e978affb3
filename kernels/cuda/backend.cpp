#include "kernels/cuda/backend.h"

#include <map>
#include <mutex>

#include "graph/fail.h"
#include "kernels/cuda/emit/attention_source.h"
#include "kernels/cuda/emit/gemm_source.h"
#include "kernels/cuda/emit/loop_source.h"
#include "kernels/cuda/launch/attention_kernel.h"
#include "kernels/cuda/launch/gemm_kernel.h"
#include "kernels/cuda/launch/loop_kernel.h"
#include "kernels/cuda/thresholds.h"
#include "kernels/cuda/tuning.h"
#include "runtime/cuda/per_device.h"

namespace tarry::cuda {
namespace {

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(const Gpu* gpu) : gpu_(gpu), capability_(gpu->capability) {}
  explicit CudaBackend(int capability) : capability_(capability) {}

  Target target() const override {
    const Thresholds& sizes = thresholds();
    const int multiprocessors =
        multiprocessors_to_fill(gpu_ != nullptr ? gpu_->multiprocessors : kAssumedMultiprocessors);
    return {.architecture = fmt::format("sm_{}", capability_),
            .vector_lanes = kWarp,
            .can = {.scratch = Target::Scratch::Registers,
                    .tile_fusion = Target::TileFusion::Attention,
                    .team_scans = true},
            .limits = {.scratch_row = sizes.scratch_row, .attention_head = kWidestAttentionHead},
            .costs = {.parallel_tasks = kBlocksPerMultiprocessor * multiprocessors,
                      .lanes_per_task = kWarp,
                      .serial_work = 2 * sizes.block_work,
                      .least_task_work = sizes.block_work,
                      .least_tiled_results = sizes.least_tiled_results}};
  }

  std::string source(const Step& step) const override {
    switch (step.kind) {
      case StepKind::Attention: return attention_source(step.stages, TileSide::Small, IndexWidth::Narrow);
      case StepKind::Gemm: return tiled_gemm_source(step.program, TileSide::Small, IndexWidth::Narrow);
      default: return loop_source(step.program, Mapping(step.program), IndexWidth::Narrow);
    }
  }

  std::unique_ptr<Kernel> prepare(const Step& step) const override {
    switch (step.kind) {
      case StepKind::Attention: return make_attention_kernel(device(), step);
      case StepKind::Gemm: return std::make_unique<GemmKernel>(device(), step.program);
      default: return std::make_unique<LoopKernel>(device(), step.program);
    }
  }

  std::unique_ptr<Executor> make_executor() const override {
    return std::make_unique<StreamExecutor>(device());
  }

 private:
  const Gpu& device() const {
    if (gpu_ == nullptr) throw Error(ErrorKind::Device, "an architecture is no device, and runs nothing");
    return *gpu_;
  }

  const Gpu* gpu_ = nullptr;
  int capability_;
};

}  // namespace

const Backend& backend(int index) { return per_device<CudaBackend>(index, &gpu(index)); }

const Backend& backend_without_device(int capability) {
  static std::mutex mutex;
  static std::map<int, CudaBackend> backends;
  const std::scoped_lock lock(mutex);
  return backends.try_emplace(capability, capability).first->second;
}

}  // namespace tarry::cuda
