#include "kernels/cpu/jit/jit.h"

#include <array>
#include <map>
#include <mutex>
#include <vector>

#include <llvm-c/IRReader.h>
#include <llvm-c/Support.h>
#include <llvm-c/Target.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Config/llvm-config.h>

#include "kernels/cpu/jit/linker.h"
#include "kernels/cpu/jit/llvm.h"

namespace tarry::cpu {
namespace {

/// The IR arrives vectorised and scheduled, so it needs only a few cheap passes and not the -O2 pipeline.
constexpr const char* kPasses = "function(mem2reg,early-cse,loop-mssa(licm),dce)";

/// Loop strength reduction takes 30% of a compile, and saves only scalar work that vector loops hide.
constexpr const char* kOption = "-disable-lsr";

/// Options are global to LLVM, of which the library has its own hidden copy.
void set_up_llvm() {
  LLVMInitializeNativeTarget();
  LLVMInitializeNativeAsmPrinter();
  const std::array arguments{"tarry", kOption};
  LLVMParseCommandLineOptions(arguments.size(), arguments.data(), "");
}

using Machine = Owned<LLVMTargetMachineRef, LLVMDisposeTargetMachine>;

class LlvmCompiler final : public Compiler {
 public:
  explicit LlvmCompiler(const InstructionSet& set)
      : set_(set),
        triple_(take_message(LLVMGetDefaultTargetTriple())),
        identity_(fmt::format("LLVM {} {} {} {} {} {}", LLVM_VERSION_STRING, kPasses, kOption, triple_,
                              set.cpu, set.features)) {}

  const std::string& identity() const override { return identity_; }
  std::shared_ptr<const Module> load(const std::string& binary) const override { return link(binary); }

  std::string compile(const std::string& source) const override {
    const Owned<LLVMContextRef, LLVMContextDispose> context(LLVMContextCreate());
    LLVMModuleRef parsed = nullptr;
    char* problem = nullptr;
    LLVMMemoryBufferRef text =
        LLVMCreateMemoryBufferWithMemoryRange(source.c_str(), source.size(), "kernel", 1);
    if (LLVMParseIRInContext(context.get(), text, &parsed, &problem) != 0)
      internal_error(take_message(problem));
    const Owned<LLVMModuleRef, LLVMDisposeModule> module(parsed);

    Machine machine = take_machine();
    LLVMSetTarget(parsed, triple_.c_str());
    LLVMSetModuleDataLayout(
        parsed,
        Owned<LLVMTargetDataRef, LLVMDisposeTargetData>(LLVMCreateTargetDataLayout(machine.get())).get());
    const Owned<LLVMPassBuilderOptionsRef, LLVMDisposePassBuilderOptions> options(
        LLVMCreatePassBuilderOptions());
    check(LLVMRunPasses(parsed, kPasses, machine.get(), options.get()));

    LLVMMemoryBufferRef emitted = nullptr;
    if (LLVMTargetMachineEmitToMemoryBuffer(machine.get(), parsed, LLVMObjectFile, &problem, &emitted) != 0) {
      internal_error(take_message(problem));
    }
    const Owned<LLVMMemoryBufferRef, LLVMDisposeMemoryBuffer> object(emitted);
    const std::lock_guard lock(mutex_);
    idle_machines_.push_back(std::move(machine));
    return {LLVMGetBufferStart(emitted), LLVMGetBufferSize(emitted)};
  }

 private:
  /// A TargetMachine is not thread-safe and is slow on its first use, so idle ones are pooled.
  Machine take_machine() const {
    if (const std::lock_guard lock(mutex_); !idle_machines_.empty()) {
      Machine machine = std::move(idle_machines_.back());
      idle_machines_.pop_back();
      return machine;
    }
    LLVMTargetRef target = nullptr;
    char* problem = nullptr;
    if (LLVMGetTargetFromTriple(triple_.c_str(), &target, &problem) != 0)
      internal_error(take_message(problem));
    return Machine(LLVMCreateTargetMachine(target, triple_.c_str(), set_.cpu.c_str(), set_.features.c_str(),
                                           LLVMCodeGenLevelLess, LLVMRelocPIC, LLVMCodeModelSmall));
  }

  const InstructionSet& set_;
  const std::string triple_;
  const std::string identity_;
  mutable std::mutex mutex_;
  mutable std::vector<Machine> idle_machines_;
};

const Compiler& compiler_for(const InstructionSet& set) {
  static std::mutex mutex;
  static std::map<const InstructionSet*, LlvmCompiler> compilers;
  const std::lock_guard lock(mutex);
  if (compilers.empty()) set_up_llvm();
  return compilers.try_emplace(&set, set).first->second;
}

}  // namespace

std::shared_ptr<const Code> compile(const InstructionSet& set, const std::string& ir) {
  return std::static_pointer_cast<const Code>(cached_module(compiler_for(set), ir));
}

}  // namespace tarry::cpu
