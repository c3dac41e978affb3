#include "kernels/cuda/launch/library_gemm.h"

#include <algorithm>
#include <ranges>

#include "graph/dtype_traits.h"
#include "graph/op.h"
#include "kernels/cuda/launch/operand_kernel.h"

namespace tarry::cuda {
namespace {

using Kind = Statement::Kind;
using Axes = std::vector<AxisId>;

/// The one stride that walks all these axes in turn, if there is one.
std::optional<std::int64_t> stride_along(const Program& program, ValueId offset, const Axes& axes,
                                         const std::int64_t* arguments) {
  std::optional<std::int64_t> innermost;
  std::int64_t expected = 0;
  for (const AxisId axis : axes | std::views::reverse) {
    const ValueId factor = program.factor(offset, axis);
    const std::int64_t stride = factor == kNoValue ? 0 : program.integer(factor, arguments);
    if (innermost && stride != expected) return std::nullopt;
    if (!innermost) innermost = stride;
    expected = stride * program.integer(program.axes[axis].extent, arguments);
  }
  return innermost.value_or(0);
}

/// The store, if all that the epilogue does is to store the result as it is or in the operands' dtype.
std::optional<Location> plain_store(const Program& program, DType operand_dtype) {
  const Store& store = program.stores.front();
  const Value& stored = program.values[store.value];
  const bool is_rounded = stored.kind == ValueKind::Apply && stored.op == ScalarOp::Cast &&
                          stored.operands[0] == program.gemm.value && stored.dtype == operand_dtype;
  const bool is_plain = program.stores.size() == 1 && store.combine == kAssign &&
                        program.is_plain(store.offset) && (store.value == program.gemm.value || is_rounded);
  return is_plain ? std::optional(Location{store.buffer, store.offset}) : std::nullopt;
}

}  // namespace

/// An operand or the result: in the program's own buffer if that will do, and else in a temporary.
class LibraryGemm::Side {
 public:
  Side(const Gpu& gpu, const Program& program, const Block& nest, ValueId value, const Axes& rows,
       const Axes& columns, std::optional<Location> own)
      : gpu_(gpu), program_(program), nest_(nest), value_(value), rows_(rows), columns_(columns), own_(own) {}

  DType dtype() const { return program_.values[value_].dtype; }

  std::optional<Matrices> in_place(const std::int64_t* arguments) const {
    return own_ ? matrices(program_, *own_, arguments) : std::nullopt;
  }

  /// Whether a temporary would be larger than what it is computed from, as for quants or a convolution's
  /// windows.
  bool would_grow() const {
    bool grows = program_.gemm.k.size() > 1;
    for_each_statement(program_, nest_, [&](const Statement& statement) {
      if (statement.kind != Kind::Compute) return;
      const Value& value = program_.values[statement.id];
      grows |= value.kind == ValueKind::Load && size_of(value.dtype) < size_of(dtype());
    });
    return grows;
  }

  /// In a new buffer, which `holder` keeps.
  Matrices in_temporary(Executor& executor, const std::int64_t* arguments, BufferRef& holder) {
    if (!kernel_) kernel_.emplace(gpu_, program_, nest_, value_);
    holder = kernel_->bind(executor, arguments);
    return matrices(kernel_->program(), kernel_->location(), kernel_->arguments()).value();
  }

  void run_kernel(Executor& executor, Fault* faults) { kernel_->run(executor, faults); }

 private:
  std::optional<Matrices> matrices(const Program& program, Location location,
                                   const std::int64_t* arguments) const {
    const Value& offset = program.values[location.offset];
    const auto row_stride = stride_along(program, location.offset, rows_, arguments);
    const auto column_stride = stride_along(program, location.offset, columns_, arguments);
    const auto batch_stride = stride_along(program, location.offset, program_.gemm.batch, arguments);
    if (!row_stride || !column_stride || !batch_stride) return std::nullopt;
    const DType dtype = program.buffers[location.buffer];
    const Address address =
        arguments[location.buffer] + program.integer(offset.operands[0], arguments) * size_of(dtype);
    const Matrices found{address, dtype, *row_stride, *column_stride, *batch_stride};
    const bool fits =
        has_blas_layout(found, points_of(program, rows_, arguments), points_of(program, columns_, arguments));
    return fits ? std::optional(found) : std::nullopt;
  }

  const Gpu& gpu_;
  const Program& program_;
  const Block& nest_;
  const ValueId value_;
  const Axes& rows_;
  const Axes& columns_;
  const std::optional<Location> own_;
  std::optional<OperandKernel> kernel_;
};

LibraryGemm::LibraryGemm(const Gpu& gpu, const Program& program) : program_(program) {
  const Gemm& gemm = program.gemm;
  const auto side = [&](const GemmOperand& operand, const Axes& rows, const Axes& columns) {
    return std::make_unique<Side>(gpu, program, operand.tile, operand.encoded, rows, columns,
                                  operand.in_place);
  };
  left_ = side(gemm.left, gemm.rows, gemm.k);
  right_ = side(gemm.right, gemm.k, gemm.columns);
  result_ = std::make_unique<Side>(gpu, program, program.body, gemm.value, gemm.rows, gemm.columns,
                                   plain_store(program, left_->dtype()));
}

LibraryGemm::~LibraryGemm() = default;

bool LibraryGemm::run(Executor& executor, const Launch& launch) {
  const Gemm& gemm = program_.gemm;
  if (!is_float(left_->dtype()) || left_->dtype() != right_->dtype() || gemm.rows.empty() ||
      gemm.columns.empty())
    return false;
  auto left = left_->in_place(launch.arguments);
  auto right = right_->in_place(launch.arguments);
  auto result = result_->in_place(launch.arguments);
  if ((!left && left_->would_grow()) || (!right && right_->would_grow())) return false;

  BufferRef left_buffer;
  BufferRef right_buffer;
  BufferRef result_buffer;
  if (!left) left = left_->in_temporary(executor, launch.arguments, left_buffer);
  if (!right) right = right_->in_temporary(executor, launch.arguments, right_buffer);
  if (!result) result = result_->in_temporary(executor, launch.arguments, result_buffer);
  if (left_buffer) left_->run_kernel(executor, launch.faults);
  if (right_buffer) right_->run_kernel(executor, launch.faults);
  const auto points = [&](const Axes& axes) { return points_of(program_, axes, launch.arguments); };
  const BlasGemm call{
      points(gemm.batch), points(gemm.rows), points(gemm.columns), points(gemm.k), *left, *right, *result};
  if (!blas_.run(StreamExecutor::of(executor), call)) return false;
  if (result_buffer) result_->run_kernel(executor, launch.faults);
  return true;
}

}  // namespace tarry::cuda
