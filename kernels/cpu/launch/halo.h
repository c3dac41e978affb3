#pragma once

#include "kernels/cpu/launch/compiled_program.h"

namespace tarry::cpu {

/// Which pixels of its image a depthwise convolution reads for some of its own. As the second stage of a
/// tile-fused kernel, it needs those from the first: its own, and a halo round them.
class Halo {
 public:
  /// The image is `image_rows` pixels one after another, of `row_bytes` each.
  Halo(const Program& program, const std::int64_t* arguments, std::int64_t image_rows,
       std::int64_t row_bytes);

  /// The pixels along the last row axis.
  std::int64_t line() const { return axes_.back().extent; }
  /// It takes no notice of the padding, so at the edge of one image it has some pixels of the next.
  Span rows_read(Span pixels) const;
  /// The most of those for any block, if `pixels` are cut into blocks of this size.
  std::int64_t most_rows_read(std::int64_t pixels, std::int64_t block) const;

 private:
  struct RowAxis {
    std::int64_t extent;
    std::int64_t step;
  };

  std::int64_t offset_of(std::int64_t pixel) const;

  std::int64_t image_rows_;
  std::int64_t row_length_;
  std::vector<RowAxis> axes_;
  // The least and the greatest offset in the first window.
  std::int64_t least_;
  std::int64_t greatest_;
};

}  // namespace tarry::cpu
