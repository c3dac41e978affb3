#include "kernels/cpu/backend.h"

#include "graph/fail.h"

namespace tarry::cpu {
namespace {

class CpuBackend final : public Backend {
  Target target() const override { return {8, 64, 1 << 16, 8192}; }
  std::string source(const Program& /*program*/) const override { internal_error("not written yet"); }
  std::unique_ptr<Kernel> prepare(const Program& /*program*/) const override { internal_error("not written yet"); }
  std::unique_ptr<Executor> make_executor() const override { return make_host_executor(); }
};

}  // namespace

const Backend& backend() {
  static const CpuBackend instance;
  return instance;
}

}  // namespace tarry::cpu
