#include "kernels/cpu/launch/quantized_panels.h"

#include <algorithm>
#include <cstring>
#include <functional>

#include "graph/dtype_traits.h"
#include "graph/rounding.h"
#include "kernels/cpu/launch/packed_weights.h"
#include "kernels/cpu/loops/words.h"
#include "kernels/cpu/microkernels/transpose.h"
#include "runtime/buffer_pool.h"
#include "runtime/thread_pool.h"

namespace tarry::cpu {
namespace {

template <class Bits>
bool has_infinite(const BlockGrid& grid, const Launch& launch) {
  const auto infinity = static_cast<Bits>(highest(grid.dtype).bits_as(grid.dtype) << 1);  // Without its sign.
  const auto* const bits = reinterpret_cast<const Bits*>(grid.at(launch, 0));
  bool found = false;
  for (std::int64_t line = 0; line < grid.lines; ++line) {
    const Bits* const first = bits + line * grid.line_step;
    const auto is_infinite = [&](std::int64_t place) {
      return static_cast<Bits>(first[place] << 1) == infinity;
    };
    // The compiler vectorises a run of known length.
    constexpr int kRun = 16;
    std::int64_t block = 0;
    for (; grid.block_step == 1 && block + kRun <= grid.blocks; block += kRun) {
      Bits count = 0;
      for (int place = 0; place < kRun; ++place) count += is_infinite(block + place) ? 1 : 0;
      found |= count != 0;
    }
    for (; block < grid.blocks; ++block) found |= is_infinite(block * grid.block_step);
  }
  return found;
}

/// Each block of a column is `words` words, which are xored with `flipped`.
template <class Word>
void pack_panels(const BlockGrid& grid, const Launch& launch, const InstructionSet& set, std::int64_t width,
                 int words, Word flipped, int threads, std::byte* packed) {
  const std::int64_t blocks = grid.blocks;
  const std::int64_t block_step = grid.block_step * size_of(grid.dtype);
  // A whole panel of dense scales is a plain transpose.
  Entry* const transpose =
      words == 1 && flipped == 0 && block_step == sizeof(Word) && size_of(grid.dtype) == sizeof(Word)
          ? transpose_function(sizeof(Word), set)
          : nullptr;
  parallel_for(divide_up(grid.lines, width), threads, [&](std::int64_t panel, int /*thread*/) {
    Word* const to = reinterpret_cast<Word*>(packed) + panel * blocks * words * width;
    if (transpose != nullptr && (panel + 1) * width <= grid.lines)
      return call(transpose,
                  TransposeWords{to, width, grid.at(launch, panel * width), grid.line_step, blocks, width});
    for (std::int64_t column = 0; column < width; ++column) {
      // The last panel is filled up with copies of the last column.
      const std::byte* const from = grid.at(launch, std::min(panel * width + column, grid.lines - 1));
      for (std::int64_t block = 0; block < blocks; ++block) {
        for (int place = 0; place < words; ++place) {
          Word word;
          std::memcpy(&word, from + block * block_step + place * sizeof(Word), sizeof(Word));
          to[(block * words + place) * width + column] = word ^ flipped;
        }
      }
    }
  });
}

}  // namespace

bool has_infinite_scale(const BlockGrid& scales, const Launch& launch) {
  return size_of(scales.dtype) == 2 ? has_infinite<std::uint16_t>(scales, launch)
                                    : has_infinite<std::uint32_t>(scales, launch);
}

BufferRef QuantizedPanels::kept_or_fresh(const BlockGrid& grid, std::int64_t block_bytes,
                                         std::int64_t header_bytes, const Launch& launch, const auto& pack) {
  key_ = {std::bit_cast<std::int64_t>(grid.at(launch, 0)),
          static_cast<std::int64_t>(grid.dtype),
          grid.lines,
          grid.line_step,
          grid.blocks,
          grid.block_step,
          block_bytes,
          width_};
  const std::int64_t bytes = header_bytes + round_up(grid.lines, width_) * grid.blocks * block_bytes;
  if (BufferRef kept = packed_copy(*launch.buffers[grid.buffer], key_, bytes, std::cref(pack))) return kept;
  BufferRef fresh = host_pool().allocate(bytes);
  pack(fresh->data);
  return fresh;
}

BufferRef QuantizedPanels::quants(const BlockGrid& grid, const detail::BlockLayout& format,
                                  const Launch& launch, int threads) {
  return kept_or_fresh(grid, format.quant_bytes(), 0, launch, [&](std::byte* packed) {
    const std::uint32_t sign_bits = format.packing == detail::Packing::SignedBytes ? 0x80808080 : 0;
    pack_panels(grid, launch, set_, width_, format.quant_bytes() / 4, sign_bits, threads, packed);
  });
}

/// The panels follow a cache line whose first byte says whether a scale is infinite, so that the answer is
/// kept with them.
QuantizedPanels::Scales QuantizedPanels::scales(const BlockGrid& grid, const Launch& launch, int threads) {
  BufferRef holder = kept_or_fresh(grid, size_of(grid.dtype), kCacheLine, launch, [&](std::byte* packed) {
    *packed = std::byte{has_infinite_scale(grid, launch)};
    if (size_of(grid.dtype) == 2) {
      pack_panels<std::uint16_t>(grid, launch, set_, width_, 1, 0, threads, packed + kCacheLine);
    } else {
      pack_panels<std::uint32_t>(grid, launch, set_, width_, 1, 0, threads, packed + kCacheLine);
    }
  });
  const std::byte* const header = holder->data;
  return {std::move(holder), header + kCacheLine, *header != std::byte{0}};
}

}  // namespace tarry::cpu
