#include "kernels/cpu/isa/vector_ops.h"

#include <bit>

#include <fmt/format.h>

#include "kernels/cpu/isa/family.h"
#include "kernels/cpu/jit/access.h"

namespace tarry::cpu {
namespace {

Reg scale_avx512(const Reg& x, const Reg& n) {
  Ir& ir = *x.ir;
  return in_pieces({x, n}, 16, [&](const std::vector<Reg>& piece) {
    const Reg all_lanes = ir.literal(-1, DType::Int16);
    const Reg current_rounding = ir.literal(4, DType::Int32);
    return ir.call(x.dtype, 16, "llvm.x86.avx512.mask.scalef.ps.512",
                   {piece[0], piece[1], piece[0], all_lanes, current_rounding});
  });
}

/// 2^n may be beyond a float's range, so it is applied as two factors. The first product is exact.
Reg scale_portable(const Reg& x, const Reg& n) {
  constexpr float kRounder = 0x1.8p23F;  // Adding it leaves an integer in the low bits of the sum.
  const auto power_of_two = [](const Reg& exponent) {
    return bitcast((exponent + 127) << 23, DType::Float32);
  };
  const Reg whole = bitcast(n + kRounder, DType::Int32) - std::bit_cast<std::int32_t>(kRounder);
  const Reg half = whole >> 1;
  return x * power_of_two(half) * power_of_two(whole - half);
}

Reg look_up_avx512(const Reg& entries, const Reg& index) {
  return in_pieces({index}, 16, [&](const std::vector<Reg>& piece) {
    return index.ir->call(DType::Float32, 16, "llvm.x86.avx512.permvar.sf.512", {entries, piece[0]});
  });
}

/// A register holds half the table. Both halves are permuted, and bit 3 of the index chooses between them.
Reg look_up_avx2(const Reg& entries, const Reg& index) {
  return in_pieces({index}, 8, [&](const std::vector<Reg>& piece) {
    const auto from_half = [&](int first) {
      return index.ir->call(DType::Float32, 8, "llvm.x86.avx2.permps", {slice(entries, first, 8), piece[0]});
    };
    const Reg low = from_half(0);
    const Reg high = from_half(8);
    return select((piece[0] << 28) < 0, high, low);
  });
}

/// A gather from a constant in memory.
Reg look_up_portable(const Reg& entries, const Reg& index) {
  const std::string name = fmt::format("@table{:x}", std::hash<std::string>()(entries.name));
  index.ir->declare(fmt::format("{} = private constant {}", name, typed(entries)));
  return load({{name}, DType::Float32, index & 15}, index.lanes);
}

}  // namespace

Reg scale_by_power_of_two(const Reg& x, const Reg& n) {
  if (x.ir->set().family == Family::Avx512 && x.lanes >= 16) return scale_avx512(x, n);
  return scale_portable(x, n);
}

Reg look_up(const LookupTable& table, const Reg& index) {
  const std::vector<Scalar> numbers(table.begin(), table.end());
  const Reg entries = index.ir->vector(numbers, DType::Float32);
  switch (index.lanes == 1 ? Family::Portable : index.ir->set().family) {
    case Family::Avx512: return look_up_avx512(entries, index);
    case Family::Avx2: return look_up_avx2(entries, index);
    default: return look_up_portable(entries, index);
  }
}

int narrowest_masked_element(const InstructionSet& set) { return set.family == Family::Avx512 ? 2 : 4; }

bool converts_int64_vectors(const InstructionSet& set) { return set.family == Family::Avx512; }

}  // namespace tarry::cpu
