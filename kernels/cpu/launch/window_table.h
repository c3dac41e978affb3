#pragma once

#include <vector>

#include "kernels/cpu/launch/gemm_tiles.h"

namespace tarry::cpu {

/// Makes the table of addresses that the depthwise microkernel reads an image through, for one piece of a
/// line of pixels at a time. With 3 taps, and a padding of 1 that has the address `f`:
///
///     the first line   f f f f f        the second   f a b c f
///                      f a b c f                     f d e g f
///                      f d e g f                     ...
class WindowTable {
 public:
  explicit WindowTable(const GemmCode& code) : code_(code), depthwise_(code.program.gemm.depthwise) {}

  /// Works out what all the pieces of a launch share. None has more than `most_pixels`.
  void prepare(const Launch& launch, const GemmTiles& tiles, std::int64_t most_pixels);

  std::int64_t runs() const { return runs_; }
  std::int64_t pitch() const { return pitch_; }
  /// With the room that `fill` works in.
  std::int64_t bytes() const {
    return (runs_ * pitch_ + std::ssize(bounds_)) * std::int64_t{sizeof(std::int64_t)};
  }
  void fill(const Launch& launch, Span pixels, std::int64_t* table) const;

 private:
  /// An affine index: the image's offset, or what a bound tests.
  struct Index {
    Location location;
    std::vector<std::int64_t> row_steps{};
    std::int64_t step = 0;               ///< From one position to the next.
    std::vector<std::int64_t> of_run{};  ///< Its value at the start of each run, in the first window.
    std::int64_t limit = 0;              ///< Of a bound.
  };

  void prepare_index(Index& index, const Launch& launch, const GemmTiles& tiles) const;
  std::int64_t positions(std::int64_t pixels) const {
    return (pixels - 1) * depthwise_.stride + depthwise_.taps;
  }

  const GemmCode& code_;
  const Depthwise& depthwise_;
  std::int64_t runs_ = 0;
  std::int64_t pitch_ = 0;
  std::int64_t element_bytes_ = 0;
  std::vector<std::int64_t> row_extents_;
  Index offset_;
  std::vector<Index> bounds_;
  std::vector<std::byte> padding_;  ///< The fill, once for each channel.
};

}  // namespace tarry::cpu
