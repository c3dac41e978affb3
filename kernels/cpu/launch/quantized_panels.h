#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/backend.h"
#include "kernels/cpu/jit/instruction_set.h"
#include "tarry/block_format.h"

// Packs a quantised operand as the microkernels read it. A panel is `width` columns, and for each block it
// holds the first 32-bit word of every column, then the second, and so on. One vector load then gives four
// bytes of each column:
//
//     before:  [column][block][word]        after:  [panel][block][word][column in the panel]

namespace tarry::cpu {

/// The quants or the scales of an operand, at one launch. A line is a row or a column. Steps count elements.
struct BlockGrid {
  int buffer;  ///< Its slot in the launch.
  DType dtype;
  std::int64_t start;
  std::int64_t lines;
  std::int64_t line_step;
  std::int64_t blocks;
  std::int64_t block_step;

  const std::byte* at(const Launch& launch, std::int64_t line) const {
    return std::bit_cast<const std::byte*>(launch.arguments[buffer]) +
           (start + line * line_step) * size_of(dtype);
  }
};

bool has_infinite_scale(const BlockGrid& scales, const Launch& launch);

/// Each of these is no larger than its source, and is kept with it where `packed_copy` allows.
class QuantizedPanels {
 public:
  QuantizedPanels(const InstructionSet& set, std::int64_t width) : set_(set), width_(width) {}

  /// With signed bytes made unsigned, by adding 128.
  BufferRef quants(const BlockGrid& grid, const detail::BlockLayout& format, const Launch& launch,
                   int threads);

  struct Scales {
    BufferRef holder;
    const std::byte* data;
    bool has_infinite;
  };
  Scales scales(const BlockGrid& grid, const Launch& launch, int threads);

 private:
  BufferRef kept_or_fresh(const BlockGrid& grid, std::int64_t block_bytes, std::int64_t header_bytes,
                          const Launch& launch, const auto& pack);

  const InstructionSet& set_;
  std::int64_t width_;
  std::vector<std::int64_t> key_;  ///< Only here so that a launch allocates nothing.
};

}  // namespace tarry::cpu
