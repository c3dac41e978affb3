#pragma once

#include <exception>
#include <vector>

#include "runtime/buffer_pool.h"
#include "runtime/cuda/launch.h"
#include "runtime/executor.h"

namespace tarry::cuda {

/// Turns the runs of a captured function into CUDA graphs. A run goes through its plan as any flush does, but
/// its launches are collected. Each stretch of them, up to a copy, a library call or a wait, goes to the
/// device as one graph, in which only the launches that differ from last time are updated.
class GraphReplay final : public ReplayMemo {
 public:
  explicit GraphReplay(const Gpu& gpu);
  ~GraphReplay() override;

  /// At the address that this allocation had in the last run, if that is free, so that its launches stay the
  /// same.
  BufferRef allocate(BufferPool& pool, std::int64_t bytes);
  void collect(const WordLaunch& launch);
  /// Sends what has been collected. The device must be current.
  void submit(StreamHandle stream);
  /// Ends a run, and throws if any of its launches were lost.
  void finish();

 private:
  class Stretch;
  struct Allocation {
    const std::byte* address = nullptr;
    bool escapes = false;  ///< It became a result, whose address cannot be counted on.
  };
  /// Collected launches use it, so no pool may have it until they are sent.
  struct Held {
    BufferRef buffer;
    std::int64_t bytes;
    std::size_t last_allocation;
  };

  const Gpu& gpu_;
  std::vector<Allocation> allocations_;
  std::vector<std::unique_ptr<Stretch>> stretches_;

  // Of the run in progress.
  std::vector<Held> held_;
  std::vector<WordLaunch> launches_;  ///< The first `collected_` count. The rest are kept for their memory.
  std::size_t collected_ = 0;
  std::size_t allocated_ = 0;
  std::size_t submitted_ = 0;
  std::exception_ptr failure_;
};

}  // namespace tarry::cuda
