#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tarry::cpu {

/// What kernels are compiled for.
struct InstructionSet {
  enum class Family : std::uint8_t { Avx512, Avx2, Other };

  std::string name;
  Family family;
  int vector_bytes;
  int vector_registers;
  // As LLVM spells them.
  std::string cpu;
  std::string features;

  bool has(std::string_view feature) const {
    return (features + ",").find("+" + std::string(feature) + ",") != std::string::npos;
  }
  /// The 32-bit elements in a register.
  int lanes() const { return vector_bytes / 4; }
};

/// All that this processor offers, its own first.
const std::vector<InstructionSet>& instruction_sets();

/// The host's, or the lesser one that `TARRY_CPU` names. It is never destroyed.
const InstructionSet& instruction_set();

/// Chooses "native", "avx2" or "sse4" for the plans that are built from now on.
void set_instruction_set(std::string_view name);

}  // namespace tarry::cpu
