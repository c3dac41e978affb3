#include "kernels/cpu/backend.h"

#include <algorithm>

#include "kernels/cpu/emit.h"
#include "kernels/cpu/kernel.h"
#include "runtime/cpu_allowance.h"

namespace tarry::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  Target target() const override { return target_; }
  std::string source(const Program& program) const override { return emit(program, instruction_set()).ir; }
  std::unique_ptr<Kernel> prepare(const Program& program) const override { return make_kernel(program); }
  std::unique_ptr<Kernel> prepare_stages(const Step& step) const override { return make_staged_kernel(step); }
  std::unique_ptr<Executor> make_executor() const override { return make_host_executor(); }

 private:
  /// It follows the machine and not `threads()`, so that results do not change with that setting.
  const Target target_{.parallel_tasks = std::max(8, 2 * cpu_allowance()),
                       .lanes_per_task = 64,
                       .serial_work = 1 << 16,
                       .kept_row = 1 << 16,
                       .streamed_work = 1 << 19,
                       .keeps_across_loops = true,
                       .runs_stages = true};
};

}  // namespace

const Backend& backend() {
  static const CpuBackend instance;
  return instance;
}

}  // namespace tarry::cpu
