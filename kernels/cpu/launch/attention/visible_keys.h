#pragma once

#include <atomic>
#include <limits>

#include "kernels/cpu/launch/attention/stage_calls.h"
#include "kernels/cpu/launch/gemm_blocks.h"

// Finds the keys that a block of rows must compute: from the first that its mask does not hide to the last.
// That serves causal, sliding-window and padding masks alike. The rest may be left out only if the values are
// finite, since a weight of 0 times infinity is NaN.

namespace tarry::cpu {

struct VisibleKeys {
  Span keys;
  /// No other key has a higher score. The softmax checks that this is low enough for each row.
  float highest_hidden = -std::numeric_limits<float>::infinity();
};

/// The functions of mask_emitter.h.
struct MaskCode {
  explicit MaskCode(const std::vector<Stage>& stages);

  std::shared_ptr<const Code> code;
  int lanes;
  Entry* scan;
  Entry* largest_query;
  Entry* largest_key;
  Entry* largest_value;
};

/// For one launch. The matrices that have the same mask share its scans, whichever threads they are on.
class VisibleKeyFinder {
 public:
  /// A block of rows, with the calls of the two GEMMs' stages.
  struct Block {
    std::int64_t batch;
    std::int64_t index;  ///< Among its matrix's blocks.
    const StageCalls& first;
    const StageCalls& last;
  };

  /// `masks` is how many of the matrices have a mask of their own.
  VisibleKeyFinder(const MaskCode& code, const Stage& first, const GemmBlocks& scores, std::int64_t masks,
                   Workspace& workspace);

  /// Call it before a thread's first block.
  void forget(std::byte* memory) const;
  VisibleKeys find(const Block& block, std::byte* memory) const;

 private:
  /// What the operands of one matrix allow.
  struct Bounds {
    std::int64_t batch = -1;
    float sum = 0;
    int level = 0;  ///< How often `sum` was raised.
    bool values_are_finite = false;
  };

  /// The first thread to finish a scan publishes it. Nobody waits: until then, others scan for themselves.
  struct SharedScan {
    std::atomic<bool> is_taken{false};
    std::atomic<bool> is_ready{false};
    VisibleKeys visible{};
  };

  Bounds bounds_of(const Block& block) const;
  VisibleKeys scan(const Block& block, std::int64_t height, float sum_bound) const;

  const MaskCode& code_;
  AxisSet mask_axes_;
  bool rows_differ_;  ///< Under a padding mask they do not.
  const GemmBlocks& scores_;
  std::int64_t bounds_place_;
  std::int64_t scans_in_mask_;
  /// A `SharedScan` for each mask, block and level. Null if no two blocks have the same mask.
  BufferRef scans_;
};

}  // namespace tarry::cpu
