#include "kernels/cpu/microkernels/quantized_gemm.h"

#include <bit>

#include <fmt/format.h>

#include "kernels/cpu/isa/family.h"
#include "kernels/cpu/jit/access.h"
#include "kernels/cpu/jit/shared_code.h"
#include "kernels/cpu/launch/quantized_operand.h"
#include "kernels/cpu/math/scalar_ops.h"

namespace tarry::cpu {
namespace {

constexpr int kVectors = 2;
/// A tile of so few rows waits for memory, and so asks for it some blocks ahead.
constexpr int kMostPrefetchingRows = 3;
constexpr std::int64_t kPrefetchBytes = 4096;

/// The same bits, in lanes of another width.
Reg relaned(const Reg& x, DType dtype) {
  const int lanes = x.lanes * size_of(x.dtype) / size_of(dtype);
  return x.ir->emit(dtype, lanes, fmt::format("bitcast {} to {}", typed(x), type_of(dtype, lanes)));
}

bool has_dot_instruction(const InstructionSet& set) {
  const char* const feature = set.family == Family::Avx512 ? "avx512vnni" : "avxvnni";
  return set.family != Family::Portable && set.has(feature);
}

/// Adds to each lane of `sums` the products of its four bytes in `raised`, unsigned, and in `left`, signed.
Reg add_dots(const Reg& sums, const Reg& raised, const Reg& left, bool nibbles) {
  Ir& ir = *sums.ir;
  const int lanes = sums.lanes;
  if (has_dot_instruction(ir.set()))
    return ir.call(DType::Int32, lanes, fmt::format("llvm.x86.avx512.vpdpbusd.{}", 32 * lanes),
                   {sums, raised, left});

  if (ir.set().family == Family::Portable) {
    Reg total = sums;
    for (const int shift : {0, 8, 16, 24})
      total = total + ((raised >> shift) & 255) * ((left << (24 - shift)) >> 24);
    return total;
  }

  const bool is_wide = ir.set().family == Family::Avx512;
  const auto pair_dots = [&](const Reg& a, const Reg& b) {
    return ir.call(DType::Int32, lanes, is_wide ? "llvm.x86.avx512.pmaddw.d.512" : "llvm.x86.avx2.pmadd.wd",
                   {a, b});
  };
  if (nibbles) {  // Only their products are too small to saturate 16 bits.
    const Reg pairs = ir.call(DType::Int16, 2 * lanes,
                              is_wide ? "llvm.x86.avx512.pmaddubs.w.512" : "llvm.x86.avx2.pmadd.ub.sw",
                              {relaned(raised, DType::Int8), relaned(left, DType::Int8)});
    return sums + pair_dots(pairs, splat(pairs.like(1), pairs.lanes));
  }
  const Reg a = relaned(raised, DType::UInt16);
  const Reg b = relaned(left, DType::Int16);
  return sums + (pair_dots(a & 255, (b << 8) >> 8) + pair_dots(a >> 8, b >> 8));
}

/// The `width` bits from bit `first` of each lane, less half their range. Under a fitting exponent, bits in
/// the low half of a word are already that number plus a power of two.
Reg centred_field(const Reg& words, int first, int width) {
  const int low = first % 16;
  const Reg field = (first < 16 ? words : words >> 16) & (((1 << width) - 1) << low);
  const auto power = static_cast<float>(1 << (23 - low));
  const Reg raised = bitcast(field | std::bit_cast<std::int32_t>(power), DType::Float32);
  return raised - (power + static_cast<float>(1 << (width - 1)));
}

Reg as_float(const Reg& x) { return apply(ScalarOp::Cast, DType::Float32, {x}); }

void emit_note(Ir& ir, QuantizedFormat format) {
  const Reg zero = ir.literal(0);
  const Place quants{ir.pointer_word(TARRY_WORD_OF(NoteWords, quants)), DType::Int8, zero};
  const Place scales{ir.pointer_word(TARRY_WORD_OF(NoteWords, scales)), *format.left_scale, zero};
  const Place notes{ir.pointer_word(TARRY_WORD_OF(NoteWords, notes)), DType::Int32, zero};
  ir.count(zero, ir.word(TARRY_WORD_OF(NoteWords, blocks)), 1, [&](const Reg& block) {
    const Reg scale = as_float(load(scales + block * ir.word(TARRY_WORD_OF(NoteWords, scale_block_step))));
    const Reg all = load(quants + block * ir.word(TARRY_WORD_OF(NoteWords, code_block_step)), kQuantsInBlock);
    const Reg sum = convert(reduce_lanes(ScalarOp::Add, convert(all, DType::Int16), 1), DType::Int32);
    store(notes + block * 2, bitcast(scale, DType::Int32));
    store(notes + (block * 2 + 1), sum * (format.nibbles ? -8 : -128));
  });
}

class TileEmitter {
 public:
  TileEmitter(Ir& ir, QuantizedFormat format, int rows)
      : ir_(ir), format_(format), rows_(rows), lanes_(ir.set().lanes()), columns_(kVectors * lanes_) {}

  void run() {
    const Reg zero = ir_.literal(0);
    ir_.count(zero, ir_.word(TARRY_WORD_OF(QuantizedTileWords, panels)), 1, [&](const Reg& panel) {
      std::vector<Variable> accumulators;
      while (std::ssize(accumulators) < rows_ * kVectors)
        accumulators.push_back(ir_.variable(splat(ir_.literal(0, DType::Float32), lanes_)));
      ir_.count(zero, blocks(), 1,
                [&](const Reg& block) { add_block(panel * blocks() + block, block, accumulators); });

      const Place result = at(TARRY_WORD_OF(QuantizedTileWords, result), DType::Float32) + panel * columns_;
      const Reg pitch = ir_.word(TARRY_WORD_OF(QuantizedTileWords, result_pitch));
      for (int sum = 0; sum < rows_ * kVectors; ++sum)
        store(result + (pitch * (sum / kVectors) + sum % kVectors * lanes_), accumulators[sum].get());
    });
  }

 private:
  Reg blocks() const { return ir_.word(TARRY_WORD_OF(QuantizedTileWords, blocks)); }
  Place at(int word, DType dtype) const { return {ir_.pointer_word(word), dtype, ir_.literal(0)}; }

  void add_block(const Reg& packed_block, const Reg& block, const std::vector<Variable>& accumulators) {
    const Place quants = at(TARRY_WORD_OF(QuantizedTileWords, quants), DType::Int32) +
                         packed_block * (format_.words() * columns_);
    const Place scales =
        at(TARRY_WORD_OF(QuantizedTileWords, scales), format_.right_scale) + packed_block * columns_;
    const auto note = [&](int row, int field) {
      return load(at(TARRY_WORD_OF(QuantizedTileWords, notes), DType::Int32) +
                  ((blocks() * row + block) * 2 + field));
    };
    if (rows_ <= kMostPrefetchingRows) {
      for (int word = 0; word < format_.words() * columns_; word += kCacheLine / 4)
        prefetch(quants + (kPrefetchBytes / 4 + word), 1);
      prefetch(scales + kPrefetchBytes / 4 / format_.words(), 1);
    }

    const bool has_quants = format_.left_scale.has_value();
    std::vector<Reg> sums;
    for (int row = 0; row < rows_; ++row)
      sums.insert(sums.end(), kVectors,
                  splat(has_quants ? note(row, 1) : ir_.literal(0, DType::Float32), lanes_));
    for (int word = 0; word < format_.words(); ++word) {
      const Reg right = load(quants + word * columns_, columns_);
      for (int half = 0; half < (format_.nibbles ? 2 : 1); ++half) {
        const int first = 4 * word + half * kQuantsInBlock / 2;
        if (has_quants) {
          add_quants(format_.nibbles ? (right >> (4 * half)) & 0x0F0F0F0F : right, block, first, sums);
          continue;
        }
        for (int byte = 0; byte < 4; ++byte)
          add_floats(centred_field(right, 8 * byte + 4 * half, format_.nibbles ? 4 : 8), block, first + byte,
                     sums);
      }
    }

    const Reg right_scales = as_float(load(scales, columns_));
    for (int sum = 0; sum < rows_ * kVectors; ++sum) {
      Reg scale = slice(right_scales, sum % kVectors * lanes_, lanes_);
      if (has_quants) scale = scale * bitcast(note(sum / kVectors, 0), DType::Float32);
      const Reg dot = has_quants ? convert(sums[sum], DType::Float32) : sums[sum];
      accumulators[sum].set(intrinsic("fmuladd", {dot, scale, accumulators[sum].get()}));
    }
  }

  Place left_at(DType dtype, int row, const Reg& block, int place) const {
    return at(TARRY_WORD_OF(QuantizedTileWords, left), dtype) +
           block * ir_.word(TARRY_WORD_OF(QuantizedTileWords, left_block_step)) +
           ir_.word(TARRY_WORD_OF(QuantizedTileWords, left_row_step)) * row + place;
  }

  /// Adds the products of the four quants from `first` on.
  void add_quants(const Reg& right, const Reg& block, int first, std::vector<Reg>& sums) {
    for (int row = 0; row < rows_; ++row) {
      const Reg quants =
          splat(relaned(load(left_at(DType::Int8, row, block, first), 4), DType::Int32), lanes_);
      for (int vector = 0; vector < kVectors; ++vector) {
        Reg& sum = sums[row * kVectors + vector];
        sum = add_dots(sum, slice(right, vector * lanes_, lanes_), quants, format_.nibbles);
      }
    }
  }

  void add_floats(const Reg& right, const Reg& block, int place, std::vector<Reg>& sums) {
    for (int row = 0; row < rows_; ++row) {
      const Reg factor = splat(load(left_at(DType::Float32, row, block, place)), lanes_);
      for (int vector = 0; vector < kVectors; ++vector) {
        Reg& sum = sums[row * kVectors + vector];
        sum = intrinsic("fmuladd", {slice(right, vector * lanes_, lanes_), factor, sum});
      }
    }
  }

  Ir& ir_;
  const QuantizedFormat format_;
  const int rows_;
  const int lanes_;
  const int columns_;
};

}  // namespace

const QuantizedTiles& quantized_tiles(QuantizedFormat format, const InstructionSet& set) {
  return once<QuantizedTiles>(set, format, [&](QuantizedTiles& all) {
    // Each sum takes two registers, and eight are left for the operands.
    all.rows = std::min(QuantizedTiles::kMostRows, (set.vector_registers - 8) / (2 * kVectors));
    all.columns = kVectors * set.lanes();
    Ir ir(set);
    if (format.left_scale) ir.function("note", [&] { emit_note(ir, format); });
    for (int rows = 1; rows <= all.rows; ++rows)
      ir.function(fmt::format("tile_{}", rows), [&] { TileEmitter(ir, format, rows).run(); });
    auto code = compile(set, ir.module());
    all.note = format.left_scale ? code->function<Entry>("note") : nullptr;
    for (int rows = 1; rows <= all.rows; ++rows)
      all.tiles[rows - 1] = code->function<Entry>(fmt::format("tile_{}", rows));
    return code;
  });
}

}  // namespace tarry::cpu
