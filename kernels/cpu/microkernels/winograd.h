#pragma once

#include "kernels/cpu/jit/entry.h"
#include "kernels/cpu/jit/instruction_set.h"

// The transforms of Winograd's F(2 x 2, 3 x 3), after Lavin and Gray, "Fast Algorithms for Convolutional
// Neural Networks" (2015). Along one axis, two outputs take 4 products in place of 6:
//
//     input   d0 - d2    d1 + d2             d2 - d1             d1 - d3
//     filter  g0         (g0 + g1 + g2) / 2  (g0 - g1 + g2) / 2  g2
//     output  y0 = m0 + m1 + m2,  y1 = m1 - m2 - m3      where m is input times filter
//
// Along both, a tile of 2 x 2 outputs has 16 components. Larger tiles would save more, but each output would
// then carry the rounding errors of pixels outside its window. All are float32, and steps count elements.

namespace tarry::cpu {

inline constexpr int kWinogradComponents = 16;

/// For some tiles side by side: 4 x 4 pixels each, to [component][tile][channel].
struct WinogradInputWords {
  const float* pixels;
  std::int64_t row_step;
  std::int64_t column_step;
  // The fourth row, and the last tile's fourth column. Past an odd edge they are 2, and feed no output.
  std::int64_t last_row;
  std::int64_t last_column;
  std::int64_t tiles;
  std::int64_t channels;
  float* components;
  std::int64_t tile_step;  ///< Whole vectors.
  std::int64_t component_step;
};

/// From [tap][count] to [component][count], in whole vectors.
struct WinogradFilterWords {
  const float* taps;
  std::int64_t tap_step;
  std::int64_t count;
  float* components;
  std::int64_t component_step;
};

/// For some tiles side by side: from [component][tile][column] to [row][pixel][column], in whole vectors.
struct WinogradOutputWords {
  const float* components;
  std::int64_t component_step;
  std::int64_t tiles;
  std::int64_t columns;
  std::int64_t pitch;  ///< From tile to tile, and from pixel to pixel.
  float* pixels;
  std::int64_t row_step;
  bool* is_finite;  ///< Gets false if an output is not.
};

struct WinogradTransforms {
  Entry* input;
  Entry* filter;
  Entry* output;
};
const WinogradTransforms& winograd_transforms(const InstructionSet& set);

}  // namespace tarry::cpu
