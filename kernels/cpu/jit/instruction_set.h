#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tarry::cpu {

/// Defined in isa/family.h, so that only isa/ can branch on it.
enum class Family : std::uint8_t;

/// What kernels are compiled for. isa/host.h lists those that this processor offers.
struct InstructionSet {
  std::string name;  ///< As `TARRY_CPU` spells it.
  Family family;
  int vector_bytes;
  int vector_registers;
  // As LLVM spells them: "znver4", and "+avx2,+fma,...".
  std::string cpu;
  std::string features;
  /// Whether a vector of bools has registers of its own. Otherwise it is held as wide integers.
  bool has_mask_registers = false;

  bool has(std::string_view feature) const {
    return (features + ",").find("+" + std::string(feature) + ",") != std::string::npos;
  }
  /// The 32-bit elements in a register.
  int lanes() const { return vector_bytes / 4; }
};

}  // namespace tarry::cpu
