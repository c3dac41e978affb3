// Holds runtime/cuda/api.h against the toolkit's own headers. If this file compiles, they agree.

#include <cstddef>
#include <string_view>
#include <type_traits>

#include <cublasLt.h>
#include <cuda.h>
#include <nvrtc.h>

#include "runtime/cuda/api.h"

namespace tarry::cuda {
namespace {

/// One of CUDA's types, as api.h spells it.
template <class Theirs>
struct Spelling {
  static_assert(!std::is_enum_v<Theirs>);
  using Type = Theirs;
};
template <class Theirs>
using Ours = typename Spelling<Theirs>::Type;

template <class Enumeration>
  requires(std::is_enum_v<Enumeration> && !std::is_const_v<Enumeration> && sizeof(Enumeration) == sizeof(int))
struct Spelling<Enumeration> {
  using Type = int;
};
template <class Pointee>
struct Spelling<Pointee*> {
  using Type = Ours<Pointee>*;
};
template <class Plain>
struct Spelling<const Plain> {
  using Type = const Ours<Plain>;
};
template <class Result, class... Parameters>
struct Spelling<Result(Parameters...)> {
  using Type = Ours<Result>(Ours<Parameters>...);
};

#define RENAMED(theirs, ours) \
  template <>                 \
  struct Spelling<theirs> {   \
    using Type = ours;        \
  };
RENAMED(CUDA_KERNEL_NODE_PARAMS, KernelNode)
RENAMED(cublasLtMatmulDescOpaque_t, MatmulDescription)
RENAMED(cublasLtMatmulPreferenceOpaque_t, MatmulPreference)
RENAMED(cublasLtMatrixLayoutOpaque_t, MatrixLayout)
RENAMED(cublasLtMatmulAlgo_t, MatmulAlgorithm)
RENAMED(cublasLtMatmulHeuristicResult_t, MatmulHeuristic)

static_assert(sizeof(KernelNode) == sizeof(CUDA_KERNEL_NODE_PARAMS));
static_assert(offsetof(KernelNode, blocks) == offsetof(CUDA_KERNEL_NODE_PARAMS, gridDimX));
static_assert(offsetof(KernelNode, threads) == offsetof(CUDA_KERNEL_NODE_PARAMS, blockDimX));
static_assert(offsetof(KernelNode, shared_bytes) == offsetof(CUDA_KERNEL_NODE_PARAMS, sharedMemBytes));
static_assert(offsetof(KernelNode, parameters) == offsetof(CUDA_KERNEL_NODE_PARAMS, kernelParams));
static_assert(sizeof(MatmulAlgorithm) == sizeof(cublasLtMatmulAlgo_t));
static_assert(sizeof(MatmulHeuristic) == sizeof(cublasLtMatmulHeuristicResult_t));
static_assert(offsetof(MatmulHeuristic, algorithm) == offsetof(cublasLtMatmulHeuristicResult_t, algo));
static_assert(offsetof(MatmulHeuristic, workspace_bytes) ==
              offsetof(cublasLtMatmulHeuristicResult_t, workspaceSize));
static_assert(offsetof(MatmulHeuristic, state) == offsetof(cublasLtMatmulHeuristicResult_t, state));

// The headers' macros turn each plain name into the symbol of the present ABI.
#define QUOTED(text) #text
#define CHECK_FUNCTION(name, suffix, ...)                                         \
  static_assert(std::is_same_v<Ours<decltype(::name)>, int(__VA_ARGS__)>, #name); \
  static_assert(std::string_view(QUOTED(name)) == #name #suffix);
TARRY_DRIVER_FUNCTIONS(CHECK_FUNCTION)
TARRY_NVRTC_FUNCTIONS(CHECK_FUNCTION)
TARRY_BLAS_FUNCTIONS(CHECK_FUNCTION)
static_assert(std::is_same_v<Ours<decltype(nvrtcGetErrorString)>, const char*(int)>);
static_assert(std::is_same_v<Ours<decltype(cublasLtGetStatusName)>, const char*(int)>);

#define CHECK_CONSTANT(ours, theirs, value) static_assert((ours) == static_cast<int>(theirs), #theirs);
TARRY_CUDA_CONSTANTS(CHECK_CONSTANT)

}  // namespace
}  // namespace tarry::cuda

int main() {
  return reinterpret_cast<std::uintptr_t>(CU_STREAM_PER_THREAD) == tarry::cuda::kPerThreadStream ? 0 : 1;
}
