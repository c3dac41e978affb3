#include "kernels/cpu/isa/host.h"

#include <atomic>

#include "graph/fail.h"
#include "kernels/cpu/isa/family.h"
#include "kernels/cpu/jit/llvm.h"
#include "runtime/environment.h"

namespace tarry::cpu {
namespace {

std::vector<InstructionSet> find_supported() {
  const InstructionSet host{.cpu = take_message(LLVMGetHostCPUName()),
                            .features = take_message(LLVMGetHostCPUFeatures())};
  const auto has = [&](std::string_view feature) { return host.has(feature); };
  const bool avx2 = has("avx2") && has("fma") && has("f16c");

  std::vector<InstructionSet> sets;
  if (avx2 && has("avx512f") && has("avx512vl") && has("avx512bw") && has("avx512dq")) {
    sets.push_back({"avx512", Family::Avx512, 64, 32, "", "", /*has_mask_registers=*/true});
  }
  if (avx2) sets.push_back({"avx2", Family::Avx2, 32, 16, "x86-64-v3"});
  if (has("sse4.2")) sets.push_back({"sse4", Family::Portable, 16, 16, "x86-64-v2"});
  if (sets.empty()) sets.push_back({"generic", Family::Portable, 16, has("neon") ? 32 : 16});
  // The best is tuned for this very processor, with all its features. The others are for a baseline.
  sets.front().cpu = host.cpu;
  sets.front().features = host.features;
  return sets;
}

const InstructionSet& named(std::string_view name) {
  const std::vector<InstructionSet>& supported = instruction_sets();
  if (name.empty() || name == "native") return supported.front();
  std::string choices = "native";
  for (const InstructionSet& set : supported) {
    if (set.name == name) return set;
    choices += ", " + set.name;
  }
  throw Error(ErrorKind::Device,
              fmt::format("TARRY_CPU is '{}', but this processor offers {}", name, choices));
}

std::atomic<const InstructionSet*>& chosen() {
  static std::atomic set = &named(environment_text("TARRY_CPU").value_or(""));
  return set;
}

}  // namespace

const std::vector<InstructionSet>& instruction_sets() {
  static const std::vector<InstructionSet> supported = find_supported();
  return supported;
}

const InstructionSet& instruction_set() { return *chosen(); }
void set_instruction_set(std::string_view name) { chosen() = &named(name); }

}  // namespace tarry::cpu
