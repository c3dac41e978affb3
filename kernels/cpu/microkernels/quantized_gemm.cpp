#include "kernels/cpu/microkernels/quantized_gemm.h"

#include <algorithm>
#include <bit>

#include <fmt/format.h>

#include "kernels/cpu/gemm_tuning.h"
#include "kernels/cpu/isa/dot_products.h"
#include "kernels/cpu/jit/access.h"
#include "kernels/cpu/jit/shared_code.h"
#include "kernels/cpu/loops/words.h"
#include "kernels/cpu/math/scalar_ops.h"

namespace tarry::cpu {
namespace {

/// The width of a panel, in vector registers.
constexpr int kVectors = 2;

/// What a packed quant is too large by. Packing adds 128 to signed bytes, since they must be unsigned.
int bias_of(const detail::BlockLayout& format) {
  switch (format.packing) {
    case detail::Packing::SignedBytes: return format.zero_point + 128;
    case detail::Packing::SplitNibbles: return format.zero_point;
  }
  return 0;
}

/// The `width` bits from bit `first` of each lane, less `bias`, as floats. This needs no conversion: with a
/// fitting exponent ored in, bits in the low half of a word are already their number plus a power of two.
Reg field_as_float(const Reg& words, int first, int width, int bias) {
  const int low = first % 16;
  const Reg field = (first < 16 ? words : words >> 16) & (((1 << width) - 1) << low);
  const auto power = static_cast<float>(1 << (23 - low));
  const Reg raised = bitcast(field | std::bit_cast<std::int32_t>(power), DType::Float32);
  return raised - (power + static_cast<float>(bias));
}

Reg as_float(const Reg& x) { return apply(ScalarOp::Cast, DType::Float32, {x}); }

void emit_summarize(Ir& ir, QuantizedForm form) {
  const detail::BlockLayout& format = detail::layout_of(form.format);
  const Reg zero = ir.literal(0);
  const Place quants{ir.pointer_word(TARRY_WORD_OF(SummarizeWords, quants)), DType::Int8, zero};
  const Place scales{ir.pointer_word(TARRY_WORD_OF(SummarizeWords, scales)), *form.left_scale, zero};
  const Place summaries{ir.pointer_word(TARRY_WORD_OF(SummarizeWords, summaries)), DType::Int32, zero};
  ir.count(zero, ir.word(TARRY_WORD_OF(SummarizeWords, blocks)), 1, [&](const Reg& block) {
    const Reg scale =
        as_float(load(scales + block * ir.word(TARRY_WORD_OF(SummarizeWords, scale_block_step))));
    const Reg all =
        load(quants + block * ir.word(TARRY_WORD_OF(SummarizeWords, quant_block_step)), format.values);
    const Reg sum = convert(reduce_lanes(ScalarOp::Add, convert(all, DType::Int16), 1), DType::Int32);
    store(summaries + block * 2, bitcast(scale, DType::Int32));
    store(summaries + (block * 2 + 1), sum * -bias_of(format));
  });
}

class MicrokernelEmitter {
 public:
  MicrokernelEmitter(Ir& ir, QuantizedForm form, int rows)
      : ir_(ir),
        form_(form),
        format_(detail::layout_of(form.format)),
        words_(format_.quant_bytes() / 4),
        rows_(rows),
        lanes_(ir.set().lanes()),
        columns_(kVectors * lanes_) {}

  void run() {
    const Reg zero = ir_.literal(0);
    ir_.count(zero, ir_.word(TARRY_WORD_OF(QuantizedWords, panels)), 1, [&](const Reg& panel) {
      std::vector<Variable> accumulators;
      while (std::ssize(accumulators) < rows_ * kVectors)
        accumulators.push_back(ir_.variable(splat(ir_.literal(0, DType::Float32), lanes_)));
      ir_.count(zero, blocks(), 1,
                [&](const Reg& block) { add_block(panel * blocks() + block, block, accumulators); });

      const Place result = at(TARRY_WORD_OF(QuantizedWords, result), DType::Float32) + panel * columns_;
      const Reg pitch = ir_.word(TARRY_WORD_OF(QuantizedWords, result_pitch));
      for (int sum = 0; sum < rows_ * kVectors; ++sum)
        store(result + (pitch * (sum / kVectors) + sum % kVectors * lanes_), accumulators[sum].get());
    });
  }

 private:
  Reg blocks() const { return ir_.word(TARRY_WORD_OF(QuantizedWords, blocks)); }
  Place at(int word, DType dtype) const { return {ir_.pointer_word(word), dtype, ir_.literal(0)}; }

  /// Sums one block's products on their own, and then adds them to the accumulators, times the scales.
  void add_block(const Reg& packed_block, const Reg& block, const std::vector<Variable>& accumulators) {
    const Place quants =
        at(TARRY_WORD_OF(QuantizedWords, quants), DType::Int32) + packed_block * (words_ * columns_);
    const Place scales =
        at(TARRY_WORD_OF(QuantizedWords, scales), form_.right_scale) + packed_block * columns_;
    const auto summary = [&](int row, int field) {
      return load(at(TARRY_WORD_OF(QuantizedWords, summaries), DType::Int32) +
                  ((blocks() * row + block) * 2 + field));
    };
    if (rows_ <= kMostPrefetchingRows) {
      for (int word = 0; word < words_ * columns_; word += kCacheLine / 4)
        prefetch(quants + (kWeightPrefetchBytes / 4 + word), 1);
      prefetch(scales + kWeightPrefetchBytes / 4 / words_, 1);
    }

    const bool has_quants = form_.left_scale.has_value();
    std::vector<Reg> sums;
    for (int row = 0; row < rows_; ++row)
      sums.insert(sums.end(), kVectors,
                  splat(has_quants ? summary(row, 1) : ir_.literal(0, DType::Float32), lanes_));
    for (int word = 0; word < words_; ++word) {
      const Reg right = load(quants + word * columns_, columns_);
      for (int part = 0; part < format_.quants_per_byte(); ++part) {
        const int first = 4 * word + part * format_.quant_bytes();  // Its place in the block.
        if (has_quants) {
          add_quants(part_of_bytes(right, part), block, first, sums);
          continue;
        }
        for (int byte = 0; byte < 4; ++byte) {
          const Reg floats =
              field_as_float(right, 8 * byte + part * format_.bits, format_.bits, bias_of(format_));
          add_floats(floats, block, first + byte, sums);
        }
      }
    }

    const Reg right_scales = as_float(load(scales, columns_));
    for (int sum = 0; sum < rows_ * kVectors; ++sum) {
      Reg scale = slice(right_scales, sum % kVectors * lanes_, lanes_);
      if (has_quants) scale = scale * bitcast(summary(sum / kVectors, 0), DType::Float32);
      const Reg dot = has_quants ? convert(sums[sum], DType::Float32) : sums[sum];
      accumulators[sum].set(intrinsic("fmuladd", {dot, scale, accumulators[sum].get()}));
    }
  }

  /// Quant number `part` of each byte, in that byte's low bits.
  Reg part_of_bytes(const Reg& words, int part) const {
    if (format_.quants_per_byte() == 1) return words;
    return (words >> (part * format_.bits)) & (0x01010101 * ((1 << format_.bits) - 1));
  }

  Place left_at(DType dtype, int row, const Reg& block, int place) const {
    return at(TARRY_WORD_OF(QuantizedWords, left), dtype) +
           block * ir_.word(TARRY_WORD_OF(QuantizedWords, left_block_step)) +
           ir_.word(TARRY_WORD_OF(QuantizedWords, left_row_step)) * row + place;
  }

  /// Adds the products of the four quants from `first` on.
  void add_quants(const Reg& right, const Reg& block, int first, std::vector<Reg>& sums) {
    for (int row = 0; row < rows_; ++row) {
      const Reg quants =
          splat(relaned(load(left_at(DType::Int8, row, block, first), 4), DType::Int32), lanes_);
      for (int vector = 0; vector < kVectors; ++vector) {
        Reg& sum = sums[row * kVectors + vector];
        sum = add_byte_dots(sum, slice(right, vector * lanes_, lanes_), quants, format_.bits);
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
  const QuantizedForm form_;
  const detail::BlockLayout& format_;
  const int words_;  ///< Of 32 bits, in the quants of one block.
  const int rows_;
  const int lanes_;
  const int columns_;
};

}  // namespace

const QuantizedMicrokernels& quantized_microkernels(QuantizedForm form, const InstructionSet& set) {
  return once<QuantizedMicrokernels>(set, form, [&](QuantizedMicrokernels& all) {
    // Each vector of results takes two registers, the block's sum and the total. Eight are left for operands.
    all.rows = std::min(QuantizedMicrokernels::kMostRows, (set.vector_registers - 8) / (2 * kVectors));
    all.columns = kVectors * set.lanes();
    Ir ir(set);
    if (form.left_scale) ir.function("summarize", [&] { emit_summarize(ir, form); });
    for (int rows = 1; rows <= all.rows; ++rows)
      ir.function(fmt::format("tile_{}", rows), [&] { MicrokernelEmitter(ir, form, rows).run(); });
    auto code = compile(set, ir.module());
    all.summarize = form.left_scale ? code->function<Entry>("summarize") : nullptr;
    for (int rows = 1; rows <= all.rows; ++rows)
      all.by_rows[rows - 1] = code->function<Entry>(fmt::format("tile_{}", rows));
    return Modules{code};
  });
}

}  // namespace tarry::cpu
