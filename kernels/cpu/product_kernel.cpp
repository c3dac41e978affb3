#include "kernels/cpu/product_kernel.h"

#include <algorithm>
#include <bit>

#include "kernels/cpu/packed_weights.h"
#include "kernels/cpu/product_tiles.h"
#include "runtime/thread_pool.h"

namespace tarry::cpu {
namespace {

// A task's blocks of the left operand and the result, and one panel, share the second-level cache.
constexpr std::int64_t kBlockDepthBytes = 1536;
constexpr std::int64_t kBlockRows = 192;
constexpr std::int64_t kBlockResultBytes = 192 << 10;
constexpr std::int64_t kTasksPerThread = 6;
constexpr std::int64_t kCacheLine = 64;
/// A smaller operand stays in the cache, and is packed from there at little cost.
constexpr std::int64_t kLeastPackedBytes = 64 << 10;

/// One side of the product, cut into equal blocks.
struct Side {
  Side(std::int64_t size, std::int64_t most, std::int64_t unit) : size(size), unit(unit) {
    cut(divide_up(size, std::max(most, unit)));
  }

  void cut(std::int64_t pieces) { block = round_up(divide_up(size, pieces), unit); }
  std::int64_t blocks() const { return divide_up(size, block); }
  Span operator[](std::int64_t index) const { return {index * block, std::min(size, (index + 1) * block)}; }

  std::int64_t size;
  std::int64_t unit;
  std::int64_t block = 0;
};

/// One launch. A task computes a block of the result in a thread's own memory, and runs the epilogue on it.
class ProductRun {
 public:
  ProductRun(const ProductCode& code, const Launch& launch)
      : code_(code),
        launch_(launch),
        width_(code.multipliers.columns),
        batches_(side_of(code, code.program.product.batch, launch)),
        depth_(side_of(code, code.program.product.depth, launch), kBlockDepthBytes / code.element_bytes, 1),
        rows_(side_of(code, code.program.product.rows, launch), kBlockRows, Multipliers::kRows),
        columns_(side_of(code, code.program.product.columns, launch), kBlockResultBytes / bytes(rows_.block),
                 width_),
        threads_(CompiledProgram::threads_for(static_cast<double>(batches_ * rows_.size) *
                                              static_cast<double>(columns_.size * depth_.size))) {
    const std::int64_t wanted = threads_ == 1 ? 1 : threads_ * kTasksPerThread;
    if (tasks() < wanted) columns_.cut(divide_up(wanted, batches_ * rows_.blocks()));
    if (tasks() < wanted)
      rows_.cut(
          std::min(divide_up(wanted, batches_ * columns_.blocks()), divide_up(rows_.size, 4 * rows_.unit)));

    workspace_.reserve(code.word_count() * std::int64_t{sizeof(std::int64_t)});
    left_at_ = workspace_.reserve(bytes((rows_.block + 16) * (depth_.block + 16)));
    panel_at_ = workspace_.reserve(bytes(depth_.block * width_));
    spare_at_ = workspace_.reserve(bytes((depth_.block + 16) * width_));
    result_at_ = workspace_.reserve(bytes(rows_.block * result_pitch()));
    workspace_.allocate(threads_);
  }

  void run() {
    find_packed();
    parallel_for(tasks(), threads_, [&](std::int64_t task, int thread) {
      const std::int64_t blocks = rows_.blocks() * columns_.blocks();
      compute(task / blocks, rows_[task % blocks / columns_.blocks()], columns_[task % columns_.blocks()],
              workspace_.of(thread));
    });
  }

 private:
  std::int64_t bytes(std::int64_t elements) const { return elements * code_.element_bytes; }
  std::int64_t tasks() const { return batches_ * rows_.blocks() * columns_.blocks(); }
  std::int64_t result_pitch() const { return columns_.block + code_.multipliers.lanes; }
  std::int64_t panels() const { return divide_up(columns_.size, width_); }

  ProductTiles tiles_for(std::int64_t batch, std::byte* memory) const {
    return {code_, launch_, reinterpret_cast<std::int64_t*>(memory), batch};
  }

  /// A right operand that is one matrix in memory may be a weight, which is packed once.
  void find_packed() {
    const std::int64_t size = bytes(panels() * width_ * depth_.size);
    const auto matrix = tiles_for(0, workspace_.of(0)).plain_right();
    if (!matrix || batches_ > 1 || size < kLeastPackedBytes || columns_.size < width_) return;
    const std::vector<std::int64_t> layout{std::bit_cast<std::int64_t>(matrix->data),
                                           matrix->row_step,
                                           matrix->column_step,
                                           depth_.size,
                                           columns_.size,
                                           width_,
                                           code_.element_bytes};
    Buffer& source = *launch_.buffers[code_.program.values[code_.program.product.right].slot];
    packed_ = packed_copy(source, layout, size, [&](std::byte* packed) {
      parallel_for(panels() * depth_.blocks(), threads_, [&](std::int64_t task, int thread) {
        const Span depth = depth_[task / panels()];
        const std::int64_t column = task % panels() * width_;
        std::byte* const memory = workspace_.of(thread);
        tiles_for(0, memory).pack_panel(depth, {column, std::min(column + width_, columns_.size)},
                                        packed + packed_offset(depth, column), memory + spare_at_);
      });
    });
  }

  /// Panels lie in the order in which they are used.
  std::int64_t packed_offset(Span depth, std::int64_t column) const {
    return bytes(depth.from * panels() * width_ + column * depth.size());
  }

  void compute(std::int64_t batch, Span rows, Span columns, std::byte* memory) const {
    const ProductTiles tiles = tiles_for(batch, memory);
    const Matrix result{memory + result_at_, result_pitch(), 1};
    const auto plain_left = code_.left_along_depth ? tiles.plain_left() : std::nullopt;
    const auto plain_right = tiles.plain_right();
    for (std::int64_t block = 0; block < depth_.blocks(); ++block) {
      const Span depth = depth_[block];
      Matrix left = plain_left ? *plain_left : tiles.pack_left(rows, depth, memory + left_at_);
      if (plain_left) left.data += bytes(rows.from * left.row_step + depth.from * left.column_step);

      for (std::int64_t column = columns.from; column < columns.to; column += width_) {
        const Span strip{column, std::min(column + width_, columns.to)};
        std::byte* const panel = packed_ ? packed_->data + packed_offset(depth, column) : memory + panel_at_;
        if (!packed_) tiles.pack_panel(depth, strip, panel, memory + spare_at_);
        const bool is_last = strip.to == columns.to;
        const Ahead ahead = is_last && block + 1 == depth_.blocks() ? Ahead{panel, 0, 0}
                            : is_last ? source_of(depth_[block + 1], columns.from, plain_right)
                                      : source_of(depth, strip.to, plain_right);
        multiply({depth.size(), left.data, left.row_step, left.column_step, panel,
                  result.data + bytes(column - columns.from), result.row_step, block, ahead.data, ahead.step},
                 rows.size(), strip.size(), ahead);
      }
    }
    tiles.finish(rows, columns, result);
  }

  /// Where the next panel will come from: a run of cache lines for each of the first few register tiles.
  struct Ahead {
    const std::byte* data;
    std::int64_t step;
    std::int64_t next_run;
  };

  Ahead source_of(Span depth, std::int64_t column, const std::optional<Matrix>& right) const {
    if (packed_) return {packed_->data + packed_offset(depth, column), kCacheLine, kCacheLine * depth.size()};
    if (!right || right->column_step != 1) return {workspace_.of(0), 0, 0};
    return {right->data + bytes(depth.from * right->row_step + column), bytes(right->row_step), kCacheLine};
  }

  void multiply(MultiplyWords words, std::int64_t rows, std::int64_t columns, const Ahead& ahead) const {
    const auto advanced = [](auto* pointer, std::int64_t by) {
      return std::bit_cast<decltype(pointer)>(std::bit_cast<std::int64_t>(pointer) + by);
    };
    const std::int64_t runs = bytes(width_) / kCacheLine;
    for (std::int64_t tile = 0, left = divide_up(rows, Multipliers::kRows); left > 0; ++tile, --left) {
      // The last tiles share the remainder, since a tile of one or two rows would wait on its own sums.
      const std::int64_t height = divide_up(rows, left);
      if (tile >= runs) words.prefetch_step = 0;
      call(code_.multipliers.for_tile(height, columns), words);
      words.left = advanced(words.left, bytes(height * words.left_row_step));
      words.result = advanced(words.result, bytes(height * words.result_pitch));
      if (tile < runs) words.prefetch = advanced(words.prefetch, ahead.next_run);
      rows -= height;
    }
  }

  const ProductCode& code_;
  const Launch& launch_;
  const std::int64_t width_;
  const std::int64_t batches_;
  const Side depth_;
  Side rows_;
  Side columns_;
  const int threads_;

  Workspace workspace_;
  std::int64_t left_at_ = 0;
  std::int64_t panel_at_ = 0;
  std::int64_t spare_at_ = 0;
  std::int64_t result_at_ = 0;
  BufferRef packed_;
};

class ProductKernel final : public Kernel {
 public:
  explicit ProductKernel(const Program& program) : code_(program) {}
  void launch(Executor& /*executor*/, const Launch& launch) override { ProductRun(code_, launch).run(); }

 private:
  ProductCode code_;
};

}  // namespace

std::unique_ptr<Kernel> make_product_kernel(const Program& program) {
  return std::make_unique<ProductKernel>(program);
}

}  // namespace tarry::cpu
