#pragma once

#include "graph/gemm.h"
#include "kernels/cpu/jit/entry.h"
#include "kernels/cpu/jit/instruction_set.h"

// The microkernel of a depthwise convolution. It keeps 8 neighbouring pixels by one vector of channels in
// registers. It finds the image through a table of addresses, in which padding is a row of the fill (Dukhan,
// "The Indirect Convolution Algorithm", 2019), so borders need no code of their own.
//
//     for each run of the window:                      a row of a 3 x 3 window is one run of 3 taps
//       for each position that the 8 windows cover:    10 of them, each loaded once
//         sums[pixel] += table[run][position][channels] * filter[run][position - stride * pixel]

namespace tarry::cpu {

inline constexpr int kDepthwisePixels = 8;

/// Pitches count elements.
struct DepthwiseWords {
  const std::int64_t* table;  ///< [runs][positions]: the address of channel 0.
  std::int64_t table_pitch;
  std::int64_t runs;
  /// It rounds these up to whole register tiles, for which the table and the sums need room.
  std::int64_t pixels;
  std::int64_t first_channel;  ///< A multiple of the lanes.
  /// At least the lanes. If it is no multiple of them, the last vector starts early and so needs no mask.
  std::int64_t end_channel;
  const void* filter;  ///< [vectors of channels][runs][taps][lanes]
  void* sums;          ///< Where the first pixel's `first_channel` goes.
  std::int64_t sums_pitch;
};

/// Windows that do not slide are runs of one tap, with a position for each pixel.
Entry* depthwise_microkernel(const Depthwise& shape, DType image, DType sums, const InstructionSet& set);

}  // namespace tarry::cpu
