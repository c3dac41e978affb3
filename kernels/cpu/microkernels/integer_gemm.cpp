#include "kernels/cpu/microkernels/integer_gemm.h"

#include "kernels/cpu/isa/dot_products.h"
#include "kernels/cpu/jit/shared_code.h"

namespace tarry::cpu {
namespace {

Reg add_unsigned_by_signed(const Reg& left, const Reg& right, const Reg& sums) {
  return add_byte_dots(sums, left, right, 8);
}

Reg add_signed_by_unsigned(const Reg& left, const Reg& right, const Reg& sums) {
  return add_byte_dots(sums, right, left, 8);
}

Reg narrow_pairs(const Reg& pairs) {
  return relaned(convert(relaned(pairs, DType::Int16), DType::Int8), DType::UInt16);
}

template <DType kByte>
Reg widen_pairs(const Reg& pairs) {
  return relaned(convert(relaned(pairs, kByte), DType::Int16), DType::Int32);
}

}  // namespace

const Microkernels& byte_quad_microkernels(DType left, const InstructionSet& set) {
  return once<Microkernels>(set, left, [&](Microkernels& all) {
    const auto add_product = left == DType::UInt8 ? add_unsigned_by_signed : add_signed_by_unsigned;
    return build_microkernels(set, {DType::Int32, DType::Int32, add_product}, all);
  });
}

const Microkernels& int16_pair_microkernels(const InstructionSet& set) {
  return once<Microkernels>(set, DType::Int16, [&](Microkernels& all) {
    return build_microkernels(set, {DType::Int32, DType::Int32, add_int16_dots}, all);
  });
}

const HalfPanels& byte_pair_panels(DType right, const InstructionSet& set) {
  return once<HalfPanels>(set, right, [&](HalfPanels& all) {
    const auto widen = right == DType::UInt8 ? widen_pairs<DType::UInt8> : widen_pairs<DType::Int8>;
    return build_half_panels(set, {DType::Int32, DType::UInt16, add_int16_dots, widen, narrow_pairs}, all);
  });
}

}  // namespace tarry::cpu
