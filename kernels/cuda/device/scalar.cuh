// The scalar ops that take more than one expression, with the meanings that graph/scalar_op.h gives them.

/// `from_f16` is exact.
inline f32 from_f16(f16 x) {
  f32 y;
  asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x));
  return y;
}

/// `to_f16` rounds to nearest, ties to even.
inline f16 to_f16(f32 x) {
  f16 y;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x));
  return y;
}

/// `from_bf16` is exact: a bfloat16 is the top half of a float32.
inline f32 from_bf16(bf16 x) { return __uint_as_float(u32(x) << 16); }

/// `to_bf16` rounds to nearest, ties to even. Before sm_80 there is no instruction for it.
inline bf16 to_bf16(f32 x) {
#if __CUDA_ARCH__ >= 800
  bf16 y;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(y) : "f"(x));
  return y;
#else
  const u32 bits = __float_as_uint(x);
  return x != x ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
#endif
}

/// `saturate` converts a float to an integer between `low` and `high`. NaN gives 0.
template <class T, class F>
T saturate(F x, T low, T high) {
  return x != x ? T(0) : x <= F(low) ? low : x >= F(high) ? high : T(x);
}

/// `maximum` passes NaN on, which `fmax` does not. From sm_80 that is one instruction.
template <class T>
T maximum(T a, T b) {
  return a < b || b != b ? b : a;
}
#if __CUDA_ARCH__ >= 800
template <>
inline f32 maximum(f32 a, f32 b) {
  f32 y;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b));
  return y;
}
#endif

/// `minimum` passes NaN on too.
template <class T>
T minimum(T a, T b) {
  return b < a || b != b ? b : a;
}
#if __CUDA_ARCH__ >= 800
template <>
inline f32 minimum(f32 a, f32 b) {
  f32 y;
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b));
  return y;
}
#endif

/// `kSigned` stands in for `std::is_signed_v`, since kernels include no headers.
template <class T>
constexpr bool kSigned = T(-1) < T(1);

/// `quotient` divides integers. Division by 0 gives 0, and the lowest value over -1 wraps.
template <class T>
T quotient(T a, T b) {
  return b == 0 ? 0 : kSigned<T> && b == T(-1) ? T(0 - u64(a)) : a / b;
}

/// `leftover` is `a % b`, and 0 in the two cases that C++ leaves undefined.
template <class T>
T leftover(T a, T b) {
  return b == 0 || (kSigned<T> && b == T(-1)) ? 0 : a % b;
}

/// `integer_power` is exponentiation by squaring, and wraps. A negative power truncates to 0, unless the base
/// is 1 or -1.
template <class T>
T integer_power(T base, T exponent) {
  if (i64(exponent) < 0 && kSigned<T> && base != T(1) && base != T(-1)) return 0;
  u64 result = 1;
  for (u64 square = u64(base), bits = u64(exponent); bits != 0; square *= square, bits >>= 1) {
    if (bits & 1) result *= square;
  }
  return T(result);
}

/// `philox` is the counter-based generator Philox4x32-10 (Salmon et al., "Parallel random numbers: as easy as
/// 1, 2, 3", 2011). It gives the first two of the four output words.
inline u64 philox(u64 counter, u64 key) {
  u32 a = u32(counter), b = u32(counter >> 32), c = 0, d = 0;
#pragma unroll
  for (u32 round = 0; round < 10; ++round) {
    const u64 first = u64(a) * 0xD2511F53u;
    const u64 second = u64(c) * 0xCD9E8D57u;
    a = u32(second >> 32) ^ b ^ (u32(key) + round * 0x9E3779B9u);
    c = u32(first >> 32) ^ d ^ (u32(key >> 32) + round * 0xBB67AE85u);
    b = u32(second);
    d = u32(first);
  }
  return u64(b) << 32 | a;
}
