#pragma once

// What CUDA C++ has built in, for the host's compiler. Every simulated kernel starts with this file, so it
// includes nothing. The math functions are the C library's, and so differ from a GPU's in the last bits.

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): these are CUDA's own names.

#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
// One block runs at a time, and kernels have no other static variables.
#define __shared__ static

struct dim3 {
  unsigned x, y, z;
};

extern "C" {
extern const dim3 threadIdx, blockIdx, blockDim, gridDim;
extern char simulator_dynamic_shared[];

void __syncthreads(int line = __builtin_LINE());
/// Gives `bits` to the threads of `mask`, and takes those of lane `source`.
unsigned long long simulator_exchange(unsigned mask, unsigned long long bits, int source);

#define SIMULATOR_UNARY(name) \
  float name##f(float);       \
  double name(double);
#define SIMULATOR_BINARY(name) \
  float name##f(float, float); \
  double name(double, double);
// clang-format off
SIMULATOR_UNARY(fabs) SIMULATOR_UNARY(floor) SIMULATOR_UNARY(ceil) SIMULATOR_UNARY(trunc) SIMULATOR_UNARY(rint)
SIMULATOR_UNARY(sqrt) SIMULATOR_UNARY(erf) SIMULATOR_UNARY(erfc) SIMULATOR_UNARY(exp) SIMULATOR_UNARY(exp2)
SIMULATOR_UNARY(exp10) SIMULATOR_UNARY(expm1) SIMULATOR_UNARY(log) SIMULATOR_UNARY(log2) SIMULATOR_UNARY(log10)
SIMULATOR_UNARY(log1p) SIMULATOR_UNARY(sin) SIMULATOR_UNARY(cos) SIMULATOR_UNARY(tan) SIMULATOR_UNARY(asin)
SIMULATOR_UNARY(acos) SIMULATOR_UNARY(atan) SIMULATOR_UNARY(sinh) SIMULATOR_UNARY(cosh) SIMULATOR_UNARY(tanh)
SIMULATOR_UNARY(asinh) SIMULATOR_UNARY(acosh) SIMULATOR_UNARY(atanh)
SIMULATOR_BINARY(fmod) SIMULATOR_BINARY(copysign) SIMULATOR_BINARY(pow) SIMULATOR_BINARY(atan2)
SIMULATOR_BINARY(hypot) SIMULATOR_BINARY(fmax) SIMULATOR_BINARY(fmin)
float cbrtf(float);
long double cbrtl(long double);
float fmaf(float, float, float);
double fma(double, double, double);
// clang-format on

// The PTX instructions that kernels use, which the simulator turns into these calls.
unsigned short ptx_cvt_rn_f16_f32(float);
unsigned short ptx_cvt_rn_bf16_f32(float);
float ptx_cvt_f32_f16(unsigned short);
float ptx_max_NaN_f32(float, float);
float ptx_min_NaN_f32(float, float);
}

/// The C library's own is less exact than CUDA's.
static inline double cbrt(double x) { return static_cast<double>(cbrtl(x)); }

inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }

namespace simulator {

inline int lane() {
  return static_cast<int>(threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % 32;
}

template <class T>
T exchange(unsigned mask, T value, int source) {
  union {
    unsigned long long bits;
    T value;
  } word{0};
  word.value = value;
  word.bits = simulator_exchange(mask, word.bits, source);
  return word.value;
}

/// How the simulator calls a kernel, given pointers to its parameters.
template <auto Kernel>
struct Caller;
template <class... Parameters, void (*Kernel)(Parameters...)>
struct Caller<Kernel> {
  template <int... Places>
  [[gnu::no_sanitize_thread]] static void unpack(void* const* values) {
    Kernel(*static_cast<Parameters*>(values[Places])...);
  }
  static constexpr auto call = unpack<__integer_pack(int{sizeof...(Parameters)})...>;
  static constexpr unsigned char sizes[] = {sizeof(Parameters)..., 0};
};

}  // namespace simulator

inline void __syncwarp(unsigned mask = ~0U) { simulator_exchange(mask, 0, simulator::lane()); }
template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
  return simulator::exchange(mask, value, (simulator::lane() & -width) + (source & (width - 1)));
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance) {
  return simulator::exchange(mask, value, simulator::lane() ^ distance);
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned distance, int width = 32) {
  const int own = simulator::lane();
  return simulator::exchange(mask, value, own % width < int(distance) ? own : own - int(distance));
}

// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
