#pragma once

#include <memory>
#include <string>
#include <type_traits>

#include <llvm-c/Core.h>
#include <llvm-c/Error.h>
#include <llvm-c/TargetMachine.h>

#include "graph/fail.h"

// Ownership and errors for LLVM's C API.

namespace tarry::cpu {

template <auto Dispose>
struct Disposer {
  void operator()(auto* handle) const { Dispose(handle); }
};
template <class Handle, auto Dispose>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Disposer<Dispose>>;

inline std::string take_message(char* message) { return Owned<char*, LLVMDisposeMessage>(message).get(); }

inline void check(LLVMErrorRef error, CallSite site = CallSite()) {
  if (error != nullptr)
    internal_error(Owned<char*, LLVMDisposeErrorMessage>(LLVMGetErrorMessage(error)).get(), site);
}

}  // namespace tarry::cpu
