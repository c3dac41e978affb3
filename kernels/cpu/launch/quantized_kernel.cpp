#include "kernels/cpu/launch/quantized_kernel.h"

#include <bit>
#include <cstring>

#include "graph/dtype_traits.h"
#include "kernels/cpu/launch/gemm_blocks.h"
#include "kernels/cpu/launch/kernel.h"
#include "kernels/cpu/launch/packed_weights.h"
#include "kernels/cpu/launch/quantized_operand.h"
#include "kernels/cpu/microkernels/quantized_gemm.h"
#include "runtime/buffer_pool.h"
#include "runtime/thread_pool.h"

namespace tarry::cpu {
namespace {

// A task's quants and its result share the second-level cache.
constexpr std::int64_t kTaskRows = 96;
constexpr std::int64_t kTaskResults = 24 << 10;
/// With few rows a task is one stream from memory, which takes a while to get going.
constexpr std::int64_t kLeastTaskQuants = 1 << 19;

/// One launch's sizes and layouts, and how it is cut into tasks.
struct Geometry {
  QuantizedOperand::Grids left;
  QuantizedOperand::Grids right;
  std::int64_t blocks;
  Side rows;
  Side columns;
  int threads;
};

bool has_infinite(const std::byte* scales, DType dtype, const BlockGrid& grid, std::int64_t lines,
                  std::int64_t blocks) {
  const auto search = [&]<class Bits>(const Bits* bits) {
    const auto infinity = static_cast<Bits>(highest(dtype).bits_as(dtype) << 1);
    bool found = false;
    for (std::int64_t line = 0; line < lines; ++line) {
      for (std::int64_t block = 0; block < blocks; ++block)
        found |= static_cast<Bits>(bits[line * grid.line_step + block * grid.block_step] << 1) == infinity;
    }
    return found;
  };
  return size_of(dtype) == 2 ? search(reinterpret_cast<const std::uint16_t*>(scales))
                             : search(reinterpret_cast<const std::uint32_t*>(scales));
}

class QuantizedKernel final : public Kernel {
 public:
  QuantizedKernel(const Program& program, std::optional<QuantizedOperand> left, QuantizedOperand right)
      : code_(program),
        left_(std::move(left)),
        right_(std::move(right)),
        format_{right_.has_nibbles(), left_ ? std::optional(left_->scales().dtype) : std::nullopt,
                right_.scales().dtype},
        tiles_(quantized_tiles(format_, code_.set)),
        slots_{left_ ? left_->quants().slot : -1, left_ ? left_->scales().slot : -1, right_.quants().slot,
               right_.scales().slot} {
    const AxisSet scaled = right_.scales().varies | (left_ ? left_->scales().varies : AxisSet());
    for (const AxisId axis : program.gemm.k) (scaled.has(axis) ? blocks_ : within_).push_back(axis);
  }

  void launch(Executor& executor, const Launch& launch) override {
    fit(launch);
    if (geometry_ && multiply_blocks(launch)) return;
    if (!as_floats_) as_floats_ = make_gemm_kernel(code_.program);  // Its code is this one's.
    as_floats_->launch(executor, launch);
  }

 private:
  struct Slots {
    int left_quants, left_scales, right_quants, right_scales;
  };

  /// Refuses if a scale is infinite: it would make an infinity of a block's sum, whose terms add up to NaN.
  bool multiply_blocks(const Launch& launch) {
    const Geometry& at = *geometry_;
    const BufferRef quants = packed(launch, slots_.right_quants, at.right.quants, format_.words(), 4,
                                    /*element_bytes=*/1, format_.nibbles ? 0 : 0x80808080);
    const int scale_bytes = size_of(format_.right_scale);
    const BufferRef scales =
        packed(launch, slots_.right_scales, at.right.scales, 1, scale_bytes, scale_bytes, 0);
    if (scales->data[0] != std::byte{0} || has_infinite_left_scale(launch)) return false;

    Workspace workspace;
    const std::int64_t pitch = at.columns.block + code_.set.lanes();
    const std::int64_t words_place =
        workspace.reserve(code_.word_count() * std::int64_t{sizeof(std::int64_t)});
    const std::int64_t left_place = workspace.reserve(
        tiles_.rows * (left_ ? at.blocks * sizeof(BlockNote)
                             : (at.blocks * kQuantsInBlock + GemmTiles::kPadding) * sizeof(float)));
    const std::int64_t result_place = workspace.reserve(at.rows.block * pitch * std::int64_t{sizeof(float)});
    workspace.allocate(at.threads);
    // By value, so that another thread finds it all in a line or two of this one's stack.
    const auto run = [=, this, &at, &workspace, quants = quants->data, scales = scales->data + kCacheLine](
                         std::int64_t task, int thread) {
      std::byte* const memory = workspace.of(thread);
      const Span rows = at.rows[task / at.columns.blocks()];
      const Span columns = at.columns[task % at.columns.blocks()];
      const std::int64_t skipped = columns.from * at.blocks;
      const Matrix result{memory + result_place, pitch, 1};
      const GemmTiles gemm(code_, launch, reinterpret_cast<std::int64_t*>(memory + words_place), 0);
      multiply(launch, gemm, rows, memory + left_place,
               {.blocks = at.blocks,
                .panels = divide_up(columns.size(), tiles_.columns),
                .quants = quants + skipped * format_.words() * 4,
                .scales = scales + skipped * scale_bytes,
                .result = result.data,
                .result_pitch = pitch});
      gemm.finish(rows, columns, result);
    };
    parallel_for(at.rows.blocks() * at.columns.blocks(), at.threads, run);
    return true;
  }

  bool has_infinite_left_scale(const Launch& launch) const {
    const BlockGrid& grid = geometry_->left.scales;
    return left_ &&
           has_infinite(element(launch, slots_.left_scales, grid.start, size_of(*format_.left_scale)),
                        *format_.left_scale, grid, geometry_->rows.size, geometry_->blocks);
  }

  static const std::byte* element(const Launch& launch, int slot, std::int64_t offset, int bytes) {
    return std::bit_cast<const std::byte*>(launch.arguments[slot]) + offset * bytes;
  }

  /// Floats have no use for theirs, since the product's own loops compute them.
  std::optional<QuantizedOperand::Grids> left_grids(const Launch& launch) const {
    const Gemm& gemm = code_.program.gemm;
    if (left_) return left_->grids(launch, gemm.rows, blocks_, within_);
    const bool fits = code_.left_along_k && std::equal(blocks_.begin(), blocks_.end(), gemm.k.begin());
    return fits ? std::optional(QuantizedOperand::Grids{}) : std::nullopt;
  }

  /// Works the geometry out again, unless the sizes, the constants and the threads are as they were.
  void fit(const Launch& launch) {
    const Program& program = code_.program;
    const std::span numbers(launch.arguments + program.buffers.size(),
                            launch.arguments + program.argument_count());
    if (std::exchange(threads_, threads()) == threads_ && std::ranges::equal(numbers, numbers_)) return;
    numbers_.clear();
    geometry_.reset();
    const auto left = left_grids(launch);
    const auto right = right_.grids(launch, program.gemm.columns, blocks_, within_);
    if (left && right && !code_.body_along_rows && code_.points(within_, launch) == kQuantsInBlock) {
      const std::int64_t blocks = code_.points(blocks_, launch);
      const Side rows(code_.points(program.gemm.rows, launch), kTaskRows, 1);
      Side columns(code_.points(program.gemm.columns, launch), kTaskResults / rows.block, tiles_.columns);
      const std::int64_t quants = columns.size * blocks * kQuantsInBlock;
      const int threads = CompiledProgram::threads_for(static_cast<double>(quants) * (3.0 + rows.size / 4.0));
      const std::int64_t each =
          std::clamp<std::int64_t>(quants * rows.size / threads / kLeastTaskQuants, 1, kBlocksPerThread);
      if (threads > 1) columns.cut(std::max(columns.blocks(), divide_up(threads * each, rows.blocks())));
      geometry_ = {*left, *right, blocks, rows, columns, threads};
      geometry_->rows.block = std::min(rows.size, round_up(rows.block, tiles_.rows));
    }
    numbers_.assign(numbers.begin(), numbers.end());
  }

  /// The right operand's quants or scales as the tiles read them: in each block of a panel, the first piece
  /// of every column, then the second, and so on. It is no larger than they are, and a weight's is kept.
  /// Scales come after a cache line whose first byte says whether one is infinite.
  BufferRef packed(const Launch& launch, int slot, const BlockGrid& grid, int pieces, int piece_bytes,
                   int element_bytes, std::uint32_t flipped_bits) {
    const Geometry& at = *geometry_;
    const std::int64_t width = tiles_.columns;
    const std::int64_t panel_bytes = at.blocks * pieces * width * piece_bytes;
    const std::int64_t panels = divide_up(at.columns.size, width);
    const std::byte* const source = element(launch, slot, grid.start, element_bytes);
    const auto pack_panel = [&]<class Piece>(std::int64_t panel, Piece* to) {
      for (std::int64_t column = 0; column < width; ++column) {
        // Past the last column, that one is repeated.
        const std::int64_t line = std::min(panel * width + column, at.columns.size - 1) * grid.line_step;
        for (std::int64_t block = 0; block < at.blocks; ++block) {
          const std::byte* const from = source + (line + block * grid.block_step) * element_bytes;
          for (int place = 0; place < pieces; ++place) {
            Piece piece;
            std::memcpy(&piece, from + place * sizeof(Piece), sizeof(Piece));
            to[(block * pieces + place) * width + column] = piece ^ flipped_bits;
          }
        }
      }
    };
    const std::int64_t header = slot == slots_.right_scales ? kCacheLine : 0;
    const auto pack = [&](std::byte* start) {
      if (header > 0)
        *start = std::byte{has_infinite(source, format_.right_scale, grid, at.columns.size, at.blocks)};
      std::byte* const to = start + header;
      parallel_for(panels, at.threads, [&](std::int64_t panel, int /*thread*/) {
        piece_bytes == 2 ? pack_panel(panel, reinterpret_cast<std::uint16_t*>(to + panel * panel_bytes))
                         : pack_panel(panel, reinterpret_cast<std::uint32_t*>(to + panel * panel_bytes));
      });
    };
    layout_ = {std::bit_cast<std::int64_t>(source),
               grid.line_step,
               grid.block_step,
               at.blocks,
               at.columns.size,
               width,
               pieces,
               piece_bytes};
    const std::int64_t bytes = header + panels * panel_bytes;
    if (BufferRef kept = packed_copy(*launch.buffers[slot], layout_, bytes, std::cref(pack))) return kept;
    BufferRef fresh = host_pool().allocate(bytes);
    pack(fresh->data);
    return fresh;
  }

  /// `words` lacks only the left operand.
  void multiply(const Launch& launch, const GemmTiles& gemm, Span rows, std::byte* scratch,
                QuantizedTileWords words) const {
    for (std::int64_t first = rows.from; first < rows.to; first += tiles_.rows) {
      const Span own{first, std::min(first + tiles_.rows, rows.to)};
      if (left_) {
        give_quants(launch, own, reinterpret_cast<BlockNote*>(scratch), words);
      } else {
        const Matrix floats = gemm.pack_left(own, {0, words.blocks * kQuantsInBlock}, scratch);
        words.left = floats.data;
        words.left_row_step = floats.row_step;
        words.left_block_step = kQuantsInBlock;
      }
      call(tiles_.tiles[own.size() - 1], words);
      words.result = static_cast<float*>(words.result) + own.size() * words.result_pitch;
    }
  }

  void give_quants(const Launch& launch, Span rows, BlockNote* notes, QuantizedTileWords& words) const {
    const auto& [quants, scales] = geometry_->left;
    const auto quants_of = [&](std::int64_t row) {
      return element(launch, slots_.left_quants, quants.start + row * quants.line_step, 1);
    };
    for (std::int64_t row = rows.from; row < rows.to; ++row) {
      const std::byte* const own_scales = element(
          launch, slots_.left_scales, scales.start + row * scales.line_step, size_of(*format_.left_scale));
      call(tiles_.note, NoteWords{words.blocks, quants_of(row), quants.block_step, own_scales,
                                  scales.block_step, notes + (row - rows.from) * words.blocks});
    }
    words.left = quants_of(rows.from);
    words.left_row_step = quants.line_step;
    words.left_block_step = quants.block_step;
    words.notes = notes;
  }

  const GemmCode code_;
  const std::optional<QuantizedOperand> left_;  ///< None for floats.
  const QuantizedOperand right_;
  const QuantizedFormat format_;
  const QuantizedTiles& tiles_;
  const Slots slots_;
  /// The axes of the depth: from block to block, and through one.
  std::vector<AxisId> blocks_;
  std::vector<AxisId> within_;
  /// For the launches whose operands turn out not to be such blocks.
  std::unique_ptr<Kernel> as_floats_;

  // Of the last launch.
  int threads_ = 0;
  std::vector<std::int64_t> numbers_;
  std::optional<Geometry> geometry_;
  std::vector<std::int64_t> layout_;
};

}  // namespace

std::unique_ptr<Kernel> make_quantized_kernel(const Program& program) {
  const Gemm& gemm = program.gemm;
  if (!gemm || !gemm.batch.empty() || program.values[gemm.value].dtype != DType::Float32) return nullptr;
  auto left = QuantizedOperand::match(program, gemm.left);
  auto right = QuantizedOperand::match(program, gemm.right);
  if (!right || (left && left->has_nibbles()) || size_of(right->scales().dtype) > 4) return nullptr;
  return std::make_unique<QuantizedKernel>(program, std::move(left), std::move(*right));
}

}  // namespace tarry::cpu
