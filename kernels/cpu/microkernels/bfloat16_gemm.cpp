#include "kernels/cpu/microkernels/bfloat16_gemm.h"

#include "kernels/cpu/isa/dot_products.h"
#include "kernels/cpu/jit/access.h"
#include "kernels/cpu/jit/shared_code.h"
#include "kernels/cpu/math/scalar_ops.h"

namespace tarry::cpu {
namespace {

/// The bits of 2^-56. From there on a bfloat16 is a multiple of 2^-63, so a sum of products is a multiple of
/// 2^-126, and never subnormal.
constexpr std::uint16_t kLeastSafe = (127 - 56) << 7;

struct LeastWords {
  PairLines pairs;
  /// Gets the least magnitude's bits less one, so that zeros count as the largest.
  std::uint16_t* least;
};

void emit_find_least(Ir& ir) {
  const int lanes = 2 * ir.set().lanes();
  const Reg zero = ir.literal(0);
  const Reg length = ir.word(TARRY_WORD_OF(LeastWords, pairs.length)) * 2;
  const Variable least = ir.variable(splat(ir.literal(0xffff, DType::UInt16), lanes));
  const auto note = [&](const Reg& bits) { least.set(lesser((bits & 0x7fff) - 1, least.get())); };
  ir.count(zero, ir.word(TARRY_WORD_OF(LeastWords, pairs.lines)), 1, [&](const Reg& line) {
    const Place start{ir.pointer_word(TARRY_WORD_OF(LeastWords, pairs.data)), DType::UInt16,
                      line * ir.word(TARRY_WORD_OF(LeastWords, pairs.pitch)) * 2};
    const Reg whole = length & -lanes;
    ir.count(zero, whole, lanes, [&](const Reg& first) { note(load(start + first, lanes)); });
    ir.branch(whole < length,
              [&] { note(load(start + whole, lanes, lanes_between(zero, length - whole, lanes))); });
  });
  store({ir.pointer_word(TARRY_WORD_OF(LeastWords, least)), DType::UInt16, zero},
        reduce_lanes(ScalarOp::Minimum, least.get(), 1));
}

Reg add_exactly(const Reg& a, const Reg& b, const Reg& sum) {
  const auto first = [](const Reg& pairs) {
    return bitcast(bitcast(pairs, DType::UInt32) << 16, DType::Float32);
  };
  const auto second = [](const Reg& pairs) {
    return bitcast(bitcast(pairs, DType::UInt32) & 0xffff0000, DType::Float32);
  };
  return intrinsic("fma", {first(a), first(b), intrinsic("fma", {second(a), second(b), sum})});
}

}  // namespace

bool PairDots::has_tiny(const PairLines& pairs) const {
  std::uint16_t least = 0;
  call(find_least, LeastWords{pairs, &least});
  return least < kLeastSafe - 1;
}

const PairDots& pair_dots(const InstructionSet& set) {
  return once<PairDots>(set, DType::BFloat16, [&](PairDots& all) {
    Modules modules =
        build_microkernels(set, {DType::Float32, DType::Float32, add_bfloat16_dots}, all.microkernels);
    Ir ir(set);
    ir.function("find_least", [&] { emit_find_least(ir); });
    all.find_least = modules.emplace_back(compile(set, ir.module()))->function<Entry>("find_least");
    return modules;
  });
}

const Microkernels& exact_pair_microkernels(const InstructionSet& set) {
  return once<Microkernels>(set, DType::BFloat16, [&](Microkernels& all) {
    return build_microkernels(set, {DType::Float32, DType::Float32, add_exactly}, all);
  });
}

}  // namespace tarry::cpu
