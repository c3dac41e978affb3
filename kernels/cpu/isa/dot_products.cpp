#include "kernels/cpu/isa/dot_products.h"

#include <string>

#include <fmt/format.h>

#include "kernels/cpu/isa/family.h"
#include "kernels/cpu/jit/access.h"

namespace tarry::cpu {
namespace {

Reg add_byte_dots_vnni(const Reg& sums, const Reg& a, const Reg& b) {
  return sums.ir->call(DType::Int32, sums.lanes, fmt::format("llvm.x86.avx512.vpdpbusd.{}", 32 * sums.lanes),
                       {sums, a, b});
}

Reg pair_dots(const Reg& a, const Reg& b) {
  const bool is_wide = a.ir->set().family == Family::Avx512;
  return a.ir->call(DType::Int32, a.lanes / 2,
                    is_wide ? "llvm.x86.avx512.pmaddw.d.512" : "llvm.x86.avx2.pmadd.wd", {a, b});
}

/// Without VNNI. `pmaddubsw` saturates at 16 bits, so it is safe only for quants of fewer than 8 bits. Whole
/// bytes are widened, the even ones and the odd ones apart.
Reg add_byte_dots_pmadd(const Reg& sums, const Reg& a, const Reg& b, int a_bits) {
  Ir& ir = *sums.ir;
  const bool is_wide = ir.set().family == Family::Avx512;
  if (a_bits < 8) {
    const Reg pairs = ir.call(DType::Int16, 2 * sums.lanes,
                              is_wide ? "llvm.x86.avx512.pmaddubs.w.512" : "llvm.x86.avx2.pmadd.ub.sw",
                              {relaned(a, DType::Int8), relaned(b, DType::Int8)});
    return sums + pair_dots(pairs, splat(pairs.like(1), pairs.lanes));
  }
  const Reg x = relaned(a, DType::UInt16);
  const Reg y = relaned(b, DType::Int16);
  return sums + (pair_dots(x & 255, (y << 8) >> 8) + pair_dots(x >> 8, y >> 8));
}

Reg add_byte_dots_portable(const Reg& sums, const Reg& a, const Reg& b) {
  Reg total = sums;
  for (const int shift : {0, 8, 16, 24}) total = total + ((a >> shift) & 255) * ((b << (24 - shift)) >> 24);
  return total;
}

}  // namespace

bool has_byte_dots(const InstructionSet& set) {
  return set.family != Family::Portable && set.has(set.family == Family::Avx512 ? "avx512vnni" : "avxvnni");
}

Reg add_byte_dots(const Reg& sums, const Reg& a, const Reg& b, int a_bits) {
  const InstructionSet& set = sums.ir->set();
  if (set.family == Family::Portable) return add_byte_dots_portable(sums, a, b);
  if (has_byte_dots(set)) return add_byte_dots_vnni(sums, a, b);
  return add_byte_dots_pmadd(sums, a, b, a_bits);
}

bool has_int16_dots(const InstructionSet& set) { return set.family != Family::Portable; }

Reg add_int16_dots(const Reg& a, const Reg& b, const Reg& sums) {
  Ir& ir = *sums.ir;
  if (!has_byte_dots(ir.set())) return sums + pair_dots(relaned(a, DType::Int16), relaned(b, DType::Int16));
  return ir.call(DType::Int32, sums.lanes, fmt::format("llvm.x86.avx512.vpdpwssd.{}", 32 * sums.lanes),
                 {sums, a, b});
}

bool has_bfloat16_dots(const InstructionSet& set) { return set.has("avx512bf16"); }

Reg add_bfloat16_dots(const Reg& a, const Reg& b, const Reg& sums) {
  Ir& ir = *sums.ir;
  const auto halves = [&](const Reg& pairs) {
    return "<32 x bfloat> " +
           ir.emit(DType::BFloat16, 32, fmt::format("bitcast {} to <32 x bfloat>", typed(pairs))).name;
  };
  const std::string left = halves(a);
  const std::string right = halves(b);
  ir.declare(
      "declare <16 x float> @llvm.x86.avx512bf16.dpbf16ps.512(<16 x float>, <32 x bfloat>, <32 x bfloat>)");
  return ir.emit(sums.dtype, sums.lanes,
                 fmt::format("call <16 x float> @llvm.x86.avx512bf16.dpbf16ps.512({}, {}, {})", typed(sums),
                             left, right));
}

Reg relaned(const Reg& x, DType dtype) {
  const int lanes = x.lanes * size_of(x.dtype) / size_of(dtype);
  return x.ir->emit(dtype, lanes, fmt::format("bitcast {} to {}", typed(x), type_of(dtype, lanes)));
}

}  // namespace tarry::cpu
