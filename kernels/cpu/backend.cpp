#include "kernels/cpu/backend.h"

#include "kernels/cpu/launch/kernel.h"
#include "kernels/cpu/launch/quantized_kernel.h"
#include "kernels/cpu/loops/emit.h"
#include "kernels/cpu/thresholds.h"
#include "runtime/float_mode.h"

namespace tarry::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  Target target() const override { return thresholds().target; }
  std::string source(const Program& program) const override {
    const DefaultFloatMode mode;  // Polynomials are fitted at their first use, and kept.
    return emit(program, instruction_set()).ir;
  }
  std::unique_ptr<Kernel> prepare(const Program& program) const override {
    if (auto kernel = make_quantized_kernel(program)) return kernel;
    return make_kernel(program);
  }
  std::unique_ptr<Kernel> prepare_stages(const Step& step) const override {
    return make_tile_fused_kernel(step);
  }
  std::unique_ptr<Executor> make_executor() const override { return make_host_executor(); }
};

}  // namespace

const Backend& backend() {
  static const CpuBackend instance;
  return instance;
}

}  // namespace tarry::cpu
