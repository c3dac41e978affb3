#include "kernels/cuda/backend.h"

#include "graph/fail.h"
#include "kernels/cuda/attention_kernel.h"
#include "kernels/cuda/attention_source.h"
#include "kernels/cuda/gemm_kernel.h"
#include "kernels/cuda/loop_kernel.h"
#include "kernels/cuda/loop_source.h"
#include "kernels/cuda/thresholds.h"
#include "runtime/cuda/per_device.h"

namespace tarry::cuda {
namespace {

/// An H100's.
constexpr int kAssumedMultiprocessors = 132;

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(const Gpu* gpu) : gpu_(gpu) {}

  Target target() const override {
    const Thresholds& sizes = thresholds();
    // A task is a block, and two to a multiprocessor keep it busy.
    return {.parallel_tasks = 2 * multiprocessors_to_fill(gpu_ != nullptr ? gpu_->multiprocessors
                                                                          : kAssumedMultiprocessors),
            .lanes_per_task = kWarp,
            .serial_work = 2 * sizes.block_work,
            .scratch_row = sizes.scratch_row,
            .fuses_tiles = true,
            .widest_attention_head = kWidestAttention,
            .scratch_is_registers = true,
            .least_task_work = sizes.block_work,
            .least_tiled_results = sizes.least_tiled_results};
  }

  std::string source(const Program& program) const override {
    return program.gemm ? tiled_gemm_source(program, TileSide::Small, IndexWidth::Narrow)
                        : loop_source(program, Mapping(program), IndexWidth::Narrow);
  }

  std::unique_ptr<Kernel> prepare(const Program& program) const override {
    if (program.gemm) return std::make_unique<GemmKernel>(device(), program);
    return std::make_unique<LoopKernel>(device(), program);
  }

  std::string source_of_stages(const Step& step) const override {
    return attention_source(step.stages, TileSide::Small, IndexWidth::Narrow);
  }

  std::unique_ptr<Kernel> prepare_stages(const Step& step) const override {
    return make_attention_kernel(device(), step);
  }

  std::unique_ptr<Executor> make_executor() const override {
    return std::make_unique<StreamExecutor>(device());
  }

 private:
  const Gpu& device() const {
    if (gpu_ == nullptr) throw Error(ErrorKind::Device, "an architecture is no device, and runs nothing");
    return *gpu_;
  }

  const Gpu* gpu_;
};

}  // namespace

const Backend& backend(int index) { return per_device<CudaBackend>(index, &gpu(index)); }

const Backend& backend_without_device() {
  static const CudaBackend instance(nullptr);
  return instance;
}

}  // namespace tarry::cuda
