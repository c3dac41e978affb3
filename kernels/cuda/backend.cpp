#include "kernels/cuda/backend.h"

#include "graph/fail.h"
#include "runtime/cuda/executor.h"
#include "runtime/cuda/per_device.h"

namespace tarry::cuda {
namespace {

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(const Gpu* gpu) : gpu_(gpu) {}

  Target target() const override { return {8, 64, 1 << 16, 8192}; }
  std::string source(const Program& /*program*/) const override { internal_error("not written yet"); }
  std::unique_ptr<Kernel> prepare(const Program& /*program*/) const override {
    internal_error("not written yet");
  }
  std::unique_ptr<Executor> make_executor() const override { return std::make_unique<StreamExecutor>(*gpu_); }

 private:
  const Gpu* gpu_;
};

}  // namespace

const Backend& backend(int index) { return per_device<CudaBackend>(index, &gpu(index)); }

const Backend& backend_without_device() {
  static const CudaBackend instance(nullptr);
  return instance;
}

}  // namespace tarry::cuda
