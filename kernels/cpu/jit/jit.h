#pragma once

#include <memory>
#include <string>
#include <vector>

#include "kernels/cpu/jit/instruction_set.h"
#include "kernels/kernel_cache.h"

namespace tarry::cpu {

/// Machine code in this process.
class Code : public Module {
 public:
  template <class Function>
  Function* function(const std::string& name) const {
    return reinterpret_cast<Function*>(address_of(name));
  }

 private:
  virtual void* address_of(const std::string& name) const = 0;
};

using Modules = std::vector<std::shared_ptr<const Code>>;

/// Compiles LLVM IR, or finds it in the kernel cache.
std::shared_ptr<const Code> compile(const InstructionSet& set, const std::string& ir);

}  // namespace tarry::cpu
