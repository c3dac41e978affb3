#include "kernels/cpu/backend.h"

#include "kernels/cpu/isa/host.h"
#include "kernels/cpu/launch/attention/kernel.h"
#include "kernels/cpu/launch/gemm_tiles.h"
#include "kernels/cpu/launch/kernel.h"
#include "kernels/cpu/launch/quantized_kernel.h"
#include "kernels/cpu/launch/winograd_kernel.h"
#include "kernels/cpu/loops/emit.h"
#include "kernels/cpu/thresholds.h"

namespace tarry::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  Target target() const override {
    Target target = thresholds().target;
    target.architecture = instruction_set().name;
    target.vector_lanes = instruction_set().lanes();
    target.panel_columns = panel_columns(DType::Float32, instruction_set());
    const TileFormat bytes = tile_format(DType::UInt8, DType::Int8, instruction_set());
    target.int8_panel_group = bytes == TileFormat::Plain ? 0 : group_size(bytes);
    target.bfloat16_panel_group =
        group_size(tile_format(DType::BFloat16, DType::BFloat16, instruction_set()));
    return target;
  }

  std::string source(const Step& step) const override {
    if (step.is_one_program()) return emit(step.program, instruction_set()).ir;
    if (step.is_attention_by_rows()) return attention_source(step);
    std::string text;
    for (const Stage& stage : step.stages)
      text += (text.empty() ? "" : "\n") + emit(stage.program, instruction_set()).ir;
    return text;
  }

  void prepare_shared(const Step& step) const override {
    const Program& first = step.is_one_program() ? step.program : step.stages.front().program;
    if (first.gemm) microkernels_for(first, instruction_set());
  }

  std::unique_ptr<Kernel> prepare(const Step& step) const override {
    if (step.is_attention_by_rows()) return make_attention_kernel(step);
    if (step.kind == StepKind::TileFused) return make_tile_fused_kernel(step);
    if (step.program.gemm.is_quantized()) return make_quantized_kernel(step.program);
    if (step.program.gemm.by_winograd) return make_winograd_kernel(step.program);
    return make_kernel(step.program);
  }

  std::unique_ptr<Executor> make_executor() const override { return make_host_executor(); }
};

}  // namespace

const Backend& backend() {
  static const CpuBackend instance;
  return instance;
}

}  // namespace tarry::cpu
