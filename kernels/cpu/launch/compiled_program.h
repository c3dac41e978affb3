#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <span>
#include <vector>

#include "graph/rounding.h"
#include "kernels/backend.h"
#include "kernels/cpu/isa/host.h"
#include "kernels/cpu/jit/jit.h"
#include "kernels/cpu/loops/emit.h"
#include "kernels/cpu/tuning.h"

namespace tarry::cpu {

/// A range of the points of some axes, flattened with the last one fastest.
struct Span {
  std::int64_t from;
  std::int64_t to;
  std::int64_t size() const { return to - from; }
};
using AxisList = std::span<const AxisId>;

/// A program's machine code, and what every way of running it needs.
class CompiledProgram {
 public:
  explicit CompiledProgram(const Program& program);

  std::int64_t extent(AxisId axis, const Launch& launch) const {
    return program.integer(program.axes[axis].extent, launch.arguments);
  }

  std::int64_t points(AxisList axes, const Launch& launch) const;

  /// Splits a span into boxes: the end of one row, whole rows, and the start of another. For each, it writes
  /// the bounds to the words and calls `visit`.
  void for_each_box(AxisList axes, Span span, const Launch& launch, std::int64_t* thread_words,
                    const auto& visit) const {
    if (axes.empty()) return visit();
    const std::int64_t row = points(axes.subspan(1), launch);
    while (span.from < span.to) {
      const auto [index, start] = row == 1 ? std::ldiv_t{span.from, 0} : std::div(span.from, row);
      const std::int64_t rows = row == 1     ? span.size()
                                : start == 0 ? std::max<std::int64_t>(1, span.size() / row)
                                             : 1;
      thread_words[words.from(axes.front())] = index;
      thread_words[words.to(axes.front())] = index + rows;
      for_each_box(axes.subspan(1), {start, std::min(row, start + span.size())}, launch, thread_words, visit);
      span.from = (index + rows) * row;
    }
  }

  int word_count() const { return words.area(static_cast<int>(areas.size())); }
  /// Fills in a thread's words for a launch, with a box that covers the whole nest.
  void start_words(const Launch& launch, std::int64_t* thread_words) const;

  /// How many threads it pays to wake for `work` additions.
  static int threads_for(double work);

  const Program& program;
  const InstructionSet& set;
  const Words words;
  std::vector<Area> areas;
  std::shared_ptr<const Code> code;
  Entry* body;

 private:
  /// The word `Words::non_temporal`.
  std::int64_t non_temporal_stores(const Launch& launch) const;
};

/// Scratch memory for each thread of a launch, in pieces that are aligned to cache lines. Reserve every
/// piece, and then allocate. A small workspace is on the stack.
class Workspace {
 public:
  Workspace() {}  // NOLINT(modernize-use-equals-default): that would zero the local memory.

  /// Adds a piece, and returns its offset in each thread's memory.
  std::int64_t reserve(std::int64_t bytes) {
    return std::exchange(thread_bytes_, thread_bytes_ + round_up(bytes, 64));
  }
  void allocate(int threads);
  /// Keeps memory that all the threads read until the launch ends, and returns its address.
  const std::byte* keep(BufferRef shared) { return kept_.emplace_back(std::move(shared))->data; }
  std::byte* of(int thread) const { return memory_ + thread * thread_bytes_; }

 private:
  std::int64_t thread_bytes_ = 0;
  std::byte* memory_ = nullptr;
  BufferRef pooled_;
  std::vector<BufferRef> kept_;
  alignas(64) std::array<std::byte, kStackWorkspaceBytes> local_;
};

}  // namespace tarry::cpu
