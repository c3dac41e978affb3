#include "tests/random/reach.h"

#include <algorithm>
#include <ranges>

#include "kernels/cpu/isa/host.h"
#include "tarry/format.h"
#include "tests/support/samples.h"

namespace tarry::testing {
namespace {

bool any_loop(const Program& program, const auto& holds) { return std::ranges::any_of(program.loops, holds); }

bool has_tiling(const Program& program, Loop::Tiling tiling) {
  return std::ranges::count(program.loops, tiling, &Loop::tiling) > 0;
}

bool allocates(const Step& step, Allocation::Kind kind) {
  return std::ranges::count(step.allocations, kind, &Allocation::kind) > 0;
}

bool is_split(const Program& program) {
  return std::ranges::any_of(program.axes, [](const Axis& axis) { return axis.partial != kNoAxis; });
}

constexpr std::pair<const char*, bool (*)(const Step&)> kPaths[] = {
    {"a GEMM", [](const Step& step) { return static_cast<bool>(step.program.gemm); }},
    {"a GEMM over windows", [](const Step& step) { return step.program.gemm.k.size() > 1; }},
    {"a batch of GEMMs", [](const Step& step) { return !step.program.gemm.batch.empty(); }},
    {"a quantised GEMM", [](const Step& step) { return step.program.gemm.is_quantized(); }},
    {"a weight in panels", [](const Step& step) { return step.program.gemm.right.panels.has_value(); }},
    {"Winograd's transform", [](const Step& step) { return step.program.gemm.by_winograd; }},
    {"a depthwise convolution",
     [](const Step& step) { return static_cast<bool>(step.program.gemm.depthwise); }},
    {"two stages", [](const Step& step) { return step.stages.size() == 2; }},
    {"three stages or more", [](const Step& step) { return step.stages.size() > 2; }},
    {"attention by rows", [](const Step& step) { return step.is_attention_by_rows(); }},
    {"a split reduction", [](const Step& step) { return is_split(step.program); }},
    {"a transposed load",
     [](const Step& step) {
       return any_loop(step.program, [](const Loop& loop) { return !loop.transposed.empty(); });
     }},
    {"a short row in each lane",
     [](const Step& step) {
       return any_loop(step.program, [](const Loop& loop) { return !loop.short_rows.empty(); });
     }},
    {"row tiles", [](const Step& step) { return has_tiling(step.program, Loop::Tiling::RowTiles); }},
    {"unroll-and-jam", [](const Step& step) { return has_tiling(step.program, Loop::Tiling::UnrollAndJam); }},
    {"a value in scratch",
     [](const Step& step) {
       return any_loop(step.program, [](const Loop& loop) {
         return std::ranges::count(loop.body, Statement::Kind::PutScratch, &Statement::kind) > 0;
       });
     }},
    {"several results", [](const Step& step) { return step.allocations.size() > 1; }},
    {"a result with another axis last",
     [](const Step& step) {
       return std::ranges::count(step.allocations, -1, &Allocation::last_dim) < std::ssize(step.allocations);
     }},
    {"a reused buffer", [](const Step& step) { return allocates(step, Allocation::Kind::Reuse); }},
    {"a forced copy", [](const Step& step) { return allocates(step, Allocation::Kind::Copy); }},
};

std::string name_of(OpKind kind) { return fmt::format("op kind {}", static_cast<int>(kind)); }
std::string name_of(const cpu::InstructionSet& set) { return "a plan for " + set.name; }
std::string name_of(Reason reason) { return fmt::format("boundary: {}", describe(reason)); }

}  // namespace

Reach::Reach() {
  for (int kind = 0; kind <= static_cast<int>(OpKind::Result); ++kind) counts_[name_of(OpKind(kind))];
  for (int reason = 0; reason <= static_cast<int>(Reason::OpaqueCall); ++reason)
    counts_[name_of(Reason(reason))];
  for (const DType dtype : kAllDTypes) counts_[fmt::to_string(dtype)];
  for (const auto& [name, holds] : kPaths) counts_[name];
  // The first is the processor's own, which TARRY_CPU may rule out.
  for (const auto& set : cpu::instruction_sets() | std::views::drop(1)) counts_[name_of(set)];
  counts_["a replay"];
  counts_["a replay on a strided tensor"];
}

void Reach::flush_started(const Flush& flush) {
  if (flush.cause == FlushCause::Replay) {
    ++counts_["a replay"];
    if (std::ranges::any_of(flush.graph.ops, &GraphOp::strided)) ++counts_["a replay on a strided tensor"];
  }
  if (!flush.plan_is_new) return;
  ++counts_[name_of(cpu::instruction_set())];
  for (const GraphOp& op : flush.graph.ops) {
    ++counts_[name_of(op.kind)];
    ++counts_[fmt::to_string(op.dtype)];
  }
  for (const Boundary& boundary : flush.plan.boundaries) ++counts_[name_of(boundary.reason)];
  for (const auto& [name, holds] : kPaths) counts_[name] += std::ranges::count_if(flush.plan.steps, holds);
}

}  // namespace tarry::testing
