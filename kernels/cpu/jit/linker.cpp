#include "kernels/cpu/jit/linker.h"

#include <bit>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include <dlfcn.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Orc.h>

#include "kernels/cpu/jit/llvm.h"

extern "C" float Sleef_expf_u10(float);  // NOLINT(readability-identifier-naming): SLEEF's name.

namespace tarry::cpu {
namespace {

/// Kernels find SLEEF through `dlsym`. Without one real reference, the linker would drop the dependency.
[[gnu::used, gnu::retain]] const auto kKeepsSleef = &Sleef_expf_u10;

/// The default search of `dlsym` includes this library's own dependencies, even if it was loaded privately.
LLVMErrorRef define_from_libraries(LLVMOrcDefinitionGeneratorRef /*generator*/, void* /*context*/,
                                   LLVMOrcLookupStateRef* /*state*/, LLVMOrcLookupKind /*kind*/,
                                   LLVMOrcJITDylibRef library, LLVMOrcJITDylibLookupFlags /*flags*/,
                                   LLVMOrcCLookupSet wanted, std::size_t count) {
  for (const LLVMOrcCLookupSetElement& symbol : std::span(wanted, count)) {
    void* const address = dlsym(RTLD_DEFAULT, LLVMOrcSymbolStringPoolEntryStr(symbol.Name));
    if (address == nullptr) continue;
    LLVMOrcRetainSymbolStringPoolEntry(symbol.Name);
    LLVMOrcCSymbolMapPair pair{
        symbol.Name,
        {std::bit_cast<LLVMOrcExecutorAddress>(address), {LLVMJITSymbolGenericFlagsExported, 0}}};
    if (LLVMErrorRef error = LLVMOrcJITDylibDefine(library, LLVMOrcAbsoluteSymbols(&pair, 1))) return error;
  }
  return nullptr;
}

/// LLVM's ORC, used only to link. Each object gets a JITDylib of its own, since all define the same names.
/// The C API cannot destroy a JITDylib, so emptied ones are used again.
struct Linker {
  Linker() {
    check(LLVMOrcCreateLLJIT(&jit, nullptr));
    session = LLVMOrcLLJITGetExecutionSession(jit);
    // A lookup only learns that it failed. The cause, such as a missing symbol, comes here.
    const auto keep_cause = [](void* self, LLVMErrorRef error) {
      static_cast<Linker*>(self)->cause.reset(error);
    };
    LLVMOrcExecutionSessionSetErrorReporter(session, keep_cause, this);
  }

  LLVMOrcJITDylibRef take_library() {
    if (spare.empty()) {
      spare.reserve(++made);
      spare.push_back(
          LLVMOrcExecutionSessionCreateBareJITDylib(session, fmt::format("kernel{}", made).c_str()));
      LLVMOrcJITDylibAddGenerator(
          spare.back(), LLVMOrcCreateCustomCAPIDefinitionGenerator(define_from_libraries, nullptr, nullptr));
    }
    LLVMOrcJITDylibRef library = spare.back();
    spare.pop_back();
    return library;
  }

  std::mutex mutex;
  LLVMOrcLLJITRef jit = nullptr;
  LLVMOrcExecutionSessionRef session = nullptr;
  std::vector<LLVMOrcJITDylibRef> spare;
  std::size_t made = 0;
  Owned<LLVMErrorRef, LLVMConsumeError> cause;
};

Linker& linker() {
  static Linker instance;
  return instance;
}

class LinkedCode final : public Code {
 public:
  LinkedCode() {
    const std::lock_guard lock(linker().mutex);
    library_ = linker().take_library();
  }

  ~LinkedCode() override {
    const std::lock_guard lock(linker().mutex);
    if (LLVMErrorRef error = LLVMOrcJITDylibClear(library_)) {
      LLVMConsumeError(error);
    } else {
      linker().spare.push_back(library_);
    }
  }

  void add(const std::string& object) {
    const std::lock_guard lock(linker().mutex);
    check(LLVMOrcLLJITAddObjectFile(
        linker().jit, library_,
        LLVMCreateMemoryBufferWithMemoryRangeCopy(object.data(), object.size(), "kernel")));
  }

 private:
  /// The session has no threads of its own, so the lookup is over when it returns.
  void* address_of(const std::string& name) const override {
    struct Outcome {
      LLVMErrorRef error = nullptr;
      LLVMOrcExecutorAddress address = 0;
    } outcome;
    const auto receive = [](LLVMErrorRef error, LLVMOrcCSymbolMapPairs found, std::size_t count,
                            void* context) {
      *static_cast<Outcome*>(context) = {error, error == nullptr && count == 1 ? found->Sym.Address : 0};
    };
    const std::lock_guard lock(linker().mutex);
    void*& address = addresses_[name];
    if (address != nullptr) return address;
    LLVMOrcCJITDylibSearchOrderElement order{library_, LLVMOrcJITDylibLookupFlagsMatchAllSymbols};
    LLVMOrcCLookupSetElement symbol{LLVMOrcLLJITMangleAndIntern(linker().jit, name.c_str()),
                                    LLVMOrcSymbolLookupFlagsRequiredSymbol};
    LLVMOrcExecutionSessionLookup(linker().session, LLVMOrcLookupKindStatic, &order, 1, &symbol, 1, receive,
                                  &outcome);
    LLVMOrcReleaseSymbolStringPoolEntry(symbol.Name);
    if (outcome.error != nullptr && linker().cause)
      LLVMConsumeError(std::exchange(outcome.error, linker().cause.release()));
    check(outcome.error);
    return address = std::bit_cast<void*>(outcome.address);
  }

  LLVMOrcJITDylibRef library_;
  mutable std::map<std::string, void*> addresses_;
};

}  // namespace

std::shared_ptr<const Code> link(const std::string& object) {
  auto code = std::make_shared<LinkedCode>();
  code->add(object);
  return code;
}

}  // namespace tarry::cpu
