#include "kernels/cpu/isa/vector_ops.h"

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

/// 2^n may be beyond a float's range, so 2^64 or 2^-64 is taken out of it and applied last. The first product
/// is exact.
Reg scale_portable(const Reg& x, const Eighths& n) {
  const Reg last = select(bitcast(n.value, DType::Int32) < 0, x.like(0x1p-64), x.like(0x1p64));
  const Reg exponents = (n.count << 20) & -(1 << 23);
  return x * bitcast(exponents - bitcast(last, DType::Int32), DType::Float32) * last;
}

Reg permute(const char* intrinsic, const Reg& entries, const Reg& index) {
  return in_pieces({index}, entries.lanes, [&](const std::vector<Reg>& piece) {
    return index.ir->call(DType::Float32, entries.lanes, intrinsic, {entries, piece[0]});
  });
}

/// A gather from a constant in memory.
Reg look_up_portable(const Reg& entries, const Reg& index) {
  const std::string name = fmt::format("@table{:x}", std::hash<std::string>()(entries.name));
  index.ir->declare(fmt::format("{} = private constant {}", name, typed(entries)));
  return load({{name}, DType::Float32, index & 7}, index.lanes);
}

}  // namespace

Eighths nearest_eighths(const Reg& x, float factor) {
  // Adding this leaves the eighths in the low bits of the sum, with the biases of the two exponents that
  // `scale_portable` makes of them.
  constexpr float kRounder = 0x1.8p20F + 2 * 127;
  const Reg rounded = intrinsic("fma", {x, x.like(factor), x.like(kRounder)});
  return {rounded - kRounder, bitcast(rounded, DType::Int32)};
}

Reg scale_by_power_of_two(const Reg& x, const Eighths& n) {
  if (x.ir->set().family == Family::Avx512 && x.lanes >= 16) return scale_avx512(x, n.value);
  return scale_portable(x, n);
}

Reg look_up(const std::array<float, 8>& table, const Reg& index) {
  Ir& ir = *index.ir;
  std::vector<Scalar> numbers(table.begin(), table.end());
  if (index.lanes == 1 || ir.set().family == Family::Portable)
    return look_up_portable(ir.vector(numbers, DType::Float32), index);
  if (index.lanes < 16 || ir.set().family == Family::Avx2)
    return permute("llvm.x86.avx2.permps", ir.vector(numbers, DType::Float32), index);
  // This permutation reads one more bit of the index, so it is given the table twice.
  numbers.insert(numbers.end(), table.begin(), table.end());
  return permute("llvm.x86.avx512.permvar.sf.512", ir.vector(numbers, DType::Float32), index);
}

int narrowest_masked_element(const InstructionSet& set) { return set.family == Family::Avx512 ? 2 : 4; }

bool converts_int64_vectors(const InstructionSet& set) { return set.family == Family::Avx512; }

}  // namespace tarry::cpu
