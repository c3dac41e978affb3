#pragma once

#include <cstddef>
#include <cstdint>

// The little that Tarry uses of the CUDA driver, NVRTC and cuBLASLt, so that it builds without the toolkit.
// Enumerations are plain ints here. tests/cuda/declarations.cpp holds all of it against the real headers.

// NOLINTBEGIN(readability-identifier-naming,bugprone-reserved-identifier): these are CUDA's own names.
struct CUctx_st;
struct CUevent_st;
struct CUfunc_st;
struct CUgraph_st;
struct CUgraphExec_st;
struct CUgraphNode_st;
struct CUmod_st;
struct CUstream_st;
struct _nvrtcProgram;
struct cublasLtContext;
// NOLINTEND(readability-identifier-naming,bugprone-reserved-identifier)

namespace tarry::cuda {

using Address = unsigned long long;
using ContextHandle = CUctx_st*;
using EventHandle = CUevent_st*;
using FunctionHandle = CUfunc_st*;
using GraphHandle = CUgraph_st*;
using ExecutableGraphHandle = CUgraphExec_st*;
using NodeHandle = CUgraphNode_st*;
using ModuleHandle = CUmod_st*;
using StreamHandle = CUstream_st*;
using ProgramHandle = _nvrtcProgram*;
using BlasHandle = cublasLtContext*;

struct KernelNode {
  FunctionHandle function;
  unsigned blocks[3];
  unsigned threads[3];
  unsigned shared_bytes;
  void** parameters;
  void** extra = nullptr;
  void* kernel = nullptr;
  ContextHandle context = nullptr;
};

struct MatmulDescription;
struct MatmulPreference;
struct MatrixLayout;
struct MatmulAlgorithm {
  std::uint64_t data[8];
};
struct MatmulHeuristic {
  MatmulAlgorithm algorithm;
  std::size_t workspace_bytes;
  int state;
  float waves;
  int reserved[4];
};

// Our name, CUDA's name, and the value.
#define TARRY_CUDA_CONSTANTS(X)                                             \
  X(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY, 2)                              \
  X(kNotFound, CUDA_ERROR_NOT_FOUND, 500)                                   \
  X(kMultiprocessorCount, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)     \
  X(kCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)     \
  X(kCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)     \
  X(kPinnedForAllContexts, CU_MEMHOSTALLOC_PORTABLE, 1)                     \
  X(kPinnedAndMapped, CU_MEMHOSTALLOC_DEVICEMAP, 2)                         \
  X(kMostDynamicShared, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8) \
  X(kNonBlocking, CU_STREAM_NON_BLOCKING, 1)                                \
  X(kNoTiming, CU_EVENT_DISABLE_TIMING, 2)                                  \
  X(kBlasNotSupported, CUBLAS_STATUS_NOT_SUPPORTED, 15)                     \
  X(kRealFloat32, CUDA_R_32F, 0)                                            \
  X(kRealFloat64, CUDA_R_64F, 1)                                            \
  X(kRealFloat16, CUDA_R_16F, 2)                                            \
  X(kRealBFloat16, CUDA_R_16BF, 14)                                         \
  X(kComputeFloat32, CUBLAS_COMPUTE_32F, 68)                                \
  X(kComputeFloat64, CUBLAS_COMPUTE_64F, 70)                                \
  X(kTransposed, CUBLAS_OP_T, 1)                                            \
  X(kTransposeA, CUBLASLT_MATMUL_DESC_TRANSA, 3)                            \
  X(kTransposeB, CUBLASLT_MATMUL_DESC_TRANSB, 4)                            \
  X(kBatchCount, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 5)                     \
  X(kBatchStride, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 6)           \
  X(kWorkspaceLimit, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1)           \
  X(kReductionSchemes, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, 3)       \
  X(kAlignmentOfA, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 5)           \
  X(kAlignmentOfB, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 6)           \
  X(kAlignmentOfC, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 7)           \
  X(kAlignmentOfD, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 8)           \
  X(kReduceInComputeType, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 2)

#define TARRY_CONSTANT(ours, theirs, value) inline constexpr int ours = value;
TARRY_CUDA_CONSTANTS(TARRY_CONSTANT)
#undef TARRY_CONSTANT

/// The handle that means a different stream on each thread.
inline constexpr std::uintptr_t kPerThreadStream = 2;

// Each function's name, the suffix of its symbol, and its parameters. All return a status, 0 for success.
// A symbol with no suffix is the oldest ABI, which for some of these has 32-bit sizes.

#define TARRY_DRIVER_FUNCTIONS(X)                                                                           \
  X(cuInit, , unsigned)                                                                                     \
  X(cuGetErrorName, , int, const char**)                                                                    \
  X(cuGetErrorString, , int, const char**)                                                                  \
  X(cuDriverGetVersion, , int*)                                                                             \
  X(cuDeviceGetCount, , int*)                                                                               \
  X(cuDeviceGet, , int*, int)                                                                               \
  X(cuDeviceGetName, , char*, int, int)                                                                     \
  X(cuDeviceGetAttribute, , int*, int, int)                                                                 \
  X(cuDevicePrimaryCtxRetain, , ContextHandle*, int)                                                        \
  X(cuCtxGetCurrent, , ContextHandle*)                                                                      \
  X(cuCtxPushCurrent, _v2, ContextHandle)                                                                   \
  X(cuCtxPopCurrent, _v2, ContextHandle*)                                                                   \
  X(cuCtxSynchronize, )                                                                                     \
  X(cuMemAlloc, _v2, Address*, std::size_t)                                                                 \
  X(cuMemFree, _v2, Address)                                                                                \
  X(cuMemHostAlloc, , void**, std::size_t, unsigned)                                                        \
  X(cuMemFreeHost, , void*)                                                                                 \
  X(cuMemcpyAsync, , Address, Address, std::size_t, StreamHandle)                                           \
  X(cuStreamCreate, , StreamHandle*, unsigned)                                                              \
  X(cuStreamDestroy, _v2, StreamHandle)                                                                     \
  X(cuStreamGetCtx, , StreamHandle, ContextHandle*)                                                         \
  X(cuStreamIsCapturing, , StreamHandle, int*)                                                              \
  X(cuStreamSynchronize, , StreamHandle)                                                                    \
  X(cuStreamWaitEvent, , StreamHandle, EventHandle, unsigned)                                               \
  X(cuEventCreate, , EventHandle*, unsigned)                                                                \
  X(cuEventRecord, , EventHandle, StreamHandle)                                                             \
  X(cuEventSynchronize, , EventHandle)                                                                      \
  X(cuModuleLoadData, , ModuleHandle*, const void*)                                                         \
  X(cuModuleUnload, , ModuleHandle)                                                                         \
  X(cuModuleGetFunction, , FunctionHandle*, ModuleHandle, const char*)                                      \
  X(cuFuncSetAttribute, , FunctionHandle, int, int)                                                         \
  X(cuGraphCreate, , GraphHandle*, unsigned)                                                                \
  X(cuGraphDestroy, , GraphHandle)                                                                          \
  X(cuGraphAddKernelNode, _v2, NodeHandle*, GraphHandle, const NodeHandle*, std::size_t, const KernelNode*) \
  X(cuGraphInstantiateWithFlags, , ExecutableGraphHandle*, GraphHandle, unsigned long long)                 \
  X(cuGraphExecDestroy, , ExecutableGraphHandle)                                                            \
  X(cuGraphExecKernelNodeSetParams, _v2, ExecutableGraphHandle, NodeHandle, const KernelNode*)              \
  X(cuGraphLaunch, , ExecutableGraphHandle, StreamHandle)                                                   \
  X(cuLaunchKernel, , FunctionHandle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
    StreamHandle, void**, void**)

#define TARRY_NVRTC_FUNCTIONS(X)                                                             \
  X(nvrtcVersion, , int*, int*)                                                              \
  X(nvrtcGetNumSupportedArchs, , int*)                                                       \
  X(nvrtcGetSupportedArchs, , int*)                                                          \
  X(nvrtcCreateProgram, , ProgramHandle*, const char*, const char*, int, const char* const*, \
    const char* const*)                                                                      \
  X(nvrtcDestroyProgram, , ProgramHandle*)                                                   \
  X(nvrtcCompileProgram, , ProgramHandle, int, const char* const*)                           \
  X(nvrtcGetProgramLogSize, , ProgramHandle, std::size_t*)                                   \
  X(nvrtcGetProgramLog, , ProgramHandle, char*)                                              \
  X(nvrtcGetCUBINSize, , ProgramHandle, std::size_t*)                                        \
  X(nvrtcGetCUBIN, , ProgramHandle, char*)

#define TARRY_BLAS_FUNCTIONS(X)                                                                             \
  X(cublasLtCreate, , BlasHandle*)                                                                          \
  X(cublasLtMatmulDescCreate, , MatmulDescription**, int, int)                                              \
  X(cublasLtMatmulDescDestroy, , MatmulDescription*)                                                        \
  X(cublasLtMatmulDescSetAttribute, , MatmulDescription*, int, const void*, std::size_t)                    \
  X(cublasLtMatrixLayoutCreate, , MatrixLayout**, int, std::uint64_t, std::uint64_t, std::int64_t)          \
  X(cublasLtMatrixLayoutDestroy, , MatrixLayout*)                                                           \
  X(cublasLtMatrixLayoutSetAttribute, , MatrixLayout*, int, const void*, std::size_t)                       \
  X(cublasLtMatmulPreferenceCreate, , MatmulPreference**)                                                   \
  X(cublasLtMatmulPreferenceDestroy, , MatmulPreference*)                                                   \
  X(cublasLtMatmulPreferenceSetAttribute, , MatmulPreference*, int, const void*, std::size_t)               \
  X(cublasLtMatmulAlgoGetHeuristic, , BlasHandle, MatmulDescription*, MatrixLayout*, MatrixLayout*,         \
    MatrixLayout*, MatrixLayout*, MatmulPreference*, int, MatmulHeuristic*, int*)                           \
  X(cublasLtMatmul, , BlasHandle, MatmulDescription*, const void*, const void*, MatrixLayout*, const void*, \
    MatrixLayout*, const void*, const void*, MatrixLayout*, void*, MatrixLayout*, const MatmulAlgorithm*,   \
    void*, std::size_t, StreamHandle)

}  // namespace tarry::cuda
