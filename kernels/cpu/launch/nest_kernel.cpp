#include <algorithm>
#include <bit>

#include "kernels/cpu/launch/kernel.h"
#include "kernels/cpu/microkernels/transpose.h"
#include "kernels/cpu/tuning.h"
#include "runtime/thread_pool.h"

namespace tarry::cpu {
namespace {

class NestKernel final : public ProgramKernel {
 public:
  explicit NestKernel(const Program& program)
      : compiled_(program), box_(program.axes.size()), area_offsets_(compiled_.areas.size()) {
    survey(program.body, {}, false);
    for (const Area& area : compiled_.areas) {
      transposers_.push_back(area.transposed ? transpose_function(area.bytes, compiled_.set) : nullptr);
      if (area.transposed) transposed_ |= area.over;
    }
  }

  void launch(Executor& /*executor*/, const Launch& launch) override {
    const int threads = CompiledProgram::threads_for(work(launch));
    const std::int64_t tasks = cut_boxes(launch, threads == 1 ? 1 : threads * kTasksPerThread);

    Workspace workspace;
    reserve(workspace);
    workspace.allocate(threads);
    parallel_for(
        tasks, threads, [&](std::int64_t task, int thread) { run(launch, task, workspace.of(thread)); },
        TaskOrder::ToAndFro);
  }

  double prepare_rows(const Launch& launch, AxisList row_axes, std::int64_t most_rows,
                      Workspace& workspace) override {
    const double total = work(launch);
    for (const AxisId axis : row_axes) box_[axis] = std::min(box_[axis], most_rows);
    reserve(workspace);
    return total;
  }

  void run_rows(const Launch& launch, AxisList row_axes, Span rows, std::byte* memory,
                bool /*is_first*/) const override {
    std::int64_t* const words = start_words(launch, memory);
    compiled_.for_each_box(row_axes, rows, launch, words, [&] { compiled_.body(words); });
    if (words[compiled_.words.non_temporal()] != 0) fence_non_temporal();
  }

 private:
  /// A block runs once for each point of `axes`, at a cost of `each`.
  struct Cost {
    AxisSet axes;
    int each;
  };

  /// Notes the role of each axis and the cost of each block. `open` holds the axes of the enclosing loops.
  void survey(const Block& block, AxisSet open, bool in_vector_loop) {
    const Program& program = compiled_.program;
    for (const Statement& statement : block) {
      if (statement.kind != Statement::Kind::Loop) continue;
      const Loop& loop = program.loops[statement.id];
      if (loop.tiling == Loop::Tiling::RowTiles) parallel_.push_back(only_inner_loop(program, loop)->axis);
      if (program.parallel.has(loop.axis) && std::ranges::count(parallel_, loop.axis) == 0)
        parallel_.push_back(loop.axis);
      if (loop.vectorized) vectorized_.add(loop.axis);
      AxisSet inside = open | AxisSet::of(loop.axis);
      if (const AxisId part = program.axes[loop.axis].partial; part != kNoAxis) {
        inside.remove(part);
        partials_.add(part);
      }
      survey(loop.body, inside, in_vector_loop || loop.vectorized);
    }
    costs_.push_back({open, (1 + cost_of(program, block)) * (in_vector_loop ? 1 : kScalarCost)});
  }

  /// In additions. It also resets the box to the whole nest.
  double work(const Launch& launch) {
    for (AxisId axis = 0; axis < std::ssize(box_); ++axis) box_[axis] = compiled_.extent(axis, launch);
    double total = 0;
    for (const auto& [axes, each] : costs_) {
      double steps = each;
      for (const AxisId axis : axes) steps *= static_cast<double>(box_[axis]);
      total += steps;
    }
    return total;
  }

  /// Shrinks the box from the outermost axis in, until there are about as many as wanted, and counts them.
  std::int64_t cut_boxes(const Launch& launch, std::int64_t wanted) {
    if (wanted == 1 && transposed_.empty()) return 1;
    const bool is_cached = compiled_.points(parallel_, launch) <= kMostCachedPoints;
    std::int64_t tasks = 1;
    for (const AxisId axis : parallel_) {
      const std::int64_t extent = compiled_.extent(axis, launch);
      std::int64_t pieces = divide_up(wanted, tasks);
      if (transposed_.has(axis))
        pieces =
            divide_up(extent, is_cached && !vectorized_.has(axis) ? kCachedTransposedRows : kTransposedSide);
      const std::int64_t unit = vectorized_.has(axis)   ? kWidestLanes / 2
                                : transposed_.has(axis) ? kCachedTransposedRows
                                                        : 1;
      box_[axis] = std::min(extent, round_up(divide_up(extent, pieces), unit));
      tasks *= divide_up(extent, box_[axis]);
      // Each partial of a split reduction reads one contiguous range, which further cuts would break up.
      if (partials_.has(axis) && tasks * kTasksPerThread >= wanted) break;
    }
    return tasks;
  }

  std::int64_t bytes_of(const Area& area) const {
    std::int64_t bytes = area.bytes;
    for (const AxisId axis : area.over) bytes *= box_[axis] + (area.transposed ? kTransposedPadding : 0);
    return bytes;
  }

  void reserve(Workspace& workspace) {
    words_offset_ = workspace.reserve(compiled_.word_count() * std::int64_t{sizeof(std::int64_t)});
    for (std::size_t area = 0; area < area_offsets_.size(); ++area)
      area_offsets_[area] = workspace.reserve(bytes_of(compiled_.areas[area]));
  }

  std::int64_t* start_words(const Launch& launch, std::byte* memory) const {
    auto* const words = reinterpret_cast<std::int64_t*>(memory + words_offset_);
    compiled_.start_words(launch, words);
    for (int area = 0; area < std::ssize(area_offsets_); ++area) {
      words[compiled_.words.area(area)] = std::bit_cast<std::int64_t>(memory + area_offsets_[area]);
      words[compiled_.words.area(area) + 1] = std::bit_cast<std::int64_t>(transposers_[area]);
    }
    return words;
  }

  /// A task's number is its box's position, with the innermost axis fastest.
  void run(const Launch& launch, std::int64_t task, std::byte* memory) const {
    const Words& at = compiled_.words;
    std::int64_t* const words = start_words(launch, memory);
    for (auto axis = parallel_.rbegin(); axis != parallel_.rend(); ++axis) {
      const std::int64_t extent = words[at.to(*axis)];
      if (box_[*axis] == extent) continue;
      const std::int64_t pieces = divide_up(extent, box_[*axis]);
      words[at.from(*axis)] = task % pieces * box_[*axis];
      words[at.to(*axis)] = std::min(extent, words[at.from(*axis)] + box_[*axis]);
      task /= pieces;
    }
    compiled_.body(words);
    if (words[at.non_temporal()] != 0) fence_non_temporal();
  }

  CompiledProgram compiled_;
  std::vector<Cost> costs_;
  std::vector<AxisId> parallel_;  ///< Outermost first.
  AxisSet vectorized_;
  AxisSet transposed_;
  AxisSet partials_;
  std::vector<Entry*> transposers_;

  // Of the present launch.
  std::vector<std::int64_t> box_;
  std::int64_t words_offset_ = 0;
  std::vector<std::int64_t> area_offsets_;
};

}  // namespace

std::unique_ptr<ProgramKernel> make_nest_kernel(const Program& program) {
  return std::make_unique<NestKernel>(program);
}

}  // namespace tarry::cpu
